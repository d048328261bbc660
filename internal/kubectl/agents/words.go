package agents

import (
	"github.com/mountsight/mountsight/internal/view/remedy"
)

// dropGateFlags rewords an answer for a command that lacks them.
func (a *Answer) dropGateFlags() {
	for i := range a.Deliveries {
		d := &a.Deliveries[i]
		remedy.RewordHops(&d.Hops)
		d.OnChangeReason = remedy.WithoutGateFlags(d.OnChangeReason)
	}
	for i := range a.Findings {
		a.Findings[i].Remedy = remedy.WithoutGateFlags(a.Findings[i].Remedy)
	}
	for i := range a.Certificates {
		a.Certificates[i].Reason = remedy.WithoutGateFlags(a.Certificates[i].Reason)
	}
}
