package delivery

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

// Use judges what one running container has of one volume.
type Use struct {
	Judge
	Pod       *model.Pod
	Container *model.Container
	Volume    *model.Volume
	// Use is never nil.
	*model.Use

	// These are worked out when first needed.
	processes   []*model.Process
	seenEdits   *edits
	patterns    map[pattern][]string
	directories map[directoryKey]directory
}

// Use begins the judgement of one container and volume.
func (j Judge) Use(pod *model.Pod, c *model.Container, v *model.Volume) *Use {
	u := &Use{Judge: j, Pod: pod, Container: c, Volume: v, Use: c.Uses[v.Name]}
	if u.Use == nil {
		u.Use = &model.Use{}
	}
	return u
}

// byAge lists the processes that could be readers, oldest first, so that answers do not vary.
func (u *Use) byAge() []*model.Process {
	if u.processes == nil {
		u.processes = slices.SortedFunc(maps.Values(u.Container.Processes), func(a, b *model.Process) int {
			return cmp.Or(a.StartedAt.Compare(b.StartedAt), a.PID-b.PID)
		})
		u.processes = slices.DeleteFunc(u.processes, func(p *model.Process) bool { return p.Visitor })
	}
	return u.processes
}

// missed asks whether any of the container's opens between two times went unseen.
func (u *Use) missed(from, to time.Time) (coverage.Gap, bool) {
	return u.Node.Coverage.Missed(fact.Opens, u.Container.ID, from, to)
}

func (u *Use) stop(hop api.HopName, subject string) finding.Stop {
	place := finding.Place{PodUID: u.Pod.UID, Volume: u.Volume.Name}
	return finding.Stop{Hop: hop, Place: place, ContainerID: u.Container.ID, Subject: subject}
}

// Holder is a live process and the version of a file that it has.
type Holder struct {
	Process *model.Process
	Reader  *model.Reader
	Read    *model.Read
	// Current is set if that version is known to have the bytes that are on disk.
	Current bool
}

// holders lists the processes that hold a file, without those that only passed it on.
func (u *Use) holders(readers model.Readers, name string) (holders []Holder) {
	if len(readers) == 0 {
		return nil
	}
	for _, p := range u.byAge() {
		if reader := readers[p.PID]; reader != nil && reader.Reads[name] != nil {
			holders = append(holders, Holder{Process: p, Reader: reader, Read: reader.Reads[name]})
		}
	}
	launched := func(h Holder) bool {
		return !h.Read.Own() && slices.ContainsFunc(holders, func(other Holder) bool { return u.takesOver(other, h) })
	}
	if !slices.ContainsFunc(holders, launched) {
		return holders
	}
	return slices.DeleteFunc(slices.Clone(holders), launched)
}

// takesOver says whether a launcher, which never opened the file itself, has
// left it to a lasting process below it, as in "app --check && app".
func (u *Use) takesOver(app, launcher Holder) bool {
	lasting := app.Read.Habit.Again || u.Node.Now.Sub(app.Process.StartedAt) > model.ShortLived
	switch {
	case !lasting || !u.Container.Descends(app.Process, launcher.Process):
		return false
	case launcher.Process.IsWrapper():
		checked := app.Read.Own() && app.Process.Name == launcher.Read.By.Name
		return checked || u.servesOnly(launcher.Process, app.Process)
	}
	// A helper from before the launcher's read, or before it became the application, does not speak for it.
	_, unseenExec := u.missed(app.Process.StartedAt, u.Node.Now)
	startedAfter := app.Process.StartedAt.After(clock.Later(launcher.Read.At, launcher.Process.ExecAt).Add(-fact.Tick))
	return app.Read.Own() && startedAfter && !unseenExec
}

// servesOnly says whether a script runs no program that could hold what it read,
// apart from heir and those below it. That is so in "render; inotifywait | while read; do render; done".
func (u *Use) servesOnly(script, heir *model.Process) bool {
	return !slices.ContainsFunc(u.byAge(), func(p *model.Process) bool {
		beside := p != heir && u.Container.Descends(p, script) && !u.Container.Descends(p, heir)
		return beside && !p.IsWrapper() && u.Watchers[p.PID] == nil
	})
}
