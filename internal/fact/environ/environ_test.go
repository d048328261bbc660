package environ

import (
	"slices"
	"testing"

	"github.com/mountsight/mountsight/internal/fact"
)

func TestReferences(t *testing.T) {
	for value, want := range map[string]struct {
		names []string
		cut   fact.Cut
	}{
		"plain":       {},
		"$(a)x":       {[]string{"a"}, fact.Cut{After: 1}},
		"$$(a)":       {},
		"$$$(a)$":     {[]string{"a"}, fact.Cut{Before: 1, After: 1}},
		"$a$(a)$(b":   {[]string{"a"}, fact.Cut{Before: 2, After: 3}},
		"$(a):$(b-c)": {[]string{"a", "b-c"}, fact.Cut{}},
	} {
		if names, cut := References(value); !slices.Equal(names, want.names) || cut != want.cut {
			t.Errorf("%s: got %q and %+v, want %+v", value, names, cut, want)
		}
	}
}

func TestAmbientVariables(t *testing.T) {
	s := Scanned{"DB_SERVICE_HOST": {}}
	for name, want := range map[string]bool{
		"HOME": true, "DB_PORT": true, "DB_SERVICE_PORT_SQL": true, "DB_PORT_5432_TCP_PORT": true,
		"DB_PASSWORD": false, "WEB_PORT": false,
	} {
		if s.IsAmbient(name) != want {
			t.Errorf("%s: want %t", name, want)
		}
	}
}
