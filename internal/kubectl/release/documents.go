package release

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits count an alias as all that it stands for.
const (
	// maxManifestBytes bounds one file, or standard input.
	maxManifestBytes = 256 << 20
	maxDocumentBytes = 16 << 20
	// maxValues bounds a document's parsed form, which can be a hundred times its text.
	maxValues = 500_000
	// maxAliased bounds the values that a manifest's aliases add, and so the time that they take.
	maxAliased = 2 * maxValues
)

var (
	errLimit         = errors.New("it is over the limit")
	errLargeManifest = fmt.Errorf("%w of %d MiB, aliases included", errLimit, maxManifestBytes>>20)
	errLargeDocument = fmt.Errorf("%w of %d MiB for a document, aliases included", errLimit, maxDocumentBytes>>20)
	errManyValues    = fmt.Errorf("%w of %d values for a document, aliases included", errLimit, maxValues)
	errManyAliases   = fmt.Errorf("%w of %d values from aliases", errLimit, maxAliased)
	errSyntax        = errors.New("it is not a Kubernetes object in valid YAML or JSON")
)

// eachDocument splits a manifest at its "---" lines, and numbers any error.
func eachDocument(content io.Reader, visit func(document []byte) error) error {
	whole, err := readBounded(content)
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(filling{transform.NewReader(whole, unicode.BOMOverride(transform.Nop))})
	lines.Buffer(nil, maxDocumentBytes)
	lines.Split(scanLine)
	var document []byte
	for number, more := 1, true; more; {
		more = lines.Scan()
		rest, separates := bytes.CutPrefix(lines.Bytes(), []byte("---"))
		rest = bytes.TrimSpace(rest)
		switch {
		case lines.Err() != nil || len(document)+len(lines.Bytes()) > maxDocumentBytes:
			err = errLargeDocument
		case more && (!separates || len(rest) > 0 && rest[0] != '#'):
			document = append(append(document, lines.Bytes()...), '\n')
		case len(document) > 0:
			if err = visit(document); err == nil {
				number, document = number+1, document[:0]
			}
		}
		if err != nil {
			return fmt.Errorf("document %d: %w", number, err)
		}
	}
	return nil
}

// readBounded reads all before anything is parsed, so that an endless input is refused at once.
// It keeps pieces, since a growing buffer would need twice the room.
func readBounded(content io.Reader) (io.Reader, error) {
	var pieces []io.Reader
	for total, size := 0, 4096; total <= maxManifestBytes; size = min(2*size, 1<<20) {
		piece := make([]byte, size)
		n, err := io.ReadFull(content, piece)
		pieces, total = append(pieces, bytes.NewReader(piece[:n])), total+n
		if ended := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF); ended && total <= maxManifestBytes {
			return io.MultiReader(pieces...), nil
		} else if err != nil && !ended {
			return nil, err
		}
	}
	return nil, errLargeManifest
}

// filling never reads less than it could. A scanner searches a long line anew after each read.
type filling struct{ io.Reader }

func (f filling) Read(p []byte) (int, error) {
	n, err := io.ReadFull(f.Reader, p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.EOF
	}
	return n, err
}

// scanLine also ends a line at a lone CR, as YAML does.
func scanLine(data []byte, atEnd bool) (advance int, line []byte, err error) {
	switch at := bytes.IndexAny(data, "\r\n"); {
	case at < 0 || data[at] == '\r' && at == len(data)-1:
		return bufio.ScanLines(data, atEnd)
	case data[at] == '\r' && data[at+1] == '\n':
		return at + 2, data[:at], nil
	default:
		return at + 1, data[:at], nil
	}
}

// budget adds up the documents of one manifest.
type budget struct {
	bytes, aliased int
	// inStrings also weighs the YAML that a document holds as strings.
	inStrings bool
}

// spend weighs a document without expanding its aliases. Any error is errLimit or errSyntax.
func (b *budget) spend(document []byte) error {
	s := scale{anchors: map[*yaml.Node]weight{}, inStrings: b.inStrings}
	w, err := s.document(document)
	b.bytes, b.aliased = b.bytes+w.bytes, b.aliased+s.aliased
	switch {
	case w.bytes > maxDocumentBytes:
		return errLargeDocument
	case w.values > maxValues:
		return errManyValues
	case b.bytes > maxManifestBytes:
		return errLargeManifest
	case b.aliased > maxAliased:
		return errManyAliases
	}
	return err
}

type weight struct{ bytes, values int }

// plus stops just past the limits, since nested aliases would overflow any number.
func (w weight) plus(other weight) weight {
	return weight{min(w.bytes+other.bytes, maxDocumentBytes+1), min(w.values+other.values, maxValues+1)}
}

type scale struct {
	anchors   map[*yaml.Node]weight
	aliased   int
	inStrings bool
}

func (s *scale) document(text []byte) (w weight, err error) {
	// Parsing is itself the cost, so the signs that can start a value are counted first.
	signs := 0
	for _, sign := range []string{",", "[", "{", ": ", ":\n", ":\t", "- ", "-\n", "-\t", "? ", "?\n", "?\t"} {
		signs += bytes.Count(text, []byte(sign))
	}
	if signs > maxValues {
		return weight{values: signs}, nil
	} else if jsonValues(text) != nil {
		return weight{bytes: len(text)}, nil
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for count := 0; ; count++ {
		var root yaml.Node
		if failure := decoder.Decode(&root); errors.Is(failure, io.EOF) {
			return w, err
		} else if failure != nil {
			return w, syntaxError(failure)
		} else if count > 0 {
			err = errSyntax // it follows a "---" on the same line, which kubectl refuses too
		}
		w = w.plus(s.node(&root))
	}
}

func (s *scale) node(n *yaml.Node) weight {
	if n.Alias != nil {
		w, ended := s.anchors[n.Alias]
		if !ended {
			w.values = maxValues + 1 // it contains itself
		}
		s.aliased = min(s.aliased+w.values, maxAliased+1)
		return w
	}
	w := weight{bytes: len(n.Value), values: 1}
	if s.inStrings && strings.Contains(n.Value, "&") && strings.Contains(n.Value, "*") {
		inner, _ := (&scale{anchors: s.anchors}).document([]byte(n.Value)) // it need not be YAML
		w = w.plus(inner)
	}
	for _, child := range n.Content {
		w = w.plus(s.node(child))
	}
	if n.Anchor != "" {
		s.anchors[n] = w
	}
	return w
}

var errorLine = regexp.MustCompile(`^yaml: (line \d+):`)

// syntaxError keeps only the line, since a parser's own words can quote a value.
func syntaxError(err error) error {
	if line := errorLine.FindStringSubmatch(err.Error()); line != nil {
		return fmt.Errorf("at its %s, %w", line[1], errSyntax)
	}
	return errSyntax
}
