package rules

import (
	"testing"

	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

func TestTableAgreesWithTheCatalogue(t *testing.T) {
	worst := map[api.Reason]api.Severity{}
	for _, r := range table {
		f := finding.OnNode(r.reason, r.cause)
		f.Circumstance = r.circumstance
		if first := ruleFor(f); first.cause != r.cause || first.circumstance != r.circumstance {
			t.Errorf("an earlier row hides %s/%s %q", r.reason, r.cause, r.circumstance)
		}
		if worst[r.reason] == "" || r.severity.Rank() > worst[r.reason].Rank() {
			worst[r.reason] = r.severity
		}
	}
	for _, entry := range api.Catalogue() {
		if worst[entry.Reason] != entry.Worst {
			t.Errorf("%s is at worst %q in the table, and %s in the catalogue", entry.Reason, worst[entry.Reason],
				entry.Worst)
		}
		if ruleFor(finding.OnNode(entry.Reason, "any other")).reason == "" {
			t.Errorf("%s has no row for every cause", entry.Reason)
		}
	}
}
