package checkpoint_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/mountsight/mountsight/internal/engine/checkpoint"
)

// keyedByData are the objects whose keys are no fields. Those that end in a star are the inner ones of two.
var keyedByData = strings.Fields(`pods volumes containers files changes removed sources formerSources ends uses reads
	readers listings watchers watched watchedBy failures processes copies copyReaders trees projects projects/*
	env env/* envWitnessed`)

// spare has the fields without which a fixture opens the same, as "FIXTURE END-OF-PATH". A star is any fixture.
var spare = map[string]string{
	"* pods/*/uid":      "it repeats the key",
	"* volumes/*/name":  "it repeats the key",
	"* containers/*/id": "it repeats the key",
	"* reads/*/firstAt": "format 3 has one time for a holding, and the habit has the last open",

	"* copies/*/place/dir/number":                       "a copy is now known by its own inode",
	"* copyReaders/*/reads/*/generation":                "it names the write, which the time of the open does too",
	"* copyReaders/*/reads/*/by/name":                   "a holding names who opened the key, not the copy",
	"* copyReaders/*/reads/*/by/pid":                    "the same",
	"v2-busy.json listings/*/via":                       "here the time of the exec says the same",
	"v1.json reads/*/lastOpen":                          "here it is the time of the read",
	"v2.json reads/*/habit/lastOpen":                    "the same",
	"v2-busy.json copyReaders/*/reads/*/habit/lastOpen": "the same",
}

func isSpare(fixture, field string) bool {
	for entry := range spare {
		if in, end, _ := strings.Cut(entry, " "); (in == "*" || in == fixture) && strings.HasSuffix(field, "/"+end) {
			return true
		}
	}
	return false
}

// prune copies a JSON value without one field, and notes the fields that hold something.
func prune(value any, at, without string, fields map[string]bool) any {
	switch value := value.(type) {
	case map[string]any:
		out := map[string]any{}
		isMap := slices.ContainsFunc(keyedByData, func(name string) bool { return strings.HasSuffix(at, "/"+name) })
		for key, inner := range value {
			field := path.Join(at, key)
			if isMap {
				field = at + "/*"
			}
			if field != without {
				out[key] = prune(inner, field, without, fields)
			}
		}
		return out
	case []any:
		out := make([]any, len(value))
		for i, inner := range value {
			out[i] = prune(inner, at, without, fields)
		}
		return out
	case nil:
	default:
		if !slices.Contains(
			[]any{"", false, json.Number("0"), strings.Repeat("0", 32), "0001-01-01T00:00:00Z"},
			value,
		) {
			fields[at] = true
		}
	}
	return value
}

// A field is kept if the file opens differently without it.
func TestNoFieldIsDroppedInSilence(t *testing.T) {
	for _, name := range []string{"v1.json", "v1-busy.json", "v2.json", "v2-busy.json", "v3.json", "v3-forks.json"} {
		_, data := readFixture[struct{}](t, name)
		var document any
		decoder := json.NewDecoder(bytes.NewReader(data))
		if decoder.UseNumber(); decoder.Decode(&document) != nil {
			t.Fatal(name, "is no JSON")
		}
		fields := map[string]bool{}
		open := func(without string) *checkpoint.Checkpoint {
			pruned, _ := json.Marshal(prune(document, "/", without, fields))
			saved, _ := checkpoint.Decode(pruned, noProcess) // a refusal is not silent
			return saved
		}
		whole := open("")
		if whole == nil || !reflect.DeepEqual(whole, open("")) {
			t.Fatalf("%s does not open, or not the same way twice", name)
		}
		for _, field := range slices.Sorted(maps.Keys(fields)) {
			if !isSpare(name, field) && reflect.DeepEqual(whole, open(field)) {
				t.Errorf("%s: %s is dropped", name, field)
			}
		}
	}
}
