// Package check runs a program against a volume that it updates as the kubelet
// does, and has the agent's own rules say whether the program followed.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/report"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/source/child"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

// Placeholder stands for the volume's path in the command.
const Placeholder = "{}"

// rest is how long a pass must last, since a process that has yet to start could undo it.
const rest = 1500 * time.Millisecond

// Config holds the command line.
type Config struct {
	From, To string
	Command  []string
	// Timeout is how long the program has to follow an update, and StartTimeout to open its first file.
	Timeout, StartTimeout time.Duration
	// Settle is the least time between that and the first update.
	Settle time.Duration
	// Launcher is as for child.Start.
	Launcher []string
}

// Result is the form of "-o json".
type Result struct {
	Followed bool     `json:"followed"`
	Reason   string   `json:"reason"`
	Updates  []Update `json:"updates"`
	// Items are the findings that held at any time, worst first.
	Items []api.Finding `json:"items"`
	// Unseen lists what the verdict cannot rest on.
	Unseen []string `json:"unseen"`
}

// Update is how one update went.
type Update struct {
	ChangedKeys []string  `json:"changedKeys"`
	State       api.State `json:"state"`
	Reason      string    `json:"reason"`
}

// alwaysUnseen is what the agent sees with BPF, and what nothing does.
var alwaysUnseen = []string{
	"whether the program accepted what it read",
	"why a watch failed",
}

// Run returns an error if it could not try the program. It leaves no process and no file behind.
func Run(ctx context.Context, config Config) (_ *Result, err error) {
	if !slices.ContainsFunc(config.Command, func(arg string) bool { return strings.Contains(arg, Placeholder) }) {
		return nil, errors.New("the command has no {}, so it cannot know where the volume is: " +
			"write -- app --config {}/app.yaml, or -- env CONFIG_DIR={} app")
	}
	contents, err := versions(config.From, config.To)
	if err != nil {
		return nil, err
	}
	p, err := newPod(contents[0], config.Timeout)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, p.close()) }()
	t := &trial{pod: p, Config: config, result: Result{Updates: []Update{}, Items: []api.Finding{}}}
	if err := t.start(ctx); err != nil {
		return nil, err
	}
	for i := 1; i < len(contents) && p.ended == ""; i++ {
		if err := t.update(ctx, contents[i-1], contents[i]); err != nil {
			return nil, err
		}
	}
	changed := changedKeys(contents[0], contents[1])
	untried := slices.DeleteFunc(model.SortedKeys(p.opened),
		func(key string) bool { return slices.Contains(changed, key) })
	result, err := t.finish(ctx)
	switch {
	case err != nil || len(untried) == 0:
	case config.To == "" && result.Followed:
		return nil, fmt.Errorf("it reads %s, to which no line can be added: give new content with --to",
			text.List(untried))
	default:
		result.Unseen = append(
			[]string{"whether it would follow " + text.List(untried) + ", which did not change"},
			result.Unseen...)
	}
	return result, err
}

type trial struct {
	*pod
	Config
	result Result
}

func (t *trial) since(at time.Time) time.Duration { return t.Model.Now.Sub(at) }

// start returns once the program has had time to settle. One that opens none is updated all the same.
func (t *trial) start(ctx context.Context) (err error) {
	if err := t.look(); err != nil {
		return err
	}
	command := slices.Clone(t.Command)
	for i := range command {
		command[i] = strings.ReplaceAll(command[i], Placeholder, t.writer.Dir)
	}
	began := t.Model.Now
	t.tree, err = child.Start(t.calls.Proc, t.Launcher, command, t.calls)
	if err != nil {
		return err
	}
	var firstOpen time.Time
	err = t.await(ctx, func() bool {
		if firstOpen = cmp.Or(firstOpen, t.openedAt); firstOpen.IsZero() {
			return t.since(began) > t.StartTimeout
		}
		return t.since(firstOpen) > t.Settle
	})
	if err == nil && t.ended != "" {
		err = fmt.Errorf("%s %s before the first update: it must keep running, as it would in a container",
			t.Command[0], t.ended)
	}
	return err
}

