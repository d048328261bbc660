package checkpoint

import (
	"fmt"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model/process"
)

func (p pod) loadFlow(f *process.Flow) (err error) {
	holdings := each(p.Holdings, holding.load)
	fill := func(list []int, put func(process.Slot, *process.Holding)) {
		for _, at := range list {
			if at < 0 || at >= len(holdings) {
				err = fmt.Errorf("it has no holding %d", at)
				return
			}
			saved := p.Holdings[at]
			put(process.Slot{Volume: saved.Volume, Key: saved.Key, Kind: process.Kind(saved.Kind)}, holdings[at])
		}
	}
	f.Forgetful, f.Programs, f.Copies = p.Forgetful, p.Programs, map[fact.Inode]*process.Copy{}
	f.Refusal = ifSet(p.Refusal, func(r refusal) process.Refusal {
		return process.Refusal{At: r.At, Container: r.Container, Process: r.Process.load()}
	})
	for id, saved := range p.Trees {
		t := f.Tree(id)
		t.Origin = fact.ProcessID(saved.Origin)
		t.Left = map[fact.ProcessID]*process.Holdings{t.Origin: {}}
		fill(saved.Left, t.Left[t.Origin].Put)
		t.Console, t.HeardAt = saved.Console.load(), saved.HeardAt
		for _, by := range saved.LeftBy {
			has := &process.Holdings{}
			fill(by.Has, has.Put)
			t.Left[fact.ProcessID(by.Origin)] = has
		}
		t.Pipes = each(saved.Pipes, func(saved pipe) *process.Pipe {
			loaded := &process.Pipe{Inode: saved.Inode.load(), Read: saved.Read}
			fill(saved.Has, loaded.Has.Put)
			return loaded
		})
		for _, p := range saved.Processes {
			t.Processes[p.PID] = p.load()
			fill(p.Has, t.Processes[p.PID].Restore)
		}
	}
	load := func(saved copied) *process.Copy {
		cp := &process.Copy{
			File:     saved.File.load(),
			Path:     saved.Path,
			Stamp:    saved.Stamp,
			Writer:   saved.load(),
			Appended: saved.Appended,
			Opened:   saved.Opened,
			Partial:  saved.Partial,
		}
		fill(saved.Has, cp.Has.Put)
		return cp
	}
	for _, cp := range each(p.Copies, load) {
		f.Copies[cp.File] = cp
	}
	f.Blanks = each(p.Blanks, load)
	return err
}

func (p proc) load() *process.Process {
	loaded := &process.Process{
		Run: p.run.load(), Name: p.Name, StartedAt: p.StartedAt, Parent: p.Parent, Origin: fact.ProcessID(p.Origin),
		ForkedBy: p.ForkedBy.load(), ExecAt: p.ExecAt, WritesAtExec: p.WritesAtExec, SignalledAt: p.SignalledAt,
		Served: p.Served, Descriptors: fact.Descriptors{Input: p.Input.load()}, Born: p.Born, Absences: p.Absences,
	}
	loaded.Script, loaded.Listens = p.Script, p.Listens
	copy(loaded.Outputs[:], each(p.Outputs, inode.load))
	return loaded
}

func (r run) load() process.Run {
	return process.Run{ProcessID: fact.ProcessID(r.processID), Program: r.Program}
}

func (w writer) load() process.Writer {
	return process.Writer{
		Container:     w.Container,
		ContainerName: w.ContainerName,
		Process:       w.Process.load(),
		Program:       w.Program,
		WrittenAt:     w.WrittenAt,
	}
}

func (h holding) load() *process.Holding {
	return &process.Holding{
		Version: process.Version{
			Generation: h.Generation, File: h.File.load(), KubeletMade: h.KubeletMade, OpenedAt: h.OpenedAt,
			OpenedBy: h.OpenedBy.load(), ReplacedAt: h.ReplacedAt,
		},
		Taker: h.Taker.load(), Via: process.Via(h.Via), At: h.At, Unsure: h.Unsure, Overheard: h.Overheard,
		Untold: h.Untold, Trail: each(h.Routes, route.load),
		Copied: h.Copied, Displaced: ifSet(h.Displaced, func(before holding) process.Holding { return *before.load() }),
		Habit: &process.Habit{
			LastOpen: h.LastOpen, Versions: h.Versions, Opens: fact.Repeats(h.Opens),
			Children: fact.Repeats(h.Children), Counters: each(h.Counters, counter.load),
		},
		Copy: ifSet(h.Copy, func(p passage) process.Passage {
			return process.Passage{
				Writer: p.load(), Dir: p.Dir, Name: p.Name, Dev: fact.Dev(p.Dev), Size: p.Size, Growing: p.Growing,
			}
		}),
	}
}

func (r route) load() process.Route { return process.Route(r) }

func (c counter) load() fact.Counter {
	return fact.Counter{
		Inode: c[0], Version: c[1], Start: c[2], Dev: fact.Dev(c[3]),
		InodeGeneration: uint32(c[4]), PID: uint32(c[5]), ExecID: uint32(c[6]),
	}
}
