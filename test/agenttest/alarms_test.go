package agenttest

import (
	"testing"

	"github.com/mountsight/mountsight/pkg/api"
)

func TestLogLinesMatchByWholeFields(t *testing.T) {
	const line = `level=WARN msg="finding opened" reason=WatchFailed cause="" severity=warning pod=web-10 podUID=u ` +
		`key="a b" message="The \"holder\" is pod=web-2 with severity=info here."`
	for match, want := range map[Match]bool{
		{Pod: "web-10", PodUID: "u", Reason: api.WatchFailed, Severity: api.Warning}: true,

		{Key: "a b"}:         true,
		{Pod: "web-1"}:       false,
		{Pod: "web-2"}:       false,
		{PodUID: "other"}:    false,
		{Reason: "Watch"}:    false,
		{Severity: api.Info}: false,
	} {
		if got := match.MatchesLog(line); got != want {
			t.Errorf("%v matches: %v, want %v", match, got, want)
		}
	}
}
