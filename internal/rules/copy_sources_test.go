package rules_test

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/pkg/api"
)

// initRuns restarts the pod with these keys and an init container, and has the application open some files.
func (s scene) initRuns(keys enginetest.Files, script func(init *enginetest.Container), opens ...string) {
	s.c.Stop()
	s.Look()
	s.swap(keys)
	init := s.pod.Start("init")
	script(init)
	init.Stop()
	app := s.pod.Start("app")
	app.Mounts = nil
	for _, name := range opens {
		app.ReadFile(name)
	}
	s.Wait(time.Minute)
}

func TestWhatACopyComesFrom(t *testing.T) {
	const frozen = "CopyStale/InitContainer info"
	copyAll := func(s scene, keys enginetest.Files, opens ...string) {
		s.initRuns(keys, func(init *enginetest.Container) {
			init.List(s.v)
			for i := range len(keys) {
				init.Read(s.v, fmt.Sprint("f", i))
				init.WriteFile(fmt.Sprint("f", i))
			}
		}, opens...)
	}
	numbered := func(count int, changes enginetest.Files) enginetest.Files {
		keys := enginetest.Files{}
		for i := range count {
			keys[fmt.Sprint("f", i)] = "1"
		}
		maps.Copy(keys, changes)
		return keys
	}
	run(t, []row{
		{name: "a template and a password", play: func(s scene) {
			s.initRuns(enginetest.Files{"app.conf.tmpl": "1", "password": "1"}, func(init *enginetest.Container) {
				init.Cat(s.v, "password")
				init.Cat(s.v, "app.conf.tmpl")
				init.WriteFile("app.conf")
			}, "app.conf")
			s.swap(enginetest.Files{"app.conf.tmpl": "1", "password": "2"})
		}, want: frozen, verdict: api.Failed},
		{name: "a directory that gains a key", play: func(s scene) {
			copyAll(s, numbered(2, nil), "f0", "f1")
			s.swap(numbered(3, nil))
		}, want: frozen, says: "f2", verdict: api.Failed},
		{name: "a directory that loses a key", play: func(s scene) {
			copyAll(s, numbered(2, nil), "f0", "f1")
			s.swap(numbered(1, nil))
		}, want: frozen, says: "f1", verdict: api.Failed},
		{name: "a directory, of which the application opens one file", play: func(s scene) {
			copyAll(s, numbered(3, nil), "f2")
			s.swap(numbered(3, enginetest.Files{"f0": "2"}))
		}, verdict: api.OK},
		{name: "more files than are followed", play: func(s scene) {
			copyAll(s, numbered(600, nil), "f10")
			s.swap(numbered(600, enginetest.Files{"f10": "2"}))
		}, wait: 10 * time.Second, verdict: api.Unknown},
		{name: "a sidecar that reads the change and writes nothing", play: func(s scene) {
			sidecar := s.sidecar("app.conf")
			s.c.ReadFile("app.conf")
			s.swap(second)
			sidecar.Cat(s.v, "k")
		}, want: "CopyStale/NotRead info", verdict: api.Unknown},
		{name: "a sidecar that keeps a checksum beside its copy", play: func(s scene) {
			sidecar := s.sidecar("k.conf")
			s.render(sidecar, "k.md5")
			s.c.ReadFile("k.conf")
			s.swap(second)
			s.render(sidecar, "k.conf")
			s.render(sidecar, "k.md5")
			s.c.ReadFile("k.conf")
		}, verdict: api.OK},
		{name: "a sidecar that makes a temporary file in each round", play: func(s scene) {
			sidecar := s.sidecar("k.conf")
			s.c.ReadFile("k.conf")
			for round := range 300 {
				s.render(sidecar, fmt.Sprint("tmp.", round))
				s.Node.Now = s.Node.Now.Add(time.Second)
			}
			s.swap(second)
			s.render(sidecar, "k.conf")
			s.c.ReadFile("k.conf")
		}, wait: 10 * time.Second, verdict: api.OK},
	})
}

// Which of the keys fit is left to chance, so the answer is failed or unknown.
func TestACopyOfMoreKeysThanAreFollowedNeverPasses(t *testing.T) {
	keys := enginetest.Files{}
	for i := range 1000 {
		keys[fmt.Sprint("f", i)] = "1"
	}
	s := newScene()
	s.initRuns(keys, func(init *enginetest.Container) {
		for key := range keys {
			init.Read(s.v, key)
		}
		init.WriteFile("bundle")
	}, "bundle")
	for i := range 8 {
		changed := maps.Clone(keys)
		changed[fmt.Sprint("f", i)] = "2"
		if s.swap(changed); s.Verdict("conf").Crossed() {
			t.Errorf("key %d: got %+v", i, s.Verdict("conf"))
		}
	}
}

func TestAKeyThatComesBack(t *testing.T) {
	both := enginetest.Files{"a.rules": "1", "b.rules": "1"}
	run(t, []row{{name: "is missed by a reader that has dropped it", play: func(s scene) {
		s.swap(both)
		s.c.List(s.v)
		s.c.Read(s.v, "a.rules")
		s.c.Read(s.v, "b.rules")
		s.swap(enginetest.Files{"a.rules": "1"})
		s.c.List(s.v)
		s.c.Read(s.v, "a.rules")
		s.swap(both)
	}, want: "ReloadMissed/KeyAdded info", verdict: api.Failed}})
}
