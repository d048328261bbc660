package engine_test

import (
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/report"
	"github.com/mountsight/mountsight/pkg/api"
)

type sources = []fact.EnvSource

func environment(values files) map[string]digest.Pair {
	all := map[string]digest.Pair{}
	for name, value := range values {
		all[name] = enginetest.Key.Both([]byte(value))
	}
	return all
}

func TestVariablesFollowTheKubelet(t *testing.T) {
	app, later := enginetest.Ref("app"), enginetest.Ref("later")
	whole, optional := fact.EnvSource{Ref: app}, fact.EnvSource{Ref: app, Key: "a", Name: "A", Optional: true}
	one, two := files{"a": "1", "b": "1"}, files{"a": "2", "b": "1"}
	for name, c := range map[string]struct {
		env           sources
		before, after files
		want          api.State
	}{
		"extended in place":     {sources{whole, {Name: "a", Uses: []string{"a"}}}, one, two, api.Failed},
		"replaced by a literal": {sources{whole, {Name: "a"}}, one, two, api.OK},
		"used, then replaced":   {sources{whole, {Name: "c", Uses: []string{"a"}}, {Name: "a"}}, one, two, api.Failed},
		"replaced, then used":   {sources{whole, {Name: "a"}, {Name: "c", Uses: []string{"a"}}}, one, two, api.OK},
		"an overridden default": {sources{whole, {Ref: later}}, one, two, api.OK},
		"a default that counts": {sources{whole, {Ref: later}}, one, files{"a": "1", "b": "2"}, api.Failed},
		"under another prefix":  {sources{whole, {Ref: later, Name: "x"}}, one, two, api.Failed},
		"an absent optional key": {
			sources{whole, {Ref: later, Key: "no", Name: "a", Optional: true}}, one, two, api.Failed,
		},
		"an optional key comes": {sources{optional}, files{"b": "1"}, one, api.Failed},
		"an optional key goes":  {sources{optional}, one, files{"b": "1"}, api.Failed},
		"it stays away":         {sources{optional}, files{"b": "1"}, files{"b": "2"}, api.OK},
		"binaryData":            {sources{whole}, files{"binary": "1"}, files{"binary": "2"}, api.OK},
	} {
		w := enginetest.New(enginetest.WithAPI)
		pod := w.AddPod("web")
		publish := func(version string, data files) {
			o := &fact.Object{Ref: app, At: w.Now(), Live: true, UID: "uid", ResourceVersion: version}
			o.Keys, o.Binary = map[string]digest.Sum{}, map[string]bool{"binary": true}
			for key, pair := range environment(data) {
				o.Keys[key] = pair.Value
			}
			w.Send(o)
			w.Send(fact.WatchState{Resource: fact.Objects, Ref: app})
			w.Wait(time.Minute)
		}
		pod.Declare(func(spec *fact.PodSpec) { spec.Containers = []fact.ContainerSpec{{Name: "app", Env: c.env}} })
		w.Object("later", "uid", false, files{"a": "9"})
		publish("1", c.before)
		pod.Start("app")
		pod.Declare(func(spec *fact.PodSpec) { spec.Containers[0].Env = c.env })
		w.Wait(time.Minute)
		publish("2", c.after)
		d := w.Engine.Snapshot(report.Request{Deliveries: true, Object: app.String()}).Deliveries[0]
		if d.Hops.Container.State != c.want {
			t.Errorf("%s: got %+v, want %s", name, d.Hops.Container, c.want)
		}
	}
}

func TestVariablesOfASecretThatWasWrittenSince(t *testing.T) {
	whole := sources{{Ref: secretRef}}
	extended := sources{whole[0], {Name: "a", Uses: []string{"a"}, Cut: fact.Cut{After: 1}}}
	odd, one := files{"a": "1", "db-password": "1"}, files{"a": "1"}
	for name, c := range map[string]struct {
		env       sources
		has, data files
		// earlier is a version that was asked about before.
		earlier files
		want    api.State
	}{
		"extended, and changed":      {extended, files{"a": "1x", "a=": "1"}, files{"a": "2"}, nil, api.Failed},
		"extended, and relabelled":   {extended, files{"a": "1x", "a=": "1"}, one, nil, api.OK},
		"dash has dropped a name":    {whole, files{"a": "1", "PWD": "/"}, odd, nil, api.OK},
		"bash would have kept it":    {whole, files{"a": "1", "PWD": "/", "SHLVL": "0"}, odd, nil, api.Failed},
		"no shell could drop it":     {whole, one, odd, nil, api.Failed},
		"a key was removed":          {whole, files{"a": "1", "b": "1"}, one, files{"a": "1", "b": "1"}, api.Failed},
		"the image has a variable":   {whole, files{"a": "1", "b": "1"}, one, one, api.OK},
		"it could be either":         {whole, files{"a": "1", "b": "1"}, one, nil, api.Unknown},
		"nothing is left over":       {whole, files{"a": "1", "PATH": "/bin"}, one, nil, api.OK},
		"nginx, and a key may be":    {whole, nil, one, nil, api.Unknown},
		"nginx, and its keys known":  {whole, nil, one, one, api.OK},
		"nginx, and one of them not": {whole, nil, one, odd, api.Unknown},
	} {
		s := newSecretPod(nil, func(spec *fact.PodSpec) { spec.Containers[0].Env = c.env })
		s.c.Variables = environment(c.has)
		s.Look()
		before := s.c.StartedAt.Add(-time.Minute)
		if c.earlier != nil {
			s.offer(c.earlier, "50", before)
		}
		hop := s.offer(c.data, "200", s.Now(), func(d *api.Digests) {
			if c.has == nil {
				d.DataWrittenAt = before // another manager wrote the label
			}
		}).Hops.Container
		if hop.State != c.want {
			t.Errorf("%s: got %+v, want %s", name, hop, c.want)
		}
	}
}

