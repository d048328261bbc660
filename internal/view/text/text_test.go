package text

import (
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"
)

func TestWording(t *testing.T) {
	for got, want := range map[string]string{
		Printable("é \"a\\b\"\n\x1b[2J\xff"):  `é "a\b"\n\x1b[2J\xff`,
		Duration(1500 * time.Millisecond):     "1s",
		Duration(125 * time.Minute):           "2h05m",
		Duration(20 * 24 * time.Hour):         "20 days",
		List(strings.Split("abcdefghij", "")): "a, b, c, d, e, f, g, h and 2 more",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzPrintable(f *testing.F) {
	f.Add("\\\"\x9b\u202e")
	f.Fuzz(func(t *testing.T, s string) {
		if out := Printable(s); !utf8.ValidString(out) ||
			strings.ContainsFunc(out, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("got %q", out)
		}
	})
}
