package checkpoint

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/internal/rules/quota"
	"github.com/mountsight/mountsight/pkg/api"
)

func (f *format3) load() (*Checkpoint, error) {
	if f.Coverage == nil {
		return nil, errors.New("it does not say what the agent had seen")
	}
	gaps := func(gaps []gap) []coverage.Gap { return each(gaps, gap.load) }
	seen := &coverage.Ledger{
		Node: gaps(f.Coverage.Node), Containers: eachValue(f.Coverage.Containers, gaps),
		Strangers: gaps(f.Coverage.Strangers), Until: f.Until,
	}
	k := model.Kubelet{
		Process:     f.Kubelet.Process.load(),
		LastSync:    f.Kubelet.LastSync,
		ActiveSince: f.Kubelet.ActiveSince,
	}
	c := &Checkpoint{BootID: f.BootID, Epoch: f.Epoch, Key: f.Key, Mark: fact.Mark(f.Mark), State: State{
		Saved: model.Saved{
			SavedAt:  f.SavedAt,
			Pods:     map[string]*model.Pod{},
			Coverage: seen,
			Kubelet:  k,
			Waiting:  f.Waiting,
		},
		History: f.History,
		Guesses: each(f.Guesses, guess.load),
		Projects: eachValue(f.Projects, func(projects map[string]project) map[string]*quota.Project {
			return eachValue(projects, func(p project) *quota.Project {
				return &quota.Project{ID: p.ID, Original: p.Original, SetBy: api.Process(p.SetBy), SetAt: p.SetAt}
			})
		}),
	}}
	for uid, saved := range f.Pods {
		for _, v := range saved.Volumes {
			if reflect.ValueOf(v).IsZero() || v.Place != nil && v.Content == nil {
				return nil, fmt.Errorf("pod %q has a null entry", uid)
			}
		}
		c.Pods[uid] = saved.load(uid)
		if err := saved.loadFlow(&c.Pods[uid].Flow); err != nil {
			return nil, fmt.Errorf("pod %q: %w", uid, err)
		}
	}
	return c, nil
}

func (g guess) load() *model.WrongGuess {
	return &model.WrongGuess{
		Ref: fact.Ref{Kind: fact.Secret, Namespace: g.Namespace, Name: g.Secret}, Version: g.Version, At: g.At,
		Missed: digest.SetOf(g.Missed), Unconfirmed: digest.SetOf(g.Unconfirmed),
	}
}

func (g gap) load() coverage.Gap {
	out := coverage.Gap{From: g.From, To: g.To, Cause: coverage.Cause(g.Cause)}
	for bit, stream := range streamBits {
		if g.Streams&(1<<bit) != 0 {
			out.Streams |= stream
		}
	}
	return out
}

func (p pod) load(uid string) *model.Pod {
	out := &model.Pod{
		UID: uid, Namespace: p.Namespace, Name: p.Name, StopAt: p.StopAt, InitEnv: p.InitEnv,
		RunningSince: p.RunningSince, HasRun: p.HasRun, Hook: model.Hook(p.Hook), Awaited: p.Awaits,
		Volumes: eachValue(p.Volumes, volume.load), Containers: eachValue(p.Containers, container.load),
		Ends: eachValue(p.Ends, func(e end) *model.End {
			return &model.End{At: e.At, Count: e.Count, Update: (*model.Update)(e.Update), Restarts: e.Restarts}
		}),
	}
	for name, v := range out.Volumes {
		if v.Name = name; v.Place != nil {
			v.Place.Name, v.Place.Type = name, v.Type
		}
	}
	for id, c := range out.Containers {
		c.ID = id
		for i, m := range c.Mounts {
			c.Mounts[i].Loose = out.Volumes[m.Volume] != nil && out.Volumes[m.Volume].Place != nil
		}
	}
	return out
}

