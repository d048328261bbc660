package agent

import (
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/engine/checkpoint"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/source/proc"
	"github.com/mountsight/mountsight/internal/source/tracer"
)

const (
	// saveGap and a tick together stay under ten seconds. A checkpoint's size is bounded, and so is their cost.
	saveGap = 4 * time.Second
	// saveAnyway keeps the time of the last save near the start of any gap.
	saveAnyway = 4 * time.Minute
)

// saver writes checkpoints without holding up the model's goroutine.
type saver struct {
	*Agent
	store    checkpoint.Store
	bootID   string
	revision uint64
	forced   bool
	savedAt  time.Time
	// savedMark is how far the last checkpoint goes.
	savedMark fact.Mark
	// waiting is the restored checkpoint's. See model.Saved.
	waiting map[string]time.Time
	// writing has a token in it while a write is under way, which owns the fields below.
	writing chan struct{}
	failing bool
	keyLeft bool
}

// loadCheckpoint adopts a checkpoint's timeline and key. The function that it
// returns restores the rest, once the model exists.
func (a *Agent) loadCheckpoint(procfs proc.FS) func() {
	bootID := procfs.BootID()
	if a.StateDir == "" {
		return func() {}
	}
	a.saver = &saver{
		Agent:   a,
		store:   checkpoint.Store{Dir: a.StateDir, Name: a.StateName},
		bootID:  bootID,
		writing: make(chan struct{}, 1),
	}
	saved, err := a.saver.store.Load(func(pid int) (uint64, bool) {
		process, err := procfs.Stat(pid)
		return process.Start, err == nil
	})
	if err != nil {
		a.Metrics.CheckpointErrors.Inc()
		a.Log.Warn("starting without what a checkpoint held", "error", err)
	}
	if saved == nil {
		a.Metrics.SetCheckpoint(time.Time{})
		return func() {}
	}
	sameBoot := saved.BootID == bootID && bootID != ""
	a.key = saved.Key
	if sameBoot {
		a.clock, a.saver.savedMark, a.saver.waiting = a.clock.Resume(saved.Epoch), saved.Mark, saved.Waiting
	}
	a.Metrics.SetCheckpoint(saved.SavedAt)
	return func() {
		since := model.Rebooted
		if a.tracer != nil && a.tracer.Fresh() == nil {
			since = model.Unbroken
		} else if sameBoot {
			since = model.Interrupted
		}
		a.engine.Restore(saved.State, since)
		a.followRestored()
		a.Log.Info("restored the checkpoint", "pods", len(saved.Pods), "rebooted", !sameBoot)
		if a.tracer != nil && since == model.Interrupted {
			a.Log.Warn("events were missed while no agent ran", "why", a.tracer.Fresh())
		} else if since == model.Unbroken {
			a.Log.Info("took over the last agent's recording, so no event was missed")
		}
	}
}

// followRestored tells the kernel of the copies that an earlier run saw.
func (a *Agent) followRestored() {
	if a.tracer == nil {
		return
	}
	for _, pod := range a.node.Pods {
		for file, cp := range pod.Flow.Copies {
			a.tracer.FollowCopy(file, cp.Stamp)
		}
	}
}

// force makes the next offer save even if the model has not changed.
func (s *saver) force() { s.forced = true }

// pressed says whether the events that wait for a checkpoint are filling the tracer's journal.
func (s *saver) pressed() bool {
	return s.mark.Recording == s.savedMark.Recording && s.mark.Position > s.savedMark.Position+tracer.JournalBytes/4
}

func (s *saver) offer() {
	select {
	case s.writing <- struct{}{}:
	default:
		return
	}
	if s.due() {
		s.start()
	} else {
		<-s.writing
	}
}

// markOf says how far a state goes. Events that wait for a scan are not in it, so the journal must keep them.
func (s *saver) markOf(state checkpoint.State) fact.Mark {
	mark, last := s.mark, s.savedMark
	mark.Held = mark.Position
	for _, at := range state.Waiting {
		switch {
		case last.Recording != mark.Recording:
			mark.Held = s.mark.Held // the start of the recording
		case at.After(s.savedAt) && !s.savedAt.IsZero():
			mark.Held = min(mark.Held, last.Position)
		default:
			mark.Held = min(mark.Held, last.Held)
		}
	}
	return mark
}

// due needs the token.
func (s *saver) due() bool {
	// That a change is still waiting is news too, and only a save can prove it after a kill.
	waits := slices.ContainsFunc(s.engine.Findings.Suspected, func(f finding.Finding) bool { return f.Stops != "" })
	age := s.node.Now.Sub(s.savedAt)
	return age >= saveAnyway || s.pressed() ||
		age >= saveGap && (s.node.Revision != s.revision || s.forced || s.failing || waits)
}

// start needs the token, and gives it back when the write is done.
func (s *saver) start() {
	n := s.node
	saved := checkpoint.Checkpoint{BootID: s.bootID, Epoch: s.clock.Epoch(), Key: s.key, State: s.engine.State()}
	saved.Mark = s.markOf(saved.State)
	s.revision, s.forced, s.savedAt, s.savedMark = n.Revision, false, n.Now, saved.Mark
	draft := saved.Draft()
	at := n.Wall(n.Now)
	go func() {
		defer func() { <-s.writing }()
		parts, err := draft.Encode()
		if err == nil {
			err = s.store.Save(parts...)
		}
		if err == nil && s.tracer != nil {
			err = s.tracer.Saved(saved.Mark)
		}
		if err == nil && !s.keyLeft {
			err = s.store.LeaveKey(saved)
			s.keyLeft = err == nil
		}
		if err == nil {
			s.Metrics.SetCheckpoint(at)
		} else {
			s.Metrics.CheckpointErrors.Inc()
			if !s.failing {
				s.Log.Warn(
					"cannot write the checkpoint, so a restart would forget reads and lost watches: "+
						"make --state.dir writable",
					"error",
					err,
				)
			}
		}
		s.failing = err != nil
	}()
}

// finish saves one last time, unless the disk is too slow for that.
func (s *saver) finish() {
	timeout := time.After(flushTimeout)
	for _, save := range []bool{true, false} {
		select {
		case s.writing <- struct{}{}:
		case <-timeout:
			return
		}
		if save {
			s.start()
		}
	}
}
