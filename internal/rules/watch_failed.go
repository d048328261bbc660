package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

func watchFailed(n *model.Node, pod *model.Pod, refused delivery.RefusedWatch) finding.Finding {
	c, r := refused.Container, refused.Container.Refusal
	f := inContainer(api.WatchFailed, api.WatchLimit, pod, c)
	f.Since, f.Seen, f.Process = r.Since, clock.Earlier(f.Seen, n.Coverage.Until), new(r.Process)
	thing, limit, held := "watch (ENOSPC)", "fs.inotify.max_user_watches", func(h fact.Holder) int { return h.Watches }
	if r.Instance {
		f.Cause = api.InstanceLimit
		thing, limit, held = "instance (EMFILE)", "fs.inotify.max_user_instances", func(h fact.Holder) int { return h.Instances }
	}
	f.Message = fmt.Sprintf("%s was refused an inotify %s at the limit %s, and has got none since",
		finding.Who(r.Process), thing, limit)
	f.Remedy = "Raise " + limit + " on the node, or stop the largest holder; then restart the container."
	if h := r.Holders; h != nil && h.OutOfFiles && r.Instance && !r.Exited {
		f.Message = fmt.Sprintf("%s was refused an inotify %s because it has no file descriptor left",
			finding.Who(r.Process), thing)
		f.Remedy = "Find the process's descriptor leak or raise its RLIMIT_NOFILE; then restart the container."
	} else if h != nil && len(h.Processes) > 0 {
		f.Message += fmt.Sprintf("; user %d holds %d, most of them in %s", h.UID,
			held(fact.Holder{Watches: h.Watches, Instances: h.Instances}), largest(n, h.Processes, held))
	}
	f.Message += "."
	if refused.Polls {
		f.Circumstance = harmless
	}
	return *f
}

func largest(n *model.Node, holders []fact.Holder, held func(fact.Holder) int) string {
	holders = slices.SortedStableFunc(slices.Values(holders),
		func(a, b fact.Holder) int { return cmp.Compare(held(b), held(a)) })
	var names []string
	for _, holder := range holders[:min(3, len(holders))] {
		name := finding.Who(holder.Process)
		if pod := n.Pods[holder.Pod]; pod != nil {
			name += " of pod " + pod.Title()
		}
		names = append(names, fmt.Sprintf("%s with %d", name, held(holder)))
	}
	return strings.Join(names, ", ")
}
