package checkpoint

import (
	"maps"
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model/process"
)

// flowSaver stores each of a pod's holdings once, however many share it.
type flowSaver struct {
	*pod
	places map[held]int
}

type held struct {
	process.Slot
	process.Identity
}

func (out *pod) saveFlow(f *process.Flow) {
	size, _ := f.Size()
	s := flowSaver{out, make(map[held]int, size)}
	out.Holdings = make([]holding, 0, size)
	out.Forgetful, out.Programs = f.Forgetful, f.Programs
	out.Refusal = ifSet(f.Refusal, func(r process.Refusal) refusal {
		return refusal{r.At, r.Container, named(r.Process)}
	})
	out.Trees = eachValue(f.Trees, s.tree)
	out.Copies, out.Blanks = each(slices.Collect(maps.Values(f.Copies)), s.copied), each(f.Blanks, s.copied)
}

func (s flowSaver) list(has *process.Holdings) (list []int) {
	for slot, h := range has.Glance() {
		id := held{slot, h.Identity()}
		if _, saved := s.places[id]; !saved {
			s.places[id], s.Holdings = len(s.Holdings), append(s.Holdings, saveHolding(slot, h))
		}
		list = append(list, s.places[id])
	}
	return list
}

func (s flowSaver) tree(t *process.Tree) tree {
	saved := tree{Origin: processID(t.Origin), Console: saveInode(t.Console), HeardAt: t.HeardAt}
	for _, pid := range slices.Sorted(maps.Keys(t.Processes)) {
		saved.Processes = append(saved.Processes, s.process(t.Processes[pid]))
	}
	for origin, has := range t.Left {
		if origin == t.Origin {
			saved.Left = s.list(has)
		} else {
			saved.LeftBy = append(saved.LeftBy, left{processID(origin), s.list(has)})
		}
	}
	saved.Pipes = each(t.Pipes, func(p *process.Pipe) pipe { return pipe{saveInode(p.Inode), s.list(&p.Has), p.Read} })
	return saved
}

func (s flowSaver) process(p *process.Process) proc {
	outputs := p.Outputs[:]
	for len(outputs) > 0 && outputs[len(outputs)-1] == (fact.Inode{}) {
		outputs = outputs[:len(outputs)-1]
	}
	return proc{
		saveRun(p.Run), p.Name, p.StartedAt, p.Parent, processID(p.Origin), saveRun(p.ForkedBy), p.ExecAt,
		p.WritesAtExec, saveInode(p.Input), p.SignalledAt, p.Served, s.list(&p.Has), each(outputs, saveInode),
		p.Born, p.Script, p.Listens, p.Absences,
	}
}

func (s flowSaver) copied(cp *process.Copy) copied {
	return copied{
		saveWriter(cp.Writer), saveInode(cp.File), cp.Path, cp.Stamp, cp.Appended, cp.Opened, cp.Partial,
		s.list(&cp.Has),
	}
}

func saveRun(r process.Run) run { return run{processID(r.ProcessID), r.Program} }

func saveWriter(w process.Writer) writer {
	return writer{w.Container, w.ContainerName, named(w.Process), w.Program, w.WrittenAt}
}

func saveHolding(slot process.Slot, h *process.Holding) holding {
	out := holding{
		Volume: slot.Volume, Key: slot.Key, Kind: string(slot.Kind), Generation: h.Generation, File: saveFile(h.File),
		KubeletMade: h.KubeletMade, OpenedAt: h.OpenedAt, OpenedBy: named(h.OpenedBy), ReplacedAt: h.ReplacedAt,
		Taker: saveRun(h.Taker), Via: string(h.Via), At: h.At, Unsure: h.Unsure, Overheard: h.Overheard,
		Untold: h.Untold, Routes: each(h.Trail, saveRoute),
		LastOpen: h.Habit.LastOpen, Versions: h.Habit.Versions, Children: repeats(h.Habit.Children), Copied: h.Copied,
		Counters: each(h.Habit.Counters, func(c fact.Counter) counter {
			return counter{
				c.Inode, c.Version, c.Start, uint64(c.Dev), uint64(c.InodeGeneration), uint64(c.PID), uint64(c.ExecID),
			}
		}),
		Displaced: ifSet(h.Displaced, func(before process.Holding) holding { return saveHolding(slot, &before) }),
		Copy: ifSet(h.Copy, func(p process.Passage) passage {
			return passage{saveWriter(p.Writer), p.Dir, p.Name, uint32(p.Dev), p.Size, p.Growing}
		}),
	}
	if h.Habit.Opens.Opens > 1 {
		out.Opens = repeats(h.Habit.Opens)
	}
	return out
}

func saveRoute(r process.Route) route { return route(r) }
