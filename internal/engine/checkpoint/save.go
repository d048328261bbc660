package checkpoint

import (
	"maps"
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/internal/rules/quota"
	"github.com/mountsight/mountsight/pkg/api"
)

// streamBits are the streams in the order of their bits in a stored gap.
var streamBits = []fact.Streams{
	fact.KubeletCalls, fact.Opens, fact.Watches, fact.Copies, fact.Writes, fact.Processes, fact.Lookups,
	fact.LooseOpens,
}

func eachValue[K comparable, A, B any](from map[K]A, convert func(A) B) (to map[K]B) {
	if from != nil {
		to = make(map[K]B, len(from))
	}
	for key, value := range from {
		to[key] = convert(value)
	}
	return to
}

func each[A, B any](from []A, convert func(A) B) (to []B) {
	for _, value := range from {
		to = append(to, convert(value))
	}
	return to
}

func ifSet[A, B any](from *A, convert func(A) B) *B {
	if from == nil {
		return nil
	}
	return new(convert(*from))
}

func save(c Checkpoint) format3 {
	gaps := func(gaps []coverage.Gap) []gap { return each(gaps, saveGap) }
	return format3{
		header: header{
			Version,
			c.BootID,
			c.Epoch,
			c.Key,
			c.SavedAt,
		},
		Pods:    eachValue(c.Pods, savePod),
		History: c.History, Mark: mark(c.Mark), Until: c.Coverage.Until, Waiting: c.Waiting,
		Kubelet: kubelet{named(c.Kubelet.Process), c.Kubelet.LastSync, c.Kubelet.ActiveSince},
		Guesses: each(c.Guesses, func(g *model.WrongGuess) guess {
			return guess{g.Ref.Namespace, g.Ref.Name, g.Version, g.At, g.Missed.List(), g.Unconfirmed.List()}
		}),
		Coverage: &ledger{gaps(c.Coverage.Node), eachValue(c.Coverage.Containers, gaps), gaps(c.Coverage.Strangers)},
		Projects: eachValue(c.Projects, func(projects map[string]*quota.Project) map[string]project {
			return eachValue(
				projects,
				func(p *quota.Project) project { return project{p.ID, p.Original, named(p.SetBy), p.SetAt} },
			)
		}),
	}
}

func saveGap(g coverage.Gap) gap {
	out := gap{From: g.From, To: g.To, Cause: string(g.Cause)}
	for bit, stream := range streamBits {
		if g.Streams&stream != 0 {
			out.Streams |= 1 << bit
		}
	}
	return out
}

// savePod shares with the model only what never changes.
func savePod(p *model.Pod) pod {
	out := pod{Containers: eachValue(p.Containers, saveContainer), podBase: podBase{
		Namespace: p.Namespace,
		Name:      p.Name,
		Volumes:   eachValue(p.Volumes, saveVolume),
		StopAt:    p.StopAt,
		InitEnv:   eachValue(p.InitEnv, maps.Clone),
		Ends: eachValue(
			p.Ends,
			func(e *model.End) end { return end{e.At, e.Count, ifSet(e.Update, saveUpdate), e.Restarts} },
		),
	}}
	out.RunningSince, out.HasRun, out.Hook = p.RunningSince, p.HasRun, hook(p.Hook)
	out.saveFlow(&p.Flow)
	out.Awaits = p.Awaits()
	return out
}

func saveUpdate(u model.Update) update { return update(u) }

func saveVolume(v *model.Volume) volume {
	return volume{
		Type:          string(v.Type),
		ContentAt:     v.ContentAt,
		Removed:       maps.Clone(v.Removed),
		SteadySince:   v.SteadySince,
		Latest:        v.Latest,
		SwappedAt:     v.SwappedAt,
		FormerSources: maps.Clone(v.FormerSources),
		Spoilt:        eachValue(v.Spoilt, saveSpoilt),
		Place:         ifSet(v.Place, savePlace),
		Root:          saveInode(v.Root), SeenAt: v.SeenAt, KnownSince: v.KnownSince, LastSync: v.LastSync,
		Failed: ifSet(v.Failure, func(f model.Failure) failedWrite {
			return failedWrite{
				string(f.Step), string(f.Errno), f.Inferred, f.Generation, f.Inside, named(f.Process), f.Since, f.At,
				f.Count,
			}
		}),
		Backlog: ifSet(v.SavedBacklog(), func(b model.Backlog) backlog {
			return backlog{slices.Clone(b.Objects), b.ChangedAt, b.WantedAt, b.WatchedSince}
		}),
		Content: ifSet(v.Content, saveContent),
		Changes: eachValue(v.Changes, func(c model.Change) change {
			return change{c.At, c.Generation, c.OldAt, ifSet(c.Replaced, saveLife), c.WasSealed, c.AddedAt}
		}),
		Sources: eachValue(v.Sources, func(d model.Delivered) delivered { return delivered(d) }),
	}
}

func saveFile(f fact.File) file {
	return file{f.Digest, ifSet(f.Credential, saveLife), f.Sealed, uint32(f.PrivateKey)}
}

func saveContent(c fact.Content) content {
	return content{c.Generation, eachValue(c.Files, saveFile), c.Partial}
}

func saveInode(i fact.Inode) inode { return inode{uint32(i.Dev), i.Number} }

func saveContainer(c *model.Container) container {
	out := container{Uses: eachValue(c.Uses, saveUse), PodVersionLate: c.PodVersionLate, containerBase: containerBase{
		Name:         c.Name,
		First:        processID(c.First),
		StartedAt:    c.StartedAt,
		Env:          eachValue(c.Env, maps.Clone),
		EnvWitnessed: maps.Clone(c.EnvWitnessed),
		EnvKeys:      eachValue(c.EnvKeys, slices.Clone),
		PodVersion:   c.PodVersion,
		FoundAt:      c.FoundAt,
		Mounts: each(
			c.Mounts,
			func(m fact.Mount) mount { return mount{m.Volume, m.Path, m.SubPath, m.Detached, m.NestedIn} },
		),
		Nested: each(c.Nested, func(n fact.Nested) nested { return nested(n) }),
	}}
	for id, r := range c.Rests {
		out.Rests = append(out.Rests, rest{processID(id), r.Intake, r.Since, r.Through})
	}
	return out
}

func saveUse(u *model.Use) use {
	names := func(list []api.Process) []named { return each(list, func(p api.Process) named { return named(p) }) }
	return use{
		useBase:   useBase{eachValue(u.Watchers, saveWatcher), eachValue(u.WatchedBy, names)},
		FileStats: stats{named(u.FileStats.Process), repeats(u.FileStats.Repeats)},
		LinkStats: stats{named(u.LinkStats.Process), repeats(u.LinkStats.Repeats)},
		Failures: eachValue(
			u.Failures,
			func(f model.OpenFailure) failure { return failure{f.At, named(f.By), f.Gone} },
		),
		Unprompted: u.Unprompted,
	}
}

func saveWatcher(w *model.Watcher) watcher {
	return watcher{
		Process:    named(w.Process),
		Start:      w.Start,
		RearmErrno: string(w.RearmErrno),
		Watches: each(
			w.Watches,
			func(w model.Watch) liveWatch { return liveWatch{saveWatch(w.Watch), w.SeenAt, w.EndedAt} },
		),
		Loss: ifSet(w.Loss, func(l model.Loss) loss { return loss{saveWatch(l.Watch), l.At, l.Unwitnessed} }),
	}
}

func saveWatch(w fact.Watch) watch {
	return watch{w.FD, w.WD, w.Mask, saveInode(w.Inode), string(w.Target), w.Generation, w.Key}
}
