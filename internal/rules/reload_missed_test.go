package rules_test

import (
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/pkg/api"
)

const (
	readOnce = "ReloadMissed/ReadOnce info"
	notified = "ReloadMissed/Notified"
)

// reads starts a lasting child that opens k.
func (s scene) reads(parent *enginetest.Process, program string) *enginetest.Process {
	child := parent.Fork(program)
	child.Read(s.v, "k")
	s.Wait(10 * time.Second)
	return child
}

func TestReadersAreProcesses(t *testing.T) {
	run(t, []row{
		{name: "a deaf application beside a checksum loop", play: func(s scene) {
			s.reads(s.c.Process, "nginx")
			loop := s.c.Fork("sh")
			loop.Cat(s.v, "k")
			s.swap(second)
			loop.Cat(s.v, "k")
		}, want: readOnce, says: "nginx (pid 1001)", verdict: api.Failed},
		{name: "its own child's open does not stand in", play: func(s scene) {
			s.c.Read(s.v, "k")
			s.swap(second)
			s.c.Cat(s.v, "k")
		}, want: readOnce, says: "app (pid 100)", verdict: api.Failed},
		{name: "one of two workers reloads", play: func(s scene) {
			good := s.reads(s.c.Process, "good")
			s.reads(s.c.Process, "deaf").Watch(s.v, "")
			s.swap(second)
			good.Read(s.v, "k")
		}, want: notified, says: "deaf (pid 1002)", verdict: api.Failed},
		{name: "a helper checks the file and reloads nothing", play: func(s scene) {
			s.reads(s.c.Process, "lighttpd")
			helper := s.c.Fork("sh")
			helper.Fork("inotifywait").Watch(s.v, "")
			s.swap(second)
			helper.Cat(s.v, "k")
		}, want: notified, says: "lighttpd (pid 1001) has not opened the new file, although inotifywait", verdict: api.Failed},
		{name: "each process is named for what it did", play: func(s scene) {
			s.c.Cat(s.v, "k")
			s.c.Fork("inotifywait").Watch(s.v, "")
			s.swap(second)
		}, want: notified, says: "for which cat (pid 1001) read it, has not opened the new file, although inotifywait"},
		{name: "a shell that runs cat", play: func(s scene) {
			s.c.Cat(s.v, "k")
			s.swap(second)
			s.c.Cat(s.v, "k")
		}, verdict: api.OK},
		{name: "a launcher reads, then execs an application that reloads", play: func(s scene) {
			s.c.Read(s.v, "k")
			s.c.Exec("server")
			s.c.Read(s.v, "k")
			s.swap(second)
			s.c.Read(s.v, "k")
		}, verdict: api.OK},
		{name: "a launcher passes the value on", play: func(s scene) {
			s.c.Read(s.v, "k")
			s.c.Exec("server")
			s.swap(second)
		}, want: readOnce, says: "server (pid 100), whose launcher app read it", verdict: api.Failed},
		{name: "a supervisor checks the file, then starts the application", play: func(s scene) {
			s.c.Cat(s.v, "k")
			server := s.reads(s.c.Process, "server")
			s.swap(second)
			server.Read(s.v, "k")
		}, verdict: api.OK},
		{name: "a script renders once, and then in a subshell behind a watcher", play: func(s scene) {
			s.c.Exec("sh")
			s.c.Cat(s.v, "k")
			s.c.Fork("inotifywait").Watch(s.v, "")
			loop := s.c.Fork("sh")
			s.swap(second)
			loop.Cat(s.v, "k")
		}, verdict: api.OK},
		{name: "a script passes the value to a child, beside a checksum loop", play: func(s scene) {
			s.c.Exec("sh")
			s.c.Cat(s.v, "k")
			s.c.Fork("server")
			loop := s.c.Fork("sh")
			s.swap(second)
			loop.Cat(s.v, "k")
		}, want: readOnce, verdict: api.Failed},
		{name: "a helper from before the exec does not speak for the application", play: func(s scene) {
			helper := s.reads(s.c.Process, "helper")
			s.c.Cat(s.v, "k")
			s.c.Exec("server")
			s.swap(second)
			helper.Read(s.v, "k")
		}, want: readOnce, verdict: api.Failed},
		{name: "a daemon's parent reads and exits", play: func(s scene) {
			parent := s.reads(s.c.Process, "daemon")
			parent.Fork("daemon")
			parent.Exit()
			s.swap(second)
		}, want: readOnce, verdict: api.Failed},
		{name: "workers are replaced", play: func(s scene) {
			old := s.reads(s.c.Process, "worker")
			s.swap(second)
			s.reads(s.c.Process, "worker")
			old.Exit()
		}, verdict: api.OK},
		{name: "one of two workers is started again", play: func(s scene) {
			s.reads(s.c.Process, "worker").Listen().Watch(s.v, "")
			s.swap(second)
			s.reads(s.c.Process, "worker").Listen()
		}, want: notified, verdict: api.Failed},
		{name: "a file server is idle", play: func(s scene) {
			s.poll(2*time.Second, time.Minute, 9*time.Second)
			s.swap(second)
		}, want: readOnce, says: "send it a request, or wait with --for=container", verdict: api.Unknown},
		{name: "a ring that cannot be seen", play: func(s scene) {
			s.c.UnseenRing = true
			s.c.Watch(s.v, "")
			s.c.Read(s.v, "k")
			s.Look()
			s.swap(second)
		}, says: "io_uring", verdict: api.Unknown},
	})
}

