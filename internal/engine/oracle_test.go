package engine_test

import (
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/model"
)

// The oracle knows which bytes each process has. It is told of every action, sees
// no event, and shares no code with the agent. Its rules are those of docs/findings.md.

// holding is the bytes that a process has of one file.
type holding struct {
	bytes string
	// at is the first open since the file was last replaced.
	at time.Time
	// own is set if the program that it runs now opened the file.
	own bool
	// forked is set if it did so before it forked into this process.
	forked bool
}

// actor is a process, and what it truly has of each key and of the copy.
type actor struct {
	*enginetest.Process
	parent            *actor
	has               map[string]holding
	startedAt, execAt time.Time
	visitor           bool
}

func (a *actor) open(file, bytes string, writtenAt, at time.Time) {
	if old := a.has[file]; !old.own || old.forked || old.at.Before(writtenAt) {
		a.has[file] = holding{bytes: bytes, at: at, own: true}
	}
}

func (a *actor) exec(at time.Time) {
	a.execAt = at
	for file, h := range a.has {
		h.own = false
		a.has[file] = h
	}
}

// exit leaves to the parent what the process read for it, and never over the parent's own.
func (a *actor) exit(at time.Time, leavesChildren bool) {
	for file, h := range a.has {
		if a.parent == nil || !leavesChildren && at.Sub(h.at) > model.ShortLived {
			continue
		}
		if old, has := a.parent.has[file]; !has || !old.own && old.at.Before(h.at) {
			a.parent.has[file] = holding{bytes: h.bytes, at: h.at}
		}
	}
}

func (a *actor) below(ancestor *actor) bool {
	return a.parent != nil && (a.parent == ancestor || a.parent.below(ancestor))
}

// stale says whether a process of one container has other bytes of a file than these.
func stale(actors []*actor, file, bytes string) bool {
	for _, a := range actors {
		h, has := a.has[file]
		if has && !a.visitor && h.bytes != bytes && (h.own || !launchedAReader(actors, a, file)) {
			return true
		}
	}
	return false
}

// launchedAReader says whether the program that a process runs now has since started one that opens the file itself.
func launchedAReader(actors []*actor, launcher *actor, file string) bool {
	for _, a := range actors {
		if a.has[file].own && a.below(launcher) && a.startedAt.After(launcher.execAt) &&
			a.startedAt.After(launcher.has[file].at) {
			return true
		}
	}
	return false
}
