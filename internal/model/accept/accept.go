// Package accept reads the annotation by which a pod's or a namespace's owner accepts findings.
package accept

import (
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/mountsight/mountsight/pkg/api"
)

// maxBytes is how much of an annotation counts. An entry that it cuts is dropped, or it could name more than was meant.
const maxBytes = 4096

// tooLong stands for the entries that were dropped, and is reported like any unknown word.
const tooLong = "(entries past 4,096 bytes)"

// Of returns the annotation.
func Of(annotations map[string]string) string {
	value := annotations[api.IgnoreAnnotation]
	if len(value) <= maxBytes {
		return value
	}
	return value[:1+strings.LastIndexAny(value[:maxBytes], ",\n")] + tooLong
}

// entries yields the words of each "Reason[/Cause][/volume]".
func entries(annotation string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		annotation, cut := strings.CutSuffix(annotation, tooLong)
		for line := range strings.Lines(annotation) {
			line, _, _ = strings.Cut(line, "#")
			for entry := range strings.SplitSeq(line, ",") {
				words := strings.Split(entry, "/")
				for i := range words {
					words[i] = strings.TrimSpace(words[i])
				}
				if strings.TrimSpace(entry) != "" && !yield(words) {
					return
				}
			}
		}
		if cut {
			yield([]string{tooLong})
		}
	}
}

// Names says whether the annotation names a finding. Causes begin with a capital, which no volume's name does.
func Names(annotation string, reason api.Reason, cause api.Cause, volume string) bool {
	other := func(word string) bool { return word != string(cause) && word != volume }
	for words := range entries(annotation) {
		if api.Reason(words[0]) == reason && !slices.ContainsFunc(words[1:], other) {
			return true
		}
	}
	return false
}

var errno = regexp.MustCompile(`^(E[A-Z0-9]+|Unknown)$`)

// Unknown lists the entries that can name no finding. isVolume says whether a volume can have a name.
func Unknown(annotation string, isVolume func(string) bool) (unknown []string) {
	for words := range entries(annotation) {
		catalogue := api.Catalogue()
		at := slices.IndexFunc(catalogue, func(d api.Description) bool { return string(d.Reason) == words[0] })
		if at < 0 ||
			slices.ContainsFunc(words[1:], func(word string) bool { return !fits(catalogue[at], word, isVolume) }) {
			unknown = append(unknown, strings.Join(words, "/"))
		}
	}
	return unknown
}

func fits(d api.Description, word string, isVolume func(string) bool) bool {
	if !strings.ContainsFunc(word, unicode.IsUpper) {
		return word != "" && isVolume(word)
	}
	takesErrno := d.Reason == api.WriteFailed || d.Reason == api.QuotaOperationFailed
	return slices.Contains(d.Causes, api.Cause(word)) || takesErrno && errno.MatchString(word)
}