func TestKeysComeAndGo(t *testing.T) {
	rules := files{"a.rules": "1", "b.rules": "1", "k": "1"}
	more := files{"a.rules": "1", "b.rules": "1", "c.rules": "1", "k": "1"}
	load := func(s scene, lists bool, keys ...string) {
		if lists {
			s.c.List(s.v)
		}
		for _, key := range keys {
			s.c.Read(s.v, key)
		}
	}
	history := func(from, to files, lists bool, before []string, after ...string) func(scene) {
		return func(s scene) {
			s.swap(from)
			load(s, lists, before...)
			s.swap(to)
			load(s, lists && len(after) > 0, after...)
		}
	}
	both, all := []string{"a.rules", "b.rules"}, []string{"a.rules", "b.rules", "c.rules"}
	const added = "ReloadMissed/KeyAdded info"
	run(t, []row{
		{
			name:    "listed once",
			play:    history(rules, more, true, both),
			want:    added,
			says:    "c.rules was added",
			verdict: api.Failed,
		},
		{
			name:    "opened every key of the pattern",
			play:    history(rules, more, false, both),
			want:    added,
			verdict: api.Failed,
		},
		{name: "listed again and left it out", play: history(rules, more, true, both, both...), want: added},
		{name: "watches too", play: func(s scene) { s.c.Watch(s.v, ""); history(rules, more, true, both)(s) },
			want: "ReloadMissed/KeyAdded"},
		{name: "an empty directory", play: history(files{}, files{"a.rules": "1"}, true, nil), want: added},
		{name: "opened it", play: history(rules, more, true, both, all...), verdict: api.OK},
		{
			name:    "listed again, and it is of another kind",
			play:    history(rules, more, true, []string{"k"}, "k"),
			verdict: api.OK,
		},
		{name: "opens one key by name", play: history(rules, more, false, []string{"a.rules"}), verdict: api.OK},
		{name: "reopened its keys by name", play: history(rules, more, false, both, both...), verdict: api.OK},
		{name: "lists only to watch", play: func(s scene) { s.c.Watch(s.v, ""); history(rules, more, true, nil)(s) },
			verdict: api.Unused},
		{
			name:    "removed",
			play:    history(more, rules, true, all),
			want:    "ReloadMissed/KeyRemoved info",
			verdict: api.Failed,
		},
		{name: "removed and listed again", play: history(more, rules, true, all, both...), verdict: api.OK},
	})
}

// older makes the container older than the agent.
func (s scene) older(play func()) { s.Unseen(nil, play) }

