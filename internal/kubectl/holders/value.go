package holders

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"html"
	"regexp"
	"slices"
	"strconv"
)

const (
	// shortest is the least that a value must have to be searched for. Fewer bytes turn up by chance.
	shortest = 6
	// base64Layers reaches a password in a Docker configuration in a Secret's manifest.
	base64Layers = 2
	// escapeLayers reaches a URL in a JSON string in a quoted YAML string.
	escapeLayers = 3
	// widestEscape is the most that those layers make of one byte, and widestIndent what may follow a newline.
	widestEscape, widestIndent = 16, 128
)

// value is something to search for. It is never printed.
type value struct {
	bytes []byte
	// runs are its letters and digits, which no escaping changes.
	runs []run
	// width is the most bytes that it takes when escaped.
	width int
}

// run has the furthest that it can end from the start of the value.
type run struct {
	bytes []byte
	end   int
}

var lettersAndDigits = regexp.MustCompile(`[[:alnum:]]+`)

func newValue(raw []byte) value {
	v, done := value{bytes: withoutLastNewline(raw)}, 0
	widen := func(special []byte) {
		v.width += widestEscape*len(special) + widestIndent*bytes.Count(special, newline)
	}
	for _, at := range lettersAndDigits.FindAllIndex(v.bytes, -1) {
		widen(v.bytes[done:at[0]])
		v.width, done = v.width+at[1]-at[0], at[1]
		v.runs = append(v.runs, run{v.bytes[at[0]:at[1]], v.width})
	}
	widen(v.bytes[done:])
	return v
}

var newline = []byte("\n")

func withoutLastNewline(raw []byte) []byte { return bytes.TrimRight(raw, "\r\n") }

func (v value) tooShort() bool { return len(bytes.TrimSpace(v.bytes)) < shortest }

func (v value) hasLines() bool { return bytes.Contains(v.bytes, newline) }

// in says whether one of the readings has the value, other than as a part of one of the longer ones.
func (v value) in(readings [][]byte, longer ...value) bool {
	return slices.ContainsFunc(readings, func(text []byte) bool {
		count := v.count(text)
		for _, other := range longer {
			count -= other.count(text) * bytes.Count(other.bytes, v.bytes)
		}
		return count > 0
	})
}

// count is how often a text has the value. Unescaping is slow, so it is kept for the places that have the runs.
func (v value) count(text []byte) (count int) {
	if len(v.runs) == 0 {
		return v.countUnescaped(text, escapeLayers)
	}
	from, to := 0, 0
	for at := 0; ; at++ {
		next := bytes.Index(text[at:], v.runs[0].bytes)
		if next < 0 {
			return count + v.countUnescaped(text[from:to], escapeLayers)
		}
		if at += next; !v.hasRuns(text[at:]) {
			continue
		}
		if start := max(0, at-v.runs[0].end); start > to {
			count, from = count+v.countUnescaped(text[from:to], escapeLayers), start
		}
		to = min(len(text), at+v.width)
	}
}

func (v value) hasRuns(text []byte) bool {
	at := 0
	for _, r := range v.runs {
		next := bytes.Index(text[at:min(len(text), r.end)], r.bytes)
		if next < 0 {
			return false
		}
		at += next + len(r.bytes)
	}
	return true
}

// countUnescaped goes by whichever unescaping shows the value most often.
func (v value) countUnescaped(text []byte, layers int) int {
	if len(text) == 0 {
		return 0
	}
	most := bytes.Count(text, v.bytes)
	if bytes.ContainsAny(v.bytes, " \n") {
		// A file indents or folds a value of several lines, and a query has + for a space.
		most = max(most, bytes.Count(squeeze(text), squeeze(v.bytes)))
	}
	if layers == 0 || v.width == len(v.bytes) {
		return most
	}
	for _, unescape := range unescapers {
		if plainer := unescape(text); len(plainer) < len(text) {
			most = max(most, v.countUnescaped(plainer, layers-1))
		}
	}
	return most
}

func squeeze(text []byte) []byte {
	return slices.DeleteFunc(slices.Clone(text), func(b byte) bool { return b <= ' ' || b == '+' })
}

var (
	percent   = regexp.MustCompile(`%[[:xdigit:]]{2}`)
	backslash = regexp.MustCompile(`(?s)\\(u[[:xdigit:]]{4}|x[[:xdigit:]]{2}|.)`)
)

// unescapers each undo one way to write a special character. They leave alone what is not well formed, since the
// text around a value is in any format.
var unescapers = []func([]byte) []byte{
	func(text []byte) []byte {
		return percent.ReplaceAllFunc(text, func(escape []byte) []byte {
			plain, _ := hex.AppendDecode(nil, escape[1:]) // the pattern has checked it
			return plain
		})
	},
	func(text []byte) []byte {
		return backslash.ReplaceAllFunc(text, func(escape []byte) []byte {
			if plain, err := strconv.Unquote(`"` + string(escape) + `"`); err == nil {
				return []byte(plain)
			}
			return escape[1:]
		})
	},
	func(text []byte) []byte { return []byte(html.UnescapeString(string(text))) },
	undouble("'"), undouble(`"`), undouble("$"), undouble("%"),
}

func undouble(mark string) func([]byte) []byte {
	return func(text []byte) []byte { return bytes.ReplaceAll(text, []byte(mark+mark), []byte(mark)) }
}

// readingsOf has a text, and all that any base64 in it can stand for.
func readingsOf(text []byte, layers int) [][]byte {
	readings := [][]byte{text}
	if layers == 0 {
		return readings
	}
	// Nothing says where base64 begins. With all else dropped, each piece of it is in step at one of four offsets.
	digits := base64DigitsOf(text)
	for offset := 0; offset < 4 && len(digits)-offset > shortest; offset++ {
		whole := digits[offset:]
		plain, _ := base64.RawStdEncoding.AppendDecode(nil, whole[:len(whole)/4*4]) // they are all digits
		readings = append(readings, readingsOf(plain, layers-1)...)
	}
	return readings
}

// base64Digit has the standard digit for each of either alphabet, and 0 for any other byte.
var base64Digit = func() (digits [256]byte) {
	for _, b := range []byte("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/") {
		digits[b] = b
	}
	digits['-'], digits['_'] = '+', '/'
	return digits
}()

// base64DigitsOf ends in enough zeros to complete a last group.
func base64DigitsOf(text []byte) []byte {
	digits := make([]byte, 0, len(text)+3)
	for i, b := range text {
		escapedNewline := (b == 'n' || b == 'r') && i > 0 && text[i-1] == '\\'
		if digit := base64Digit[b]; digit != 0 && !escapedNewline {
			digits = append(digits, digit)
		}
	}
	return append(digits, "AAA"...)
}
