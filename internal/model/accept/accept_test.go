package accept

import (
	"slices"
	"strings"
	"testing"

	"github.com/mountsight/mountsight/pkg/api"
)

func TestUnknown(t *testing.T) {
	for annotation, want := range map[string][]string{
		"": nil,
		"WatchLost/NotRearmed/conf, WriteFailed/ENOSPC,\r\n\r\n# until 2.0, Sam says\nEnvStale # by design": nil,
		"WatchLos,watchlost,WatchLost":                   {"WatchLos", "watchlost"},
		"WatchLost/Frozen, WatchLost/notrearmed":         {"WatchLost/Frozen", "WatchLost/notrearmed"},
		"WatchLost ReloadMissed,EnvStale/,WatchLost/EIO": {"WatchLost ReloadMissed", "EnvStale/", "WatchLost/EIO"},
	} {
		if got := Unknown(annotation, func(name string) bool { return name == "conf" }); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", annotation, got, want)
		}
	}
}

func TestALongAnnotationIsNotCutIntoAWiderOne(t *testing.T) {
	padding := "EnvStale," + strings.Repeat(" ", maxBytes-len("EnvStale,WatchLost"))
	annotation := Of(map[string]string{api.IgnoreAnnotation: padding + "WatchLost/RearmFailed"})
	if !Names(annotation, api.EnvStale, "", "") || Names(annotation, api.WatchLost, api.NotRearmed, "") {
		t.Errorf("wrong entries count in %q", annotation)
	}
	if got := Unknown(annotation, nil); !slices.Equal(got, []string{tooLong}) {
		t.Errorf("reported: %q", got)
	}
}
