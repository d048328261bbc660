package check

import (
	"fmt"
	"strings"

	"github.com/mountsight/mountsight/internal/view/remedy"
	"github.com/mountsight/mountsight/internal/view/terminal"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

// Print leads with the verdict.
func (r *Result) Print(p *terminal.Printer) {
	verdict := terminal.Cell{Words: "failed:", Colour: terminal.Red}
	if r.Followed {
		verdict = terminal.Cell{Words: "ok:", Colour: terminal.Green}
	}
	p.Labelled(verdict, r.Reason)
	for i, u := range r.Updates {
		outcome := u.Reason
		if u.State == api.Failed && len(r.Items) > 0 {
			outcome = "missed" // a finding has the words
		}
		p.Detail(fmt.Sprintf("Update %d (%s): %s", i+1, text.List(u.ChangedKeys), outcome))
	}
	for _, f := range r.Items {
		p.Heading(terminal.Cell{Words: string(f.Severity)},
			strings.TrimSuffix(string(f.Reason)+"/"+string(f.Cause), "/"))
		p.Detail(f.Message)
		p.Detail("Fix: " + f.Remedy)
	}
	p.Break()
	p.Line("Not seen: " + strings.Join(r.Unseen, "; ") + ".")
}

// DropGateFlags takes the flags of "kubectl mountsight wait" out of the words.
func (r *Result) DropGateFlags() {
	r.Reason = remedy.WithoutGateFlags(r.Reason)
	for i := range r.Updates {
		r.Updates[i].Reason = remedy.WithoutGateFlags(r.Updates[i].Reason)
	}
	for i := range r.Items {
		r.Items[i].Remedy = remedy.WithoutGateFlags(r.Items[i].Remedy)
	}
}
