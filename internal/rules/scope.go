package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

// missedPeriods is how many turns a poller must miss.
const missedPeriods = 3

// scope is one container's use of one volume, as package delivery has judged it.
type scope struct {
	Node      *model.Node
	Pod       *model.Pod
	Container *model.Container
	Volume    *model.Volume

	verdict *delivery.Volume
	keys    []keyScope
	watches []delivery.Watch
}

// keyScope is the container's view of one key.
type keyScope struct {
	name string
	*delivery.Consumer
}

func newScope(n *model.Node, pod *model.Pod, c *model.Container, v *delivery.Volume) scope {
	s := scope{Node: n, Pod: pod, Container: c, Volume: v.Volume, verdict: v}
	for _, key := range v.Keys {
		for i := range key.Consumers {
			if key.Consumers[i].Running == c {
				s.keys = append(s.keys, keyScope{key.Name, &key.Consumers[i]})
			}
		}
	}
	for _, w := range v.Watches {
		if w.Container == c {
			s.watches = append(s.watches, w)
		}
	}
	return s
}

func (s scope) finding(reason api.Reason, cause api.Cause, key string, process api.Process) *finding.Finding {
	f := inContainer(reason, cause, s.Pod, s.Container)
	f.Volume, f.Key, f.Process, f.Object = s.Volume.Name, key, &process, s.Volume.ObjectOf(key)
	return f
}

// eachFile gives one finding of a reason for each key, or each copy, that processes are behind with.
// A key that cannot reach the container has none.
func (s scope) eachFile(reason api.Reason, describe func(*delivery.Lag) *finding.Finding) (findings []finding.Finding) {
	for _, key := range s.keys {
		if len(key.Lags) == 0 || key.CutOff {
			continue
		}
		bySubject := map[string][]*delivery.Lag{}
		for i := range key.Lags {
			if lag := &key.Lags[i]; lag.Reason == reason {
				bySubject[lag.Subject()] = append(bySubject[lag.Subject()], lag)
			}
		}
		for _, lags := range bySubject {
			findings = finding.Append(findings, worst(lags, s.doubting(describe)))
		}
	}
	return findings
}

// deadline is when a process that fell behind at since has had its fair chance to read the change.
func (s scope) deadline(lag *delivery.Lag, since time.Time) time.Time {
	if s.cannotHear(lag) {
		return since.Add(s.Node.Graces.Rearm)
	}
	return clock.Later(since.Add(s.Node.Graces.Reload), lag.Rhythm.LastAt.Add(missedPeriods*lag.Rhythm.Period))
}

// cannotHear says whether the watch that would have told a process of the change was already reported dead.
func (s scope) cannotHear(lag *delivery.Lag) bool {
	return lag.Cause == api.Notified && slices.ContainsFunc(s.watches, func(w delivery.Watch) bool {
		lost := lostWatch(s, w)
		return w.Process.PID == lag.Watcher.PID && lost != nil && lost.Circumstance == "" &&
			lost.Since.Add(s.Node.Graces.Reload).Before(lag.KnownSince())
	})
}

// fromLag begins a finding that rests on the absence of an open. If events have
// been missed since, it is nil unless it already held, or only the agent's restart came between.
func (s scope) fromLag(lag *delivery.Lag) *finding.Finding {
	f := s.finding(lag.Reason, lag.Cause, lag.Key, lag.Process.Named())
	f.Subject, f.Since, f.Seen = lag.Subject(), lag.Since, clock.Earlier(f.Seen, s.Node.Coverage.Until)
	f.NotBefore = s.deadline(lag, lag.Since)
	held := !lag.Was.From.IsZero() && !lag.Was.To.Before(s.deadline(lag, lag.Was.From))
	mayReload := lag.Copy == nil || lag.Copy.State != delivery.Frozen
	switch {
	case lag.Copy != nil && lag.Copy.Doubt.State != "":
		return nil
	case held && mayReload:
		f.Since, f.Unconfirmed = lag.Was.From, lag.Since.IsZero() || f.Seen.Before(f.NotBefore)
		f.NotBefore = time.Time{}
	case lag.Unconfirmed() && mayReload:
		f.Since, f.Unconfirmed = lag.Carried, lag.Since.IsZero() || f.Seen.Before(f.NotBefore)
		// The agent's absence uses up no grace, so a poller gets its turn to be seen.
		f.NotBefore = s.deadline(lag, lag.Carried).Add(lag.Away.To.Sub(lag.Away.From))
	case lag.Since.IsZero():
		return nil
	}
	if lag.Copy != nil {
		f.Path = s.Pod.ShownPath(lag.Copy.Path())
	}
	// The cause rests on the container's other processes, which go one by one when it ends.
	f.Expiry, f.CauseHold = s.expiry(lag.Key, lag.Has.Credential), s.Node.Graces.Settle
	return f
}

// worst gives one finding for all the processes that are behind with one file: the gravest, or the oldest.
func worst(lags []*delivery.Lag, describe func(*delivery.Lag) *finding.Finding) *finding.Finding {
	var found []*finding.Finding
	for _, lag := range lags {
		if f := describe(lag); f != nil {
			found = append(found, f)
		}
	}
	if len(found) == 0 {
		return nil
	}
	// One that is still within its grace must not colour the finding of one that is not.
	early := func(f *finding.Finding) bool { return f.Seen.Before(f.NotBefore) }
	if overdue := slices.DeleteFunc(slices.Clone(found), early); len(overdue) > 0 {
		found = overdue
	}
	f := slices.MinFunc(found, func(a, b *finding.Finding) int {
		first, second := ruleFor(a), ruleFor(b)
		return cmp.Or(
			second.severity.Rank()-first.severity.Rank(),
			len(second.stops)-len(first.stops),
			a.Since.Compare(b.Since),
		)
	})
	if len(found) == 2 {
		f.Message += "; one more process is behind too"
	} else if len(found) > 2 {
		f.Message += fmt.Sprintf("; %d more processes are behind too", len(found)-1)
	}
	f.Message += unconfirmedNote(f) + "."
	return f
}

func unconfirmedNote(f *finding.Finding) string {
	if f.Unconfirmed {
		return " (unconfirmed: the agent has missed events since, and a reload among them would not have been seen)"
	}
	return ""
}
