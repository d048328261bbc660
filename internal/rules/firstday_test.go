package rules_test

import (
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/pkg/api"
)

// install plays a history without an agent, and then starts the first one.
func (s scene) install(before func()) {
	s.Unseen(nil, func() {
		before()
		s.Node.Now = s.Node.Now.Add(time.Hour)
	})
}

func TestTheNextChange(t *testing.T) {
	for name, c := range map[string]struct {
		play func(scene)
		want api.OnChange
	}{
		"never opens it": {func(scene) {}, api.OnChangeUnused},
		"read it once":   {func(s scene) { s.c.Read(s.v, "k") }, api.NeedsRestart},
		"retried at its start": {func(s scene) {
			for range 3 {
				s.c.Read(s.v, "k")
				s.Wait(time.Second)
			}
		}, api.NeedsRestart},
		"was slow to start": {func(s scene) { s.Wait(2 * time.Minute); s.c.Read(s.v, "k") }, api.NeedsRestart},
		"read a change":     {func(s scene) { s.c.Read(s.v, "k"); s.swap(second); s.c.Read(s.v, "k") }, api.Reloads},
		"read a change, and lost its watch": {func(s scene) {
			s.c.Watch(s.v, "k")
			s.c.Read(s.v, "k")
			s.swap(second)
			s.c.Read(s.v, "k")
		}, api.Broken},
		"watches, and missed a change": {func(s scene) { s.c.Watch(s.v, ""); s.c.Read(s.v, "k"); s.swap(second) }, api.Broken},
		"has an init container's copy": {func(s scene) { s.initCopies("app.conf").ReadFile("app.conf") }, api.NeedsRestart},
		"is older, and watches":        {func(s scene) { s.install(func() { s.c.Watch(s.v, "") }) }, api.Watches},
		"is older, and does nothing":   {func(s scene) { s.install(func() {}) }, api.NeedsRestart},
		"is older, and opens it":       {func(s scene) { s.install(func() {}); s.c.Read(s.v, "k") }, api.Watches},
		"is older, beside a watcher":   {func(s scene) { s.install(func() { s.pod.Start("sidecar").Watch(s.v, "") }) }, api.Watches},
	} {
		s := newScene()
		c.play(s)
		s.Wait(10 * time.Minute)
		if d := s.Snapshot().Deliveries[0]; d.Container != "app" || d.OnChange != c.want || d.OnChangeReason == "" {
			t.Errorf("%s: got %s (%s), want %s", name, d.OnChange, d.OnChangeReason, c.want)
		}
	}
}