func TestAPodWrittenLaterDatesNoRemoval(t *testing.T) {
	for since, want := range map[time.Duration]api.State{time.Second: api.OK, time.Hour: api.Unknown} {
		s := newSecretPod(nil, func(spec *fact.PodSpec) {
			spec.Containers[0].Env = sources{{Ref: secretRef}}
			spec.WrittenAt = time.Date(2026, 12, 25, 0, 1, 0, 0, time.UTC).Add(since)
		})
		s.c.Variables = environment(files{"a": "1", "b": "1"})
		s.Look()
		if hop := s.offer(files{"a": "1"}, "50", s.c.StartedAt.Add(-time.Minute)).Hops.Container; hop.State != want {
			t.Errorf("after %v: got %+v, want %s", since, hop, want)
		}
	}
}

func TestVariablesFromAFile(t *testing.T) {
	for changed, want := range map[string]api.State{"k": api.Failed, "other": api.OK} {
		w := enginetest.New(enginetest.WithAPI)
		pod := w.AddPod("web")
		data := files{"k": "1", "other": "1"}
		v := pod.AddVolume("config", data)
		init := pod.Start("init")
		w.Wait(time.Second)
		init.Read(v, "k")
		init.WriteFile("app.env")
		w.Wait(time.Second)
		init.Stop()
		app := pod.Start("app")
		app.Mounts, app.Storage = nil, nil
		pod.Declare(func(spec *fact.PodSpec) {
			spec.Containers[0].Env = sources{{Name: "K", Volume: "shared", Path: "app.env"}}
			spec.Containers = append(spec.Containers, fact.ContainerSpec{
				Name: "init", ID: init.ID, Init: true, Done: true,
				Mounts: []fact.MountHint{{Volume: "config"}, {Volume: "shared"}},
			})
		})
		w.Object("config", "uid", false, data)
		w.Wait(time.Minute)
		data = files{"k": "1", "other": "1"}
		data[changed] = "2"
		w.Object("config", "uid", false, data)
		v.Write(data)
		if w.Wait(time.Minute); w.Verdict("config").State != want {
			t.Errorf("with %s changed: got %+v, want %s", changed, w.Verdict("config"), want)
		}
	}
}

func TestDefaultsUnderASecretThatIsNotKnown(t *testing.T) {
	for has, want := range map[string]api.State{"old": api.Failed, "the Secret's": api.OK, "": api.Unknown} {
		w := enginetest.New(enginetest.WithAPI)
		pod, env := w.AddPod("web"), sources{{Ref: enginetest.Ref("defaults")}, {Ref: secretRef}}
		pod.Declare(func(spec *fact.PodSpec) { spec.Containers = []fact.ContainerSpec{{Name: "app", Env: env}} })
		w.Object("defaults", "uid", false, files{"a": "old"})
		w.Wait(time.Minute)
		if c := pod.Start("app"); has != "" {
			c.Variables = environment(files{"a": has})
		}
		pod.Declare(func(spec *fact.PodSpec) { spec.Containers[0].Env = env })
		w.Wait(time.Minute)
		w.Object("defaults", "uid", false, files{"a": "new"})
		w.Wait(time.Minute)
		d := w.Engine.Snapshot(report.Request{Deliveries: true, Object: "configmap/defaults"}).Deliveries[0]
		if d.Hops.Container.State != want {
			t.Errorf("with %q: got %+v, want %s", has, d.Hops.Container, want)
		}
	}
}

func TestTheKubeletGivesOutAnOldCopy(t *testing.T) {
	for has, want := range map[string]api.State{"old": api.Failed, "new": api.OK} {
		w := enginetest.New(enginetest.WithAPI)
		pod, env := w.AddPod("web"), sources{{Ref: enginetest.Ref("app")}}
		pod.Declare(func(spec *fact.PodSpec) { spec.Containers = []fact.ContainerSpec{{Name: "app", Env: env}} })
		w.Object("app", "one", true, files{"a": "old"})
		w.Object("app", "two", true, files{"a": "new"})
		w.Wait(time.Minute)
		pod.Start("app").Variables = environment(files{"a": has})
		pod.Declare(func(spec *fact.PodSpec) { spec.Containers[0].Env = env })
		if w.Wait(time.Minute); w.Verdict("").State != want {
			t.Errorf("with %q: got %+v, want %s", has, w.Verdict(""), want)
		}
	}
}
