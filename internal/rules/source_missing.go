package rules

import (
	"fmt"

	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

// sourceMissing has a grace that covers an object which is deleted and made again, and a namespace that is going away.
func sourceMissing(on volume) *finding.Finding {
	missing := on.missing
	if missing == nil {
		return nil
	}
	f := on.finding(api.SourceMissing, api.Frozen)
	f.Object, f.Since = missing.Object, missing.Since
	gone := fmt.Sprintf("%s has been gone for %s", f.Object, text.Duration(on.Model.Now.Sub(missing.GoneAt)))
	f.Message = gone + ", so the volume keeps its old content and takes no more updates" + kubeletSays(on.v) + "."
	f.Remedy = "Create " + f.Object + " again; until then no replacement for this pod can start."
	if missing.Emptied {
		f.Cause = api.Emptied
		f.Message = gone + ", and as it is optional the kubelet has removed its files from the volume."
	}
	if missing.Optional {
		f.Remedy = "Create " + f.Object + " again, or replace the pod if it is meant to run without it."
	}
	return f
}
