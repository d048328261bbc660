package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

// missedPeriods is how many turns a poller must miss.
const missedPeriods = 3

// scope is one container's use of one volume, as package delivery has judged it.
type scope struct {
	*delivery.Use
	// lags has, for each key and each copy, the processes that are behind.
	lags   [][]delivery.Lag
	copies map[string][]delivery.Copy
}

func newScope(u *delivery.Use) scope {
	s := scope{Use: u, copies: delivery.Copies(u.Pod, u.Volume)}
	note := func(reading delivery.Reading) {
		if len(reading.Lags) > 0 {
			s.lags = append(s.lags, reading.Lags)
		}
	}
	for _, key := range u.ChangedKeys() {
		if u.Reaches(key) && !u.CutOff(key) {
			note(u.Read(key))
		}
		for _, cp := range s.copies[key] {
			note(u.ReadCopy(cp))
		}
	}
	return s
}

func (s scope) finding(reason api.Reason, cause api.Cause, key string, process api.Process) *finding.Finding {
	f := inContainer(reason, cause, s.Pod, s.Container)
	f.Volume, f.Key, f.Process, f.Object = s.Volume.Name, key, &process, s.Volume.ObjectOf(key)
	return f
}

// deadline is when a process that fell behind at since has had its fair chance to read the change.
func (s scope) deadline(lag *delivery.Lag, since time.Time) time.Time {
	deadline := since.Add(s.Node.Graces.Reload)
	if s.cannotHear(lag) {
		return since.Add(s.Node.Graces.Rearm)
	}
	if lag.Read == nil {
		return deadline
	}
	return clock.Later(deadline, lag.Read.Habit.LastOpen.Add(missedPeriods*lag.Read.Habit.Period))
}

// cannotHear says whether the watch that would have told a process of the change was already reported dead.
func (s scope) cannotHear(lag *delivery.Lag) bool {
	if lag.Watcher == nil || s.Watchers[lag.Watcher.PID] == nil || lag.Cause != api.Notified {
		return false
	}
	lost := lostWatch(s, s.Watchers[lag.Watcher.PID])
	return lost != nil && lost.Circumstance == "" && lost.Since.Add(s.Node.Graces.Reload).Before(lag.Since)
}

// fromLag begins a finding that rests on the absence of an open. If events have
// been missed since, only one that already held stays; for any other it is nil.
func (s scope) fromLag(reason api.Reason, lag *delivery.Lag) *finding.Finding {
	f := s.finding(reason, lag.Cause, lag.Key, lag.Process.Process)
	f.Subject, f.Since, f.Seen = lag.Subject(), lag.Since, clock.Earlier(f.Seen, s.Node.Coverage.Until)
	f.NotBefore = s.deadline(lag, lag.Since)
	held := lag.Was != nil && !lag.Was.To.Before(s.deadline(lag, lag.Was.From))
	switch {
	case held:
		f.Since, f.Unconfirmed = lag.Was.From, lag.Since.IsZero() || f.Seen.Before(f.NotBefore)
		f.NotBefore = time.Time{}
	case lag.Since.IsZero():
		return nil
	}
	f.Expiry = s.expiry(lag.Key, lag.Has.Credential)
	return f
}

// worst gives one finding for all the processes that are behind with one file: the gravest, or the oldest.
func worst(lags []delivery.Lag, describe func(*delivery.Lag) *finding.Finding) *finding.Finding {
	var found []*finding.Finding
	for i := range lags {
		if f := describe(&lags[i]); f != nil {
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
		return cmp.Or(ruleFor(b).severity.Rank()-ruleFor(a).severity.Rank(), a.Since.Compare(b.Since))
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
