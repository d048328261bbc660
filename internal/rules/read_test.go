package rules_test

import (
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

func (s scene) poll(pauses ...time.Duration) {
	s.c.Read(s.v, "k")
	for _, pause := range pauses {
		s.Wait(pause)
		s.c.Read(s.v, "k")
	}
}

func (s scene) reloadOnce() {
	s.c.Watch(s.v, "k")
	s.c.Read(s.v, "k")
	s.swap(second)
	s.c.Read(s.v, "k")
}

func TestWatchLost(t *testing.T) {
	run(t, []row{
		{name: "reloads once", play: scene.reloadOnce, want: "WatchLost/NotRearmed", says: "app (pid 100)"},
		{name: "re-add fails", play: func(s scene) {
			s.reloadOnce()
			s.Send(fact.WatchRefused{Caller: s.c.Caller(), Path: "/conf/k", Errno: syscall.ENOENT})
		}, want: "WatchLost/RearmFailed", says: "ENOENT"},
		{
			name: "polls too",
			play: func(s scene) { s.reloadOnce(); s.poll(time.Minute, time.Minute) },
			want: "WatchLost/NotRearmed info",
		},
		{
			name: "read a change untold",
			play: func(s scene) { s.reloadOnce(); s.swap(third); s.c.Read(s.v, "k") },
			want: "WatchLost/NotRearmed info",
		},
		{name: "while events were lost", play: func(s scene) {
			s.c.Watch(s.v, "k")
			s.Send(s.loss(fact.Watches, ""))
			s.swap(second)
		}, want: "WatchLost/NotRearmed info"},
		{name: "re-arms", play: func(s scene) { s.reloadOnce(); s.c.Watch(s.v, "k") }},
		{name: "watches the directory too", play: func(s scene) { s.c.Watch(s.v, ""); s.reloadOnce() }},
		{name: "stopped watching first", play: func(s scene) { s.c.Watch(s.v, "k"); s.c.Unwatch(); s.swap(second) }},
		{
			name: "its PID is reused",
			play: func(s scene) { s.reloadOnce(); s.Wait(time.Minute); s.c.Stop(); s.pod.Start("app") },
		},
	})
	run(t, []row{
		{
			name: "from fdinfo alone",
			play: func(s scene) { s.c.Watch(s.v, "k"); s.Look(); s.swap(second) },
			want: "WatchLost/NotRearmed",
			says: "without BPF",
		},
	}, func(config *model.Config) { config.Traced, config.SeesWrites = false, false })
}

func TestWatchLostIsInfoUntilTheReloadGrace(t *testing.T) {
	s := newScene()
	s.reloadOnce()
	for _, step := range []struct {
		wait time.Duration
		want string
	}{{8 * time.Second, ""}, {4 * time.Second, "WatchLost/NotRearmed info"}, {280 * time.Second, "WatchLost/NotRearmed info"}, {10 * time.Second, "WatchLost/NotRearmed"}} {
		if s.Wait(step.wait); s.Findings() != step.want {
			t.Fatalf("after %s more: got %q, want %q", step.wait, s.Findings(), step.want)
		}
	}
}

func TestWatchIneffective(t *testing.T) {
	onLink := func(w *fact.Watch) { w.Target, w.Generation = fact.OnKeyLink, "" }
	run(t, []row{
		{
			name: "held open",
			play: func(s scene) { s.c.Hold(s.v, "k"); s.c.Watch(s.v, "k"); s.swap(second) },
			want: "ReloadMissed/HoldsOldFile, WatchIneffective/DeletedInode",
		},
		{name: "on the link", play: func(s scene) { s.c.Watch(s.v, "k", onLink) }, want: "WatchIneffective/OnKeyLink"},
		{
			name: "writes only",
			play: func(s scene) { s.c.Watch(s.v, "", func(w *fact.Watch) { w.Mask = unix.IN_CLOSE_WRITE }) },
			want: "WatchIneffective/WrongEvents",
		},
		{
			name: "polls too",
			play: func(s scene) { s.c.Watch(s.v, "k", onLink); s.poll(time.Minute, time.Minute) },
			want: "WatchIneffective/OnKeyLink info",
		},
		{
			name: "retried at start-up",
			play: func(s scene) { s.c.Watch(s.v, "k", onLink); s.poll(time.Second, time.Second) },
			want: "WatchIneffective/OnKeyLink",
		},
		{name: "has another", play: func(s scene) { s.c.Watch(s.v, "k", onLink); s.c.Watch(s.v, "") }},
	})
}

func TestWatchFailed(t *testing.T) {
	refuse := func(s scene) { s.Send(fact.WatchRefused{Caller: s.c.Caller(), Errno: syscall.ENOSPC}) }
	run(t, []row{
		{name: "watches", play: refuse, want: "WatchFailed/WatchLimit", says: "max_user_watches"},
		{name: "instances", play: func(s scene) {
			s.Send(fact.WatchRefused{Caller: s.c.Caller(), Instance: true, Errno: syscall.EMFILE})
		}, want: "WatchFailed/InstanceLimit", says: "max_user_instances"},
		{name: "got one later", play: func(s scene) { refuse(s); s.Send(fact.WatchGranted{Caller: s.c.Caller()}) }},
		{
			name: "kubectl exec",
			play: func(s scene) { s.Send(fact.WatchRefused{Caller: s.visitor(), Errno: syscall.ENOSPC}) },
		},
	})
}

func (s scene) visitor() fact.Caller {
	return s.c.Visit("cat").Caller()
}

func (s scene) loss(streams fact.Streams, container string) fact.Lost {
	return fact.Lost{Via: fact.BPF, From: s.Now(), At: s.Now(), Count: 1, Streams: streams, Container: container}
}

func TestReloadMissed(t *testing.T) {
	readThenSwap := func(s scene) { s.c.Read(s.v, "k"); s.swap(second) }
	deniedBeforeSwap := func(by time.Duration) func(scene) {
		return func(s scene) {
			s.c.Read(s.v, "k")
			s.Send(fact.OpenFailed{Caller: s.c.Caller(), Errno: syscall.EACCES, Path: "/conf/k"})
			s.Wait(by)
			s.swap(second)
		}
	}
	run(t, []row{
		{name: "once", play: readThenSwap, want: "ReloadMissed/ReadOnce info", says: "SIGHUP"},
		{name: "deaf", play: func(s scene) { s.c.Watch(s.v, ""); readThenSwap(s) }, want: "ReloadMissed/Notified"},
		{
			name: "watches another key",
			play: func(s scene) { s.c.Watch(s.v, "other"); readThenSwap(s); s.c.Watch(s.v, "other") },
			want: "ReloadMissed/ReadOnce info",
		},
		{name: "denied", play: func(s scene) {
			readThenSwap(s)
			s.Send(fact.OpenFailed{Caller: s.c.Caller(), Errno: syscall.EACCES, Path: "/conf/k"})
		}, want: "ReloadMissed/ReadDenied", says: "fsGroup"},
		{
			name: "denied before the kubelet's rename returns",
			play: deniedBeforeSwap(0),
			want: "ReloadMissed/ReadDenied",
		},
		{
			name: "denied long before the change",
			play: deniedBeforeSwap(time.Minute),
			want: "ReloadMissed/ReadOnce info",
		},
		{
			name: "stopped",
			play: func(s scene) { s.poll(time.Minute, time.Minute, time.Minute); s.swap(second) },
			want: "ReloadMissed/StoppedPolling",
			says: "every 1m0s",
		},
		{name: "retried while starting", play: func(s scene) {
			s.poll(2*time.Second, 2*time.Second, 2*time.Second)
			s.Wait(time.Hour)
			s.swap(second)
		}, want: "ReloadMissed/ReadOnce info"},
		{name: "stopped long ago", play: func(s scene) {
			s.poll(3*time.Minute, 3*time.Minute, 3*time.Minute)
			s.Wait(time.Hour)
			s.swap(second)
		}, want: "ReloadMissed/StoppedPolling"},
		{name: "slow poller", play: func(s scene) { s.poll(5*time.Minute, 5*time.Minute); s.swap(second) }},
		{
			name: "on request",
			play: func(s scene) { s.poll(2*time.Second, time.Minute, 9*time.Second); s.swap(second) },
			want: "ReloadMissed/ReadOnce info",
		},
		{
			name: "three requests, about evenly spaced",
			play: func(s scene) { s.poll(30*time.Second, 34*time.Second); s.swap(second) },
			want: "ReloadMissed/ReadOnce info",
		},
		{name: "a timer with jitter stopped", play: func(s scene) {
			s.poll(30*time.Second, 34*time.Second, 31*time.Second, 35*time.Second, 30*time.Second)
			s.swap(second)
		}, want: "ReloadMissed/StoppedPolling"},
		{name: "exec does not count", play: func(s scene) {
			readThenSwap(s)
			s.Send(fact.Opened{Caller: s.visitor(), Volume: s.v.Root, Generation: s.v.Content.Generation, Key: "k"})
		}, want: "ReloadMissed/ReadOnce info"},
		{name: "read before the agent knew the container", play: func(s scene) {
			s.pod.Start("second").Read(s.v, "k")
			s.swap(second)
		}, want: "ReloadMissed/ReadOnce info"},
		{name: "reloaded", play: func(s scene) { readThenSwap(s); s.c.Read(s.v, "k") }},
		{name: "another key", play: func(s scene) { s.c.Read(s.v, "other"); s.swap(second) }},
		{name: "changed back", play: func(s scene) { readThenSwap(s); s.swap(first) }},
		{name: "events were lost", play: func(s scene) { readThenSwap(s); s.Send(s.loss(fact.Opens, "")) }},
	})
}

func TestKeyThatKeepsChangingIsStillMissed(t *testing.T) {
	s := newScene()
	s.c.Watch(s.v, "")
	s.c.Read(s.v, "k")
	for i := range 6 {
		s.swap(files{"k": string(rune('a' + i))})
		s.Wait(time.Minute)
	}
	if s.Findings() != "ReloadMissed/Notified" {
		t.Errorf("got %q", s.Findings())
	}
}

func TestCredentialExpiring(t *testing.T) {
	// load reads a credential of 100 days that has so many left.
	load := func(s scene, kind credential.Kind, left time.Duration) {
		const day = 24 * time.Hour
		now := s.Now()
		s.v.Lives = map[string]*credential.Life{
			"2": {Kind: kind, Start: now.Add((left - 100) * day), End: now.Add(left * day)},
			"3": {Kind: kind, Start: now, End: now.Add(100 * day)},
		}
		s.swap(second)
		s.c.Read(s.v, "k")
	}
	// spoil follows a renewal that was never read with one that has ended.
	spoil := func(s scene) {
		load(s, credential.Certificate, 8)
		s.swap(third)
		s.v.Lives["4"] = &credential.Life{Kind: credential.Certificate, End: s.Now().Add(-time.Hour)}
		s.v.Write(files{"k": "4", "other": "1"})
	}
	const keptOlder = "CredentialExpiring/NotRenewed, CredentialInvalid/Expired"
	run(t, []row{
		{name: "spoilt, and read after the scan", play: func(s scene) { spoil(s); s.Look(); s.c.Read(s.v, "k") },
			want: keptOlder, says: "ends on Sat 2 Jan 2027"},
		{name: "spoilt, and read before the scan", play: func(s scene) { spoil(s); s.c.Read(s.v, "k") },
			want: keptOlder, says: "ends on Sat 2 Jan 2027"},
		{name: "renewed on disk", play: func(s scene) { load(s, credential.Certificate, 8); s.swap(third) },
			want: "CredentialExpiring/NotReloaded, ReloadMissed/ReadOnce info", says: "ends on Sat 2 Jan 2027"},
		{
			name: "not renewed",
			play: func(s scene) { load(s, credential.Certificate, 2) },
			want: "CredentialExpiring/NotRenewed critical",
		},
		{
			name: "behind a subPath",
			play: func(s scene) { load(s, credential.Certificate, 8); s.subPath("k"); s.swap(third) },
			want: "CredentialExpiring/NotReloaded, SubPathStale/Frozen",
			says: "same old file",
		},
		{
			name: "token read at start",
			play: func(s scene) { load(s, credential.Token, 2) },
			want: "CredentialExpiring/NotRenewed info",
		},
		{
			name: "token read twice at start",
			play: func(s scene) { load(s, credential.Token, 2); s.poll(2 * time.Second); s.swap(third) },
			want: "CredentialExpiring/NotReloaded info, ReloadMissed/ReadOnce info",
		},
		{
			name: "token in use",
			play: func(s scene) { load(s, credential.Token, 8); s.poll(time.Hour) },
			want: "CredentialExpiring/NotRenewed",
		},
		{
			name: "wall clock stepped",
			play: func(s scene) { load(s, credential.Certificate, 50); s.Node.Skew = 45 * 24 * time.Hour },
			want: "CredentialExpiring/NotRenewed",
		},
		{
			name: "reloaded",
			play: func(s scene) { load(s, credential.Certificate, 2); s.swap(third); s.c.Read(s.v, "k") },
		},
		{name: "retired", play: func(s scene) { load(s, credential.Certificate, 2); s.swap(files{"next": "3"}) },
			want: "ReloadMissed/KeyRemoved info"},
		{name: "a client that has gone idle", play: func(s scene) {
			s.v = s.pod.AddVolumeOf(layout.Projected, "token", first)
			s.Look()
			load(s, credential.Token, 2)
			s.poll(time.Minute, time.Minute, time.Minute, time.Minute, time.Minute, time.Minute)
			s.swap(third)
		}, want: "CredentialExpiring/NotReloaded info, ReloadMissed/ReadOnce info"},
		{name: "young", play: func(s scene) { load(s, credential.Certificate, 11) }},
	})
}

// A static pod comes back under the same UID, and can do so while a slow scan finds its directory gone.
func TestAPodThatIsBackKeepsItsFirstReads(t *testing.T) {
	s := newScene()
	s.c.Stop()
	s.Look()
	gone := &fact.PodScan{UID: s.pod.UID, At: s.Node.Query(s.pod.UID).At, Gone: true}
	s.pod.Start("app").Read(s.v, "k")
	s.Deliver(gone)
	s.Look()
	s.swap(second)
	s.Wait(time.Hour)
	if hop := s.Verdict(s.v.Name); hop.State != api.Failed {
		t.Errorf("it has the old bytes, yet: %+v", hop)
	}
}
