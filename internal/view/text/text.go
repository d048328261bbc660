// Package text words things for people.
package text

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Printable escapes control characters and invalid UTF-8, so that a name from
// a pod or a path cannot drive a terminal or break a label.
func Printable(s string) string {
	quoted := strconv.Quote(s)
	return unescapeQuotes.Replace(quoted[1 : len(quoted)-1])
}

var unescapeQuotes = strings.NewReplacer(`\"`, `"`, `\\`, `\`)

// Duration words a span of time in its two largest units.
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = max(d, 0); {
	case d >= 2*day:
		return fmt.Sprintf("%d days", d/day)
	case d >= time.Hour:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	case d >= time.Second:
		return d.Truncate(time.Second).String()
	default:
		return d.Truncate(time.Millisecond).String()
	}
}

// List joins the first few names and counts the rest.
func List(names []string) string {
	const most = 8
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

// Count puts a number before a noun, as in "1 pod" and "2 pods".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Wrap breaks s at spaces into lines of at most width characters. A longer word gets a line of its own.
func Wrap(s string, width int) []string {
	var lines []string
	for _, word := range strings.Fields(s) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+len(word) < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
