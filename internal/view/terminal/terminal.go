// Package terminal prints for people: within 100 columns, with every name as plain text.
package terminal

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/mountsight/mountsight/internal/view/text"
)

// Width is the most columns that a line takes, except for a command.
const Width = 100

// Colour is an ANSI SGR code.
type Colour string

// Colours.
const (
	Plain  Colour = ""
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
)

// Cell is some words in one colour.
type Cell struct {
	Words  string
	Colour Colour
}

// Cells makes a line of a table.
func Cells(words ...string) []Cell {
	line := make([]Cell, len(words))
	for i, w := range words {
		line[i].Words = w
	}
	return line
}

// Printer passes every string through text.Printable.
type Printer struct {
	out       io.Writer
	colourful bool
	started   bool
}

// New colours only a terminal, and honours NO_COLOR.
func New(out io.Writer) *Printer {
	file, isFile := fileOf(out)
	terminal := isFile && term.IsTerminal(int(file.Fd()))
	return &Printer{out: out, colourful: terminal && os.Getenv("NO_COLOR") == ""}
}

func (p *Printer) write(line string) {
	p.started = true
	fmt.Fprintln(p.out, line)
}

func (p *Printer) paint(words string, colour Colour) string {
	if !p.colourful || colour == Plain {
		return words
	}
	return "\x1b[" + string(colour) + "m" + words + "\x1b[0m"
}

// Fold makes words printable, and breaks them into lines of at most width. It cuts even a long path.
func Fold(words string, width int) (lines []string) {
	for _, line := range text.Wrap(text.Printable(words), width) {
		for part := range slices.Chunk([]rune(line), width) {
			lines = append(lines, string(part))
		}
	}
	return lines
}

// Break leaves a blank line, unless nothing has been printed.
func (p *Printer) Break() {
	if p.started {
		p.write("")
	}
}

// Line prints a sentence.
func (p *Printer) Line(words string) { p.Labelled(Cell{}, words) }

// Labelled prints a sentence after a word in colour.
func (p *Printer) Labelled(label Cell, words string) {
	prefix := text.Printable(label.Words)
	for i, line := range Fold(prefix+" "+words, Width-2) {
		if rest, labelled := strings.CutPrefix(line, prefix); i == 0 && labelled {
			p.write(p.paint(prefix, label.Colour) + rest)
		} else {
			p.write("  " + line)
		}
	}
}

// Heading starts a paragraph.
func (p *Printer) Heading(label Cell, words string) {
	p.Break()
	p.Labelled(label, words)
}

// Detail continues a paragraph.
func (p *Printer) Detail(words string) {
	for _, line := range Fold(words, Width-2) {
		p.write("  " + line)
	}
}

// Run ends a paragraph with a command, which can be pasted into a shell even where it is folded.
func (p *Printer) Run(command string) {
	lines := text.Wrap(text.Printable(command), Width-len("  Run:  \\"))
	if strings.Contains(command, "'") {
		lines = []string{text.Printable(command)} // a fold between quotes would become part of the word
	}
	if len(lines) > 0 {
		p.write("  Run: " + strings.Join(lines, " \\\n       "))
	}
}

// Table is Rows as a paragraph of its own.
func (p *Printer) Table(lines [][]Cell) {
	p.Break()
	p.Rows(lines)
}

// Rows aligns columns itself, because text/tabwriter counts colour codes as text.
// It shortens the widest columns until the table fits.
func (p *Printer) Rows(lines [][]Cell) {
	const gap = 2
	widths, total := make([]int, len(lines[0])), gap*(len(lines[0])-1)
	for _, line := range lines {
		for i := range line {
			line[i].Words = text.Printable(cmp.Or(line[i].Words, "-"))
			widths[i] = max(widths[i], utf8.RuneCountInString(line[i].Words))
		}
	}
	for _, width := range widths {
		total += width
	}
	for ; total > Width; total-- {
		widths[slices.Index(widths, slices.Max(widths))]--
	}
	for _, line := range lines {
		var padded strings.Builder
		for i, c := range line {
			words := shorten(c.Words, widths[i])
			padded.WriteString(
				p.paint(words, c.Colour) + strings.Repeat(" ", widths[i]-utf8.RuneCountInString(words)+gap))
		}
		p.write(strings.TrimRight(padded.String(), " "))
	}
}

// shorten cuts the middle, since names of one kind differ at their ends.
func shorten(words string, width int) string {
	runes := []rune(words)
	if len(runes) <= width {
		return words
	}
	head := (width - 1) / 2
	return string(runes[:head]) + "…" + string(runes[len(runes)-(width-1-head):])
}