func TestWhatWasNotSeen(t *testing.T) {
	readsK := func(s scene) func() { return func() { s.c.Read(s.v, "k") } }
	certificate := func(s scene) {
		now := s.Now()
		s.v.Lives = map[string]*credential.Life{
			"2": {Kind: credential.Certificate, Start: now.AddDate(0, 0, -95), End: now.AddDate(0, 0, 5)},
			"3": {Kind: credential.Certificate, Start: now, End: now.AddDate(0, 0, 100)},
		}
		s.older(func() { s.v.Write(second) })
		s.swap(third)
	}
	run(t, []row{
		{name: "nothing has changed since it started", play: func(s scene) { s.older(readsK(s)) }, verdict: api.OK},
		{name: "changed before the agent", play: func(s scene) { s.older(func() { s.v.Write(second) }) },
			says: "restart the pod once", verdict: api.Unknown},
		{name: "one key changes and is read", play: func(s scene) {
			s.older(func() { s.v.Write(second) })
			s.swap(third)
			s.c.Read(s.v, "k")
		}, verdict: api.OK},
		{name: "the agent is upgraded, then a key changes and is read", play: func(s scene) {
			s.c.Read(s.v, "k")
			s.Unseen(s.Save(), func() {})
			s.swap(second)
			s.c.Read(s.v, "k")
		}, verdict: api.OK},
		{name: "not opened", play: func(s scene) { s.older(readsK(s)); s.swap(second) },
			want: "ReloadMissed/NotOpened info", verdict: api.Failed},
		{
			name:    "not opened, and watched",
			play:    func(s scene) { s.older(func() { s.c.Watch(s.v, "") }); s.swap(second) },
			want:    "ReloadMissed/NotOpened",
			says:    "has an inotify watch",
			verdict: api.Failed,
		},
		{name: "not opened, and a certificate", play: certificate,
			want: "CredentialExpiring/NotReloaded, ReloadMissed/NotOpened", says: "started with a certificate"},
		{name: "a sidecar that only signals", play: func(s scene) {
			s.older(func() { s.pod.Start("sidecar").Watch(s.v, "") })
			s.swap(second)
			s.c.Read(s.v, "k")
		}, verdict: api.OK},
		{name: "another old process may have read it", play: func(s scene) {
			s.older(func() { s.c.Fork("deaf").Read(s.v, "k") })
			s.swap(second)
			s.c.Read(s.v, "k")
		}, says: "deaf (pid 1001) may have read an older k", verdict: api.Unknown},
		{name: "an old shell has not", play: func(s scene) {
			s.older(func() { s.c.Fork("sh") })
			s.swap(second)
			s.c.Read(s.v, "k")
		}, verdict: api.OK},
		{name: "a key is removed", play: func(s scene) { s.older(readsK(s)); s.swap(files{"k": "1"}) },
			says: "other was removed, and app", verdict: api.Unknown},
		{name: "a key is removed, and it reloads", play: func(s scene) {
			s.older(func() { s.pod.Start("sidecar").Watch(s.v, "") })
			s.swap(files{"k": "1"})
			s.c.Read(s.v, "k")
		}, verdict: api.OK},
		{name: "a key is removed after an upgrade", play: func(s scene) {
			s.c.Read(s.v, "k")
			s.Wait(time.Hour)
			s.Unseen(s.Save(), func() {})
			s.swap(files{"k": "1"})
		}, says: "while the agent was not running", verdict: api.Unknown},
		{name: "a watcher's helper tells the server of the new certificate", play: func(s scene) {
			sidecar := s.pod.Start("inotifywait")
			sidecar.Watch(s.v, "")
			sidecar.Fork("xargs")
			certificate(s)
			s.c.Read(s.v, "k")
		}, want: "CredentialExpiring/NotReloaded info, ReloadMissed/NotOpened info"},
		{name: "an exporter opens the new certificate", play: func(s scene) {
			exporter := s.pod.Start("exporter")
			certificate(s)
			exporter.Read(s.v, "k")
		}, want: "CredentialExpiring/NotReloaded, ReloadMissed/NotOpened", verdict: api.Failed},
		{name: "first opens that wait too long for a scan", play: func(s scene) {
			late := s.pod.Start("late")
			late.Read(s.v, "k")
			late.Stop()
			s.Wait(time.Minute)
			s.pod.Containers = append(s.pod.Containers, late)
			s.swap(second)
		}, says: "while events were lost", verdict: api.Unknown},
	})
}

func TestLostEvents(t *testing.T) {
	deaf := func(s scene) {
		s.c.Watch(s.v, "")
		s.c.Read(s.v, "k")
		s.swap(second)
	}
	overdue := func(s scene) { deaf(s); s.Wait(6 * time.Minute) }
	run(t, []row{
		{name: "another container's", play: func(s scene) {
			other := s.AddPod("other").Start("app")
			deaf(s)
			s.Send(s.loss(fact.AllStreams, other.ID))
		}, want: notified, verdict: api.Failed},
		{name: "within the grace", play: func(s scene) { deaf(s); s.Send(s.loss(fact.Opens, s.c.ID)) },
			says: "while events were lost", verdict: api.Unknown},
		{name: "a finding that held stays", play: func(s scene) { overdue(s); s.Send(s.loss(fact.Opens, "")) },
			want: notified, says: "unconfirmed", verdict: api.Failed},
		{name: "through a flood of losses", play: func(s scene) {
			overdue(s)
			for range 100 {
				s.Send(s.loss(fact.Opens, s.c.ID))
				s.Wait(time.Second)
			}
		}, want: notified, verdict: api.Failed},
		{
			name:    "through a long absence",
			play:    func(s scene) { overdue(s); s.Unseen(s.Save(), func() { s.Wait(time.Hour) }) },
			want:    notified,
			says:    "unconfirmed",
			verdict: api.Failed,
		},
		{name: "until it is seen to read", play: func(s scene) {
			overdue(s)
			s.Send(s.loss(fact.Opens, ""))
			s.c.Read(s.v, "k")
		}, verdict: api.OK},
		{name: "a later change proves it again", play: func(s scene) {
			deaf(s)
			s.Send(s.loss(fact.Opens, ""))
			s.swap(third)
		}, want: notified, verdict: api.Failed},
		{name: "a change that was read unseen and undone", play: func(s scene) {
			s.c.Read(s.v, "k")
			s.swap(second)
			s.Send(s.loss(fact.Opens, s.c.ID))
			s.swap(first)
		}, verdict: api.Unknown},
	})
}

func TestAWatcherWithinItsGraceDoesNotRaiseAnothersFinding(t *testing.T) {
	run(
		t,
		[]row{
			{
				name: "beside one that reads once",
				wait: 20 * time.Second,
				want: "ReloadMissed/ReadOnce info",
				play: func(s scene) {
					healthy := s.c.Fork("healthy")
					s.c.Read(s.v, "k")
					healthy.Watch(s.v, "")
					s.swap(second)
					healthy.Read(s.v, "k")
					s.Wait(10 * time.Minute)
					s.swap(third)
				},
			},
		},
	)
}
