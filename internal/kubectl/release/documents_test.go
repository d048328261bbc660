package release

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"
)

// aliases is a ConfigMap with one value, and many keys that repeat it.
func aliases(size, count int) string {
	var text strings.Builder
	text.WriteString(configMapNamed("a") + "\ndata:\n  first: &value " + strings.Repeat("x", size) + "\n")
	for i := range count {
		fmt.Fprintf(&text, "  k%d: *value\n", i)
	}
	return text.String()
}

// nested has ten to the power of depth values.
func nested(depth int) string {
	text := configMapNamed("a") + "\na0: &a0 x\n"
	for i := range depth {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
	}
	return text
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestAManifestPastALimitIsRefusedCheaply(t *testing.T) {
	text := strings.NewReader
	lists := strings.Repeat(`{"apiVersion":"v1","kind":"List","items":[`, 20) + strings.Repeat("]}", 20)
	for name, c := range map[string]struct {
		content io.Reader
		want    error
		// mostMiB bounds all that is allocated, and so the peak.
		mostMiB uint64
	}{
		"a large anchor":     {text(aliases(1<<20, 3000)), errLargeDocument, 32},
		"nested aliases":     {text(nested(30)), errLimit, 1},
		"a cycle":            {text("a: &a [*a]"), errManyValues, 1},
		"many values":        {text("a: [" + strings.Repeat("x,", 2<<20) + "]"), errManyValues, 32},
		"one long line":      {text(strings.Repeat("x", 17<<20)), errLargeDocument, 64},
		"endless":            {endless{}, errLargeManifest, 260},
		"Lists in Lists":     {text(lists), errLimit, 1},
		"a modest anchor":    {text(aliases(1<<10, 300)), nil, 32},
		"the largest object": {text(aliases(1<<20, 0)), nil, 64},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		start := time.Now()
		_, err := Files{Paths: []string{"-"}}.Read(c.content)
		runtime.ReadMemStats(&after)
		used := (after.TotalAlloc - before.TotalAlloc) >> 20
		if t.Logf("%s: %s, %d MiB", name, time.Since(start), used); !errors.Is(err, c.want) || used > c.mostMiB {
			t.Errorf("%s: got %v, with %d MiB", name, err, used)
		}
	}
}

func TestAliasesAddUpOverDocuments(t *testing.T) {
	for document, want := range map[string]error{aliases(1<<20, 14): errLargeManifest, nested(5): errManyAliases} {
		var b budget
		var err error
		for i := 0; i < 20 && err == nil; i++ {
			err = b.spend([]byte(document))
		}
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