func (v volume) load() *model.Volume {
	return &model.Volume{
		Type: layout.VolumeType(v.Type), ContentAt: v.ContentAt, Removed: v.Removed, SteadySince: v.SteadySince,
		Latest: v.Latest, SwappedAt: v.SwappedAt, FormerSources: v.FormerSources,
		Spoilt: eachValue(v.Spoilt, spoilt.load),
		Place:  ifSet(v.Place, place.load),
		Root:   v.Root.load(), SeenAt: v.SeenAt, KnownSince: v.KnownSince, LastSync: v.LastSync,
		Failure: ifSet(v.Failed, func(f failedWrite) model.Failure {
			return model.Failure{
				Step: fact.Step(f.Step), Errno: api.Cause(f.Errno), Inferred: f.Inferred, Generation: f.Generation,
				Inside: f.Inside, Process: f.Process.load(), Since: f.Since, At: f.At, Count: f.Count,
			}
		}),
		Backlog: ifSet(v.Backlog, func(b backlog) model.Backlog {
			return model.Backlog{
				Objects: b.Objects, ChangedAt: b.ChangedAt, WantedAt: b.WantedAt, WatchedSince: b.WatchedSince,
			}
		}),
		Content: ifSet(v.Content, content.load),
		Changes: eachValue(v.Changes, func(c change) model.Change {
			return model.Change{
				At: c.At, Generation: c.Generation, OldAt: c.OldAt, Replaced: ifSet(c.Replaced, life.load),
				WasSealed: c.WasSealed, AddedAt: c.AddedAt,
			}
		}),
		Sources: eachValue(v.Sources, func(d delivered) model.Delivered { return model.Delivered(d) }),
	}
}

func (c content) load() fact.Content {
	return fact.Content{Generation: c.Generation, Files: eachValue(c.Files, file.load), Partial: c.Partial}
}

func (f file) load() fact.File {
	return fact.File{
		Digest: f.Digest, Credential: ifSet(f.Credential, life.load), Sealed: f.Sealed,
		PrivateKey: credential.KeyTag(f.PrivateKey),
	}
}

func (i inode) load() fact.Inode { return fact.Inode{Dev: fact.Dev(i.Dev), Number: i.Number} }

func (n named) load() api.Process { return api.Process(n) }

func (c container) load() *model.Container {
	rests := map[fact.ProcessID]model.Rest{}
	for _, r := range c.Rests {
		rests[fact.ProcessID(r.processID)] = model.Rest{Intake: r.Intake, Since: r.Since, Through: r.Through}
	}
	return &model.Container{
		Name: c.Name, First: fact.ProcessID(c.First), StartedAt: c.StartedAt, Env: c.Env, EnvWitnessed: c.EnvWitnessed,
		EnvKeys: c.EnvKeys, PodVersion: c.PodVersion, FoundAt: c.FoundAt, Uses: eachValue(c.Uses, use.load),
		PodVersionLate: c.PodVersionLate, Rests: rests,
		Nested: each(c.Nested, func(n nested) fact.Nested { return fact.Nested(n) }),
		Mounts: each(c.Mounts, func(m mount) fact.Mount {
			return fact.Mount{
				Volume:   m.Volume,
				Path:     m.Path,
				SubPath:  m.SubPath,
				Detached: m.Detached,
				NestedIn: m.NestedIn,
			}
		}),
	}
}

func (u use) load() *model.Use {
	return &model.Use{
		Watchers:  eachValue(u.Watchers, watcher.load),
		WatchedBy: eachValue(u.WatchedBy, func(list []named) []api.Process { return each(list, named.load) }),
		FileStats: u.FileStats.load(), LinkStats: u.LinkStats.load(), Unprompted: u.Unprompted,
		Failures: eachValue(u.Failures, func(f failure) model.OpenFailure {
			return model.OpenFailure{At: f.At, By: f.By.load(), Gone: f.Gone}
		}),
	}
}

func (s stats) load() model.Stats {
	return model.Stats{Process: s.Process.load(), Repeats: fact.Repeats(s.Calls)}
}

func (w watcher) load() *model.Watcher {
	return &model.Watcher{
		Process: w.Process.load(), Start: w.Start, RearmErrno: api.Cause(w.RearmErrno),
		Watches: each(w.Watches, func(w liveWatch) model.Watch {
			return model.Watch{Watch: w.load(), SeenAt: w.SeenAt, EndedAt: w.EndedAt}
		}),
		Loss: ifSet(w.Loss, func(l loss) model.Loss {
			return model.Loss{Watch: l.Watch.load(), At: l.At, Unwitnessed: l.Unwitnessed}
		}),
	}
}

func (w watch) load() fact.Watch {
	return fact.Watch{
		FD:         w.FD,
		WD:         w.WD,
		Mask:       w.Mask,
		Inode:      w.Inode.load(),
		Target:     fact.Target(w.Target),
		Generation: w.Generation,
		Key:        w.Key,
	}
}