func (t *trial) update(ctx context.Context, old, content files) error {
	began, keys := t.calls.Clock.Now(), changedKeys(old, content)
	if err := t.writer.Write(content); err != nil {
		return fmt.Errorf("update the volume: %w", err)
	}
	t.updated = true
	var hop api.Hop
	var tried bool
	var okSince time.Time
	err := t.await(ctx, func() bool {
		t.keepFindings()
		hop, tried = t.readHop(keys)
		if okSince = cmp.Or(okSince, t.Model.Now); hop.Currency() != api.Current || !tried {
			okSince = t.Model.Now
		}
		// A finding opens on the second look after its grace, and a slow poller is given three periods.
		waited := t.since(began)
		late := waited > t.Timeout+2*rest && (hop.State != api.Pending || waited > 3*t.Timeout+2*rest)
		// The hop can still be failed from the update before.
		return t.since(okSince) > rest || hop.State == api.Failed && waited > rest || late
	})
	rollout := t.Model.Pods[t.uid].Volumes[volumeName].Rollouts
	update := Update{ChangedKeys: keys, State: hop.State, Reason: hop.Why()}
	var reads []api.Reaction
	if last := len(rollout) - 1; last >= 0 {
		reads = rollout[last].Reads
	}
	switch {
	case t.ended != "":
		update.State, update.Reason = api.Failed, "the program "+t.ended
	case hop.Crossed() && hop.Currency() != api.Current:
		update.State = api.Unknown
	case hop.Crossed() && !tried:
		update.State, update.Reason = api.Unused, "it did not open the files that changed"
	case hop.State == api.OK && len(reads) > 0:
		update.Reason = fmt.Sprintf("%s read %s after %s", finding.Who(reads[0].Process), reads[0].Key,
			text.Duration(reads[0].At.Sub(began)))
	case hop.Crossed(): // "unused" if the only key that it used has gone
		update.State, update.Reason = api.OK, "it looked again"
	}
	t.result.Updates = append(t.result.Updates, update)
	return err
}

// readHop is the engine's verdict. That is also a pass if the program has no use
// for the keys that changed, and then the update has tried nothing.
func (t *trial) readHop(changed []string) (hop api.Hop, tried bool) {
	snapshot := t.Snapshot(report.Request{Deliveries: true, Volumes: true, Details: true})
	if len(snapshot.Deliveries) == 0 || len(snapshot.Volumes) == 0 {
		return api.Hop{State: api.Unknown}, false
	}
	keys := snapshot.Volumes[0].Keys
	return snapshot.Deliveries[0].Hops.Read, slices.ContainsFunc(changed, func(name string) bool {
		at := slices.IndexFunc(keys, func(key api.Key) bool { return key.Name == name })
		if at < 0 {
			return t.opened[name] // it has been removed
		}
		return slices.ContainsFunc(keys[at].Containers, func(c api.Consumer) bool { return c.Read.State != api.Unused })
	})
}

// keepFindings keeps the latest form of each.
func (t *trial) keepFindings() {
	for _, f := range t.Findings.Open {
		f.PodUID, f.Container, f.Volume = "", "", ""
		same := func(old api.Finding) bool { return old.Reason == f.Reason && old.Key == f.Key }
		t.result.Items = append(slices.DeleteFunc(t.result.Items, same), f.Finding)
	}
}

// undecided says whether a watch is in doubt, or the program's end has yet to be reported.
func (t *trial) undecided() bool {
	return len(t.Findings.Suspected) > 0 ||
		slices.ContainsFunc(t.Findings.Open, func(f finding.Finding) bool { return f.Recheck.After(t.Model.Now) })
}

func (t *trial) finish(ctx context.Context) (*Result, error) {
	began, r := t.Model.Now, &t.result
	failed := slices.IndexFunc(r.Updates, func(u Update) bool { return u.State != api.OK })
	for (failed < 0 || t.ended != "") && t.undecided() && t.since(began) < t.Timeout+2*rest && ctx.Err() == nil {
		time.Sleep(lookEvery)
		if err := t.look(); err != nil {
			return nil, err
		}
	}
	t.keepFindings()
	slices.SortStableFunc(r.Items, func(a, b api.Finding) int { return b.Severity.Rank() - a.Severity.Rank() })
	r.Unseen = alwaysUnseen
	if why := t.calls.Unseen(); why != "" {
		r.Unseen = append([]string{"some opens, because " + why}, r.Unseen...)
	}
	switch {
	case ctx.Err() != nil:
		return nil, errors.New("interrupted before the check was done")
	case t.ended != "":
		r.Reason = fmt.Sprintf("it %s after update %d", t.ended, len(r.Updates))
	case t.openedAt.IsZero():
		r.Reason = "it never opened a file in the volume"
	case failed >= 0 && r.Updates[failed].State == api.Unknown:
		r.Reason = fmt.Sprintf("nothing shows that it read update %d", failed+1)
	case failed == 0 && r.Updates[1].State == api.OK:
		r.Reason = "it read update 2, but not update 1; if it was still starting then, raise --settle"
	case failed >= 0:
		r.Reason = fmt.Sprintf("it did not read update %d", failed+1)
	case len(r.Items) > 0 && r.Items[0].Severity != api.Info:
		r.Reason = "it read both updates, but would miss another"
	default:
		r.Followed, r.Reason = true, "it read both updates"
	}
	return r, nil
}
