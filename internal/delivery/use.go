package delivery

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/internal/model/process"
)

// use judges what one running container has of one volume.
type use struct {
	*judge
	Container *model.Container
	Volume    *model.Volume
	// Use is never nil.
	*model.Use
	// strict is set while the question is about the whole content, and not about the changes that were seen.
	strict bool

	// These are worked out when first needed.
	processes   []*process.Process
	seenEdits   *edits
	patterns    map[pattern][]string
	directories map[directoryKey]directory
}

var noUse model.Use

func (j *judge) use(c *model.Container, v *model.Volume) *use {
	id := useKey{c, v}
	if j.uses[id] == nil {
		j.uses[id] = &use{judge: j, Container: c, Volume: v, Use: cmp.Or(c.Uses[v.Name], &noUse)}
	}
	return j.uses[id]
}

// others are the pod's other containers, with the same volume.
func (u *use) others() (others []*use) {
	for _, c := range u.containers() {
		if c != u.Container && !u.use(c, u.Volume).writes("") {
			others = append(others, u.use(c, u.Volume))
		}
	}
	return others
}

// byAge lists the processes that could be readers, oldest first, so that answers do not vary.
func (u *use) byAge() []*process.Process {
	if t := u.Container.Tree; u.processes == nil {
		u.processes = slices.SortedFunc(maps.Values(t.Processes), func(a, b *process.Process) int {
			return cmp.Or(cmp.Compare(a.Start, b.Start), a.PID-b.PID)
		})
		u.processes = slices.DeleteFunc(
			u.processes,
			func(p *process.Process) bool { return t.IsOutsider(p) || u.isWriter(p) },
		)
	}
	return u.processes
}

// maxPairs bounds the pod's keys times a container's processes. The agent answers nothing while it judges each pair.
const maxPairs = 1 << 19

// crowded marks a container whose reads are not judged. One that forks without end can seem to have thousands of processes.
func (u *use) crowded() bool {
	if u.keys == 0 {
		for _, v := range u.Pod.Volumes {
			if u.keys += len(v.Removed); v.Content != nil {
				u.keys += len(v.Content.Files)
			}
		}
	}
	return u.keys*len(u.Container.Tree.Processes) > maxPairs
}

// application guesses the container's main program, for a finding to name: its oldest that is no wrapper.
func (u *use) application() *process.Process {
	return u.byAge()[max(0, slices.IndexFunc(u.byAge(), func(p *process.Process) bool { return !p.IsWrapper() }))]
}

// missed asks whether any of the container's events between two times went unseen.
func (u *use) missed(streams fact.Streams, from, to time.Time) (coverage.Gap, bool) {
	if u.Volume.Place != nil {
		return u.missedLoose(streams, from, to)
	}
	return u.Node.Coverage.Missed(streams, u.Container.ID, from, to)
}

func (u *use) slot(key string, kind process.Kind) process.Slot {
	return process.Slot{Volume: u.Volume.Name, Key: key, Kind: kind}
}

// holding is the version of a key that a process has. One that follows a log has the log, and no version.
func (u *use) holding(p *process.Process, key string) *process.Holding {
	h := p.Holds(u.slot(key, process.Content))
	if h != nil && h.Copy != nil && h.Copy.Growing && slices.Contains(p.Follows, h.Copy.Name) {
		return nil
	}
	return h
}

// left is what the container had of a key in a process that has ended, or nil.
func (u *use) left(key string, kind process.Kind) *process.Holding {
	if left := u.Container.Tree.Left[u.Container.Tree.Origin]; left != nil {
		if h := left.Get(u.slot(key, kind)); h != nil && !h.KubeletMade {
			return h
		}
	}
	return nil
}

// holds says whether the container has a key, or has missed one, by whatever way.
func (u *use) holds(key string) bool {
	return u.left(key, process.Content) != nil || slices.ContainsFunc(u.byAge(), func(p *process.Process) bool {
		return !p.Has.Empty() && u.standing(p, key).Holding != nil
	})
}
