package audit

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/pkg/api"
)

const byName = "hashed name"

var (
	checksumName  = regexp.MustCompile(`(?i)checksum|hash|digest|sha(1|256)?(sum)?($|[^a-z])|md5`)
	checksumValue = regexp.MustCompile(`^([a-z0-9]+:)?[0-9a-f]{8,}$`)
	// otherChecksum is of something that is no ConfigMap or Secret.
	otherChecksum = regexp.MustCompile(`(?i)kubernetes\.io/|git|commit|image|template|spec|revision`)
	// hashedName ends as kustomize's generators make it, or in a part of a hexadecimal sum.
	hashedName = regexp.MustCompile(`-([245-9bcdfghkmt]{10}|[0-9a-f]{8,})$`)
)

// Checksums names a pod's annotations that look like the sum of some configuration.
func Checksums(annotations map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(annotations)), func(name string) bool {
		return !checksumName.MatchString(name) || otherChecksum.MatchString(name) ||
			!checksumValue.MatchString(annotations[name])
	})
}

// protection says what replaces the pods when an object changes, or is "".
// Nothing shows what a sum was made of, so one counts unless it is named for the other kind.
func protection(object string, checksums []string) string {
	if strings.HasPrefix(object, api.FilePrefix) {
		return "" // no manifest knows its bytes
	}
	if suffix := hashedName.FindString(object); strings.ContainsAny(suffix, "abcdefghkmt") {
		return byName
	}
	for _, name := range checksums {
		words := strings.ToLower(name)
		secret, config := strings.Contains(words, "secret"), strings.Contains(words, "config")
		if secret == config || secret == strings.HasPrefix(object, "secret/") {
			return "annotation " + name
		}
	}
	return ""
}

func (item Item) isFile() bool { return strings.HasPrefix(item.Object, api.FilePrefix) }
