package rules_test

import (
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/pkg/api"
)

func TestMountDetached(t *testing.T) {
	run(t, []row{
		{name: "emptied hides the watch and the reload", play: func(s scene) {
			s.c.Watch(s.v, "k")
			s.c.Read(s.v, "k")
			s.c.Mounts[0].Detached, s.c.Mounts[0].View = true, &fact.Content{}
			s.swap(second)
		}, want: "MountDetached/Emptied critical", says: "Restart the container"},
		{
			name: "frozen",
			play: func(s scene) { s.c.Mounts[0].Detached, s.c.Mounts[0].View = true, s.v.Content },
			want: "MountDetached/Frozen critical",
		},
		{
			name: "restarted",
			play: func(s scene) { s.c.Mounts[0].Detached = true; s.Look(); s.c.Stop(); s.pod.Start("app") },
		},
	})
}

func (s scene) subPath(key string) {
	view := &fact.Content{Generation: s.v.Content.Generation, Files: map[string]fact.File{key: s.v.Content.Files[key]}}
	s.c.Mounts[0].SubPath, s.c.Mounts[0].View = key, view
}

func TestSubPathStale(t *testing.T) {
	run(t, []row{
		{
			name: "file hides the reload",
			play: func(s scene) { s.subPath("k"); s.c.Read(s.v, "k"); s.swap(second) },
			want: "SubPathStale/Frozen",
			says: "without subPath",
		},
		{
			name: "key removed",
			play: func(s scene) { s.subPath("k"); s.swap(files{"other": "1"}) },
			want: "SubPathStale/Frozen",
		},
		{name: "directory", play: func(s scene) {
			s.swap(files{"dir/k": "1"})
			s.c.Mounts[0].SubPath, s.c.Mounts[0].View = "dir", &fact.Content{}
		}, want: "SubPathStale/Emptied critical"},
		{
			name: "another key changed",
			play: func(s scene) { s.subPath("other"); s.c.Read(s.v, "other"); s.swap(second) },
		},
		{name: "changed back", play: func(s scene) { s.subPath("k"); s.swap(second); s.swap(first) }},
	})
}

func TestEnvStale(t *testing.T) {
	using := func(env fact.EnvSource, versions ...files) func(scene) {
		return func(s scene) {
			env.Ref = enginetest.Ref("env")
			s.pod.Declare(func(spec *fact.PodSpec) { spec.Containers[0].Env = []fact.EnvSource{env} })
			for _, version := range versions {
				s.Object("env", "one", false, version)
			}
		}
	}
	run(t, []row{
		{
			name: "envFrom",
			play: using(fact.EnvSource{}, first, files{"k": "2", "new": "1", "other": "1"}),
			want: "EnvStale info",
			says: "k, new",
		},
		{name: "one key", play: using(fact.EnvSource{Key: "k"}, first, second), want: "EnvStale info"},
		{name: "another key", play: using(fact.EnvSource{Key: "other"}, first, second)},
		{name: "changed back", play: using(fact.EnvSource{}, first, second, first)},
		{
			name: "restarted",
			play: func(s scene) { using(fact.EnvSource{}, first, second)(s); s.c.Stop(); s.pod.Start("app") },
		},
	}, enginetest.WithAPI)
}

func TestEnvironmentIsCurrentOnlyIfItsVersionWasSeenFirst(t *testing.T) {
	s := newScene(enginetest.WithAPI)
	declare := func() {
		s.pod.Declare(
			func(spec *fact.PodSpec) { spec.Containers[0].Env = []fact.EnvSource{{Ref: enginetest.Ref("env")}} })
	}
	expect := func(want api.State) {
		t.Helper()
		s.Wait(10 * time.Second)
		if got := s.Verdict(""); got.State != want {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
	declare()
	s.Object("env", "one", false, first)
	expect(api.Unknown)
	s.Object("env", "one", false, second)
	expect(api.Failed)
	s.c.Stop()
	s.pod.Start("app")
	declare()
	expect(api.OK)
}

func TestALauncherMayExtendAVariable(t *testing.T) {
	// Only a value that the last change brought shows that the kubelet gave out this version.
	for level, want := range map[string]api.State{"debug": api.OK, "info": api.Unknown} {
		s := newScene(enginetest.WithAPI)
		declare := func(spec *fact.PodSpec) { spec.Containers[0].Env = []fact.EnvSource{{Ref: enginetest.Ref("env")}} }
		s.pod.Declare(declare)
		s.Object("env", "one", false, files{"JAVA_OPTS": "-Xmx1g", "LEVEL": "info"})
		s.Object("env", "two", false, files{"JAVA_OPTS": "-Xmx2g", "LEVEL": level})
		s.Wait(10 * time.Second)
		s.c.Stop()
		s.pod.Start("app").Variables = map[string]digest.Pair{
			"JAVA_OPTS": enginetest.Key.Both([]byte("-Xmx2g -Dx")), "LEVEL": enginetest.Key.Both([]byte(level)),
		}
		s.pod.Declare(declare)
		if s.Wait(time.Minute); s.Verdict("").State != want {
			t.Errorf("got %+v, want %s", s.Verdict(""), want)
		}
	}
}

func TestAnInitContainersVariableIsJudgedByItsKey(t *testing.T) {
	s := newScene(enginetest.WithAPI)
	version := func(number string, data files) api.Hop {
		o := &fact.Object{
			Ref: enginetest.Ref("env"), At: s.Now(), WrittenAt: s.Now(), UID: "one", ResourceVersion: number,
			Keys: map[string]digest.Sum{},
		}
		for key, value := range data {
			o.Keys[key] = enginetest.Key.Of([]byte(value))
		}
		s.Send(o)
		s.Send(fact.WatchState{Resource: fact.Objects, Ref: o.Ref})
		s.Wait(time.Minute)
		return s.Verdict("")
	}
	s.pod.Declare(func(spec *fact.PodSpec) {
		work := []fact.MountHint{{Volume: "work"}}
		spec.ResourceVersion, spec.Containers[0].Mounts = "100", work
		spec.Containers = append(spec.Containers, fact.ContainerSpec{
			Name: "init", Init: true, Done: true, StartedAt: s.Now().Add(time.Second), Mounts: work,
			Env: []fact.EnvSource{{Ref: enginetest.Ref("env"), Key: "k", Name: "K"}},
		})
	})
	version("50", first)
	if other, own := version("200", files{"k": "1"}), version("201", second); other.State != api.OK ||
		own.State != api.Unknown {
		t.Errorf("got %+v for another key, and %+v for its own", other, own)
	}
}