func TestCertificatesInUse(t *testing.T) {
	const day = 24 * time.Hour
	for name, c := range map[string]struct {
		play  func(s scene, renew func())
		stale bool
		// read is the version whose end is known, if any.
		read string
	}{
		"unchanged since the start": {func(s scene, _ func()) { s.install(func() {}) }, false, "old"},
		"reloaded":                  {func(s scene, renew func()) { s.c.Read(s.v, "k"); renew(); s.c.Read(s.v, "k") }, false, "new"},
		"not reloaded":              {func(s scene, renew func()) { s.c.Read(s.v, "k"); renew() }, true, "old"},
		"older than the agent":      {func(s scene, renew func()) { s.install(func() {}); renew() }, true, "old"},
		"renewed before the agent":  {func(s scene, renew func()) { s.install(renew) }, true, ""},
		"renewed before the agent, and then another key is read": {func(s scene, renew func()) {
			s.install(renew)
			s.swap(files{"k": "new", "other": "1"})
			s.c.Read(s.v, "other")
		}, false, ""},
		"renewed before the agent, with new workers": {func(s scene, renew func()) {
			s.install(func() { renew(); s.c.Fork("worker") })
		}, false, ""},
		"renewed before the agent, and watched": {func(s scene, renew func()) {
			s.install(func() { s.c.Watch(s.v, ""); renew() })
		}, false, ""},
	} {
		s := newScene()
		issue := func(value string, days time.Duration) {
			s.v.Lives[value] = &credential.Life{
				Kind:  credential.Certificate,
				Start: s.Now(),
				End:   s.Now().Add(days * day),
			}
			s.swap(files{"k": value})
		}
		s.c.Stop()
		s.v.Lives = map[string]*credential.Life{}
		issue("old", 30)
		s.c = s.pod.Start("app")
		s.Wait(time.Minute)
		c.play(s, func() { s.Wait(time.Minute); issue("new", 90) })
		s.Wait(time.Minute)
		var want time.Time
		if c.read != "" {
			want = s.v.Lives[c.read].End
		}
		if got := s.Snapshot().Certificates; len(got) != 1 || got[0].Stale != c.stale ||
			!got[0].ReadNotAfter.Equal(want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestOnTheFirstDay(t *testing.T) {
	run(t, []row{
		{name: "a stale keystore", play: func(s scene) {
			s.swap(files{"k": "sealed 1"})
			s.c.Read(s.v, "k")
			s.swap(files{"k": "sealed 2"})
		}, want: "ReloadMissed/ReadOnce", says: "stale keystore, expiry unknown", verdict: api.Failed},
		{name: "an older watcher is deaf, beside a poller", play: func(s scene) {
			s.install(func() { s.pod.Start("sidecar").Watch(s.v, "") })
			s.swap(second)
			for range 5 {
				s.c.Read(s.v, "k")
				s.Wait(2 * time.Second)
			}
		}, want: "ReloadMissed/NotOpened info", verdict: api.Unknown},
	})
}

func TestAFailureThatTimeCannotMendComesAtOnce(t *testing.T) {
	s := newScene()
	s.c.Watch(s.v, "k")
	s.c.Read(s.v, "k")
	s.swap(second)
	s.c.Read(s.v, "k")
	s.Wait(time.Hour)
	s.swap(third)
	if s.Wait(20 * time.Second); s.Verdict("conf").State != api.Failed {
		t.Errorf("after its watch died: %+v", s.Verdict("conf"))
	}
}

func TestWhatIsAcceptedHidesNothingElse(t *testing.T) {
	s := newScene(enginetest.WithAPI)
	s.pod.Declare(func(spec *fact.PodSpec) { spec.Ignore = "ReloadMissed/ReadOnce" })
	change := func(content files) api.Hop {
		s.Object("conf", "one", false, content)
		s.swap(content)
		s.Wait(4 * time.Second)
		return s.Snapshot().Deliveries[0].Hops.Read
	}
	s.c.Read(s.v, "k")
	watcher := s.c.Fork("watcher")
	watcher.Watch(s.v, "other")
	watcher.Read(s.v, "other")
	if hop := change(second); !hop.Accepted {
		t.Errorf("it waits out the grace of an accepted finding: %+v", hop)
	}
	if hop := change(files{"k": "2", "other": "2"}); hop.Accepted || hop.State != api.Pending {
		t.Errorf("the other key is hidden: %+v", hop)
	}
}

func TestAnOlderSidecarMayWriteItsCopyAtAnyTime(t *testing.T) {
	for writes, want := range map[bool]api.State{true: api.OK, false: api.Unknown} {
		s := newScene()
		var sidecar *enginetest.Container
		s.install(func() { sidecar = s.sidecar("k.conf") })
		s.swap(second)
		sidecar.Read(s.v, "k")
		if s.Wait(time.Minute); s.Verdict("conf").State != api.Unknown {
			t.Errorf("after its read: %+v", s.Verdict("conf"))
		}
		if writes {
			sidecar.WriteFile("k.conf")
			s.c.ReadFile("k.conf")
		}
		if s.Wait(10 * time.Minute); s.Verdict("conf").State != want {
			t.Errorf("got %+v, want %s", s.Verdict("conf"), want)
		}
	}
}

func TestAnInitContainerThatOnlyChecksMissesNoChange(t *testing.T) {
	for shared, want := range map[string]api.OnChange{"other": api.OnChangeUnused, "work": api.NeedsRestart} {
		s := newScene(enginetest.WithAPI)
		s.pod.Declare(func(spec *fact.PodSpec) {
			spec.Containers[0].Mounts = []fact.MountHint{{Volume: "conf"}, {Volume: "work"}}
			spec.Containers = append(spec.Containers, fact.ContainerSpec{
				Name: "init", Init: true, Done: true, Mounts: []fact.MountHint{{Volume: "conf"}, {Volume: shared}},
			})
		})
		s.Wait(time.Minute)
		if d := s.Snapshot().Deliveries[1]; d.Container != "init" || d.OnChange != want {
			t.Errorf("sharing %s: got %+v, want %s", shared, d, want)
		}
	}
}
