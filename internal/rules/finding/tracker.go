package finding

import (
	"cmp"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

// Tracker decides when a suspicion has become a finding, and remembers since when each has held.
type Tracker struct {
	cases map[identity]*entry
	// Open holds the confirmed findings, worst first, and Suspected the rest.
	Open, Suspected []Finding
}

// identity leaves out the cause and the severity, which can change while a fault lasts.
type identity struct {
	reason                          api.Reason
	pod, container, volume, subject string
}

type entry struct {
	finding Finding
	// gravest is the latest form that it had at its highest severity, while it was open.
	gravest api.Finding
	first   time.Time
	open    bool
	// form is the latest that a rule gave, first at formAt.
	form   form
	formAt time.Time
}

// form is what decides a finding's severity.
type form struct {
	cause        api.Cause
	circumstance Circumstance
}

func formOf(f *Finding) form { return form{f.Cause, f.Circumstance} }

// Changes is what changed in one Update, and what would settle the rest.
type Changes struct {
	// Changed holds open findings whose cause or severity is new.
	Opened, Changed, Cleared []Finding
	// Ended has those that cleared, as they were at their worst.
	Ended []api.Finding
	// Looks says when each pod should next be scanned, and Next when to update again.
	Looks map[string]time.Time
	Next  time.Time
}

func identify(f *Finding) identity {
	// A shared ID is one fault, whichever of its owners is named.
	if f.Cause == api.SharedProjectID {
		return identity{reason: f.Reason, subject: f.Subject}
	}
	// So is an orphan, whichever of its volumes blocks it now.
	if f.Reason == api.OrphanedPod {
		return identity{reason: f.Reason, pod: f.PodUID, subject: f.Subject}
	}
	return identity{f.Reason, f.PodUID, f.ContainerID, f.Volume, f.Subject}
}

// Update takes in all that the rules suspect now.
func (t *Tracker) Update(n *model.Node, suspicions []Finding) Changes {
	before := t.cases
	t.cases, t.Open, t.Suspected = map[identity]*entry{}, nil, nil
	changes := Changes{Looks: map[string]time.Time{}}
	for _, f := range suspicions {
		id := identify(&f)
		if t.cases[id] != nil {
			continue
		}
		e := before[id]
		delete(before, id)
		if e == nil || !e.open && f.Sighting != e.finding.Sighting {
			e = &entry{first: n.Now}
		}
		t.cases[id] = e
		if e.formIsPremature(n, &f) {
			f = e.finding
		}
		due := e.due(n, &f)
		if f.Since.IsZero() {
			f.Since = e.first
		}
		switch {
		case e.open && (f.Cause != e.finding.Cause || f.Severity != e.finding.Severity):
			changes.Changed = append(changes.Changed, f)
		case !e.open && (f.Hold == 0 || !f.Seen.Before(due)):
			e.open, changes.Opened = true, append(changes.Opened, f)
		}
		e.finding = f
		if e.open && f.Severity.Rank() >= e.gravest.Severity.Rank() {
			e.gravest = f.Finding
		}
		if e.open {
			t.Open = append(t.Open, f)
			changes.ask(n, &f, f.Recheck)
		} else {
			t.Suspected = append(t.Suspected, f)
			changes.ask(n, &f, due)
		}
	}
	for _, e := range before {
		if e.open {
			changes.Cleared, changes.Ended = append(changes.Cleared, e.finding), append(changes.Ended, e.gravest)
		}
	}
	slices.SortFunc(t.Open, worstFirst)
	return changes
}

// formIsPremature notes f's form, and reports whether it is too new to replace an open finding's.
func (e *entry) formIsPremature(n *model.Node, f *Finding) bool {
	if formOf(f) != e.form {
		e.form, e.formAt = formOf(f), n.Now
	}
	return e.open && e.form != formOf(&e.finding) && n.Now.Sub(e.formAt) < f.CauseHold
}

// due is when evidence must be from to confirm a suspicion. Whatever its grace,
// it must also be seen twice, since one scan can be torn by a race.
func (e *entry) due(n *model.Node, f *Finding) time.Time {
	second := e.first.Add(min(f.Hold, n.Graces.Settle))
	switch {
	case !f.Since.IsZero():
		return clock.Later(second, f.Since.Add(f.Hold), f.NotBefore)
	case n.Once:
		return second
	default:
		return e.first.Add(f.Hold)
	}
}

func (c *Changes) ask(n *model.Node, f *Finding, at time.Time) {
	if at.After(n.Now) && (c.Next.IsZero() || at.Before(c.Next)) {
		c.Next = at
	}
	// The node's own findings wait for heartbeats, not for a scan of every pod.
	if f.PodUID == "" {
		return
	}
	for _, place := range f.Places() {
		pod := n.Pods[place.PodUID]
		if earlier, asked := c.Looks[place.PodUID]; pod != nil && pod.SeenAt.Before(at) &&
			(!asked || at.Before(earlier)) {
			c.Looks[place.PodUID] = at
		}
	}
}

func worstFirst(a, b Finding) int {
	return cmp.Or(cmp.Compare(b.Severity.Rank(), a.Severity.Rank()), cmp.Compare(a.Namespace, b.Namespace),
		cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.PodUID, b.PodUID), cmp.Compare(a.Reason, b.Reason),
		cmp.Compare(a.Container, b.Container), cmp.Compare(a.Volume, b.Volume), cmp.Compare(a.Subject, b.Subject))
}
