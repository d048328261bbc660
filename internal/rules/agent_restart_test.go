package rules_test

import (
	"strings"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/pkg/api"
)

// away stops the agent for a while.
func (s scene) away(d time.Duration) { s.Unseen(s.Save(), func() { s.Wait(d) }) }

func TestWhatWasBehindStaysBehind(t *testing.T) {
	deaf := func(s scene) {
		s.c.Watch(s.v, "")
		s.c.Read(s.v, "k")
		s.swap(second)
	}
	restarted := func(s scene) { deaf(s); s.Wait(time.Minute); s.away(3 * time.Second) }
	run(t, []row{
		{name: "within its grace", play: restarted, wait: time.Minute, verdict: api.Pending, says: "unconfirmed"},
		{name: "past it", play: restarted, want: notified, verdict: api.Failed, says: "unconfirmed"},
		{name: "through another restart", want: notified, verdict: api.Failed, wait: time.Second,
			play: func(s scene) { restarted(s); s.Wait(5 * time.Minute); s.away(time.Hour); s.Wait(6 * time.Second) }},
		{name: "through a later loss", want: notified, verdict: api.Failed,
			play: func(s scene) { restarted(s); s.Send(s.loss(fact.Opens, "")) }},
		{name: "the agent's absence uses up no grace", wait: time.Minute, verdict: api.Pending,
			play: func(s scene) { deaf(s); s.Wait(time.Minute); s.away(time.Hour) }},
		{name: "until it opens the key", verdict: api.OK, play: func(s scene) { restarted(s); s.c.Read(s.v, "k") }},
		{name: "a watcher that had only just been woken", verdict: api.Unknown,
			play: func(s scene) { deaf(s); s.away(time.Second) }},
		{name: "a reload that was still in the ring", verdict: api.Unknown, play: func(s scene) {
			deaf(s)
			s.Node.Now = s.Node.Now.Add(2 * time.Second)
			s.away(time.Second)
		}},
		{name: "a finding with a short grace", wait: 8 * time.Second, verdict: api.Failed,
			want: notified + ", WatchLost/NotRearmed", play: func(s scene) {
				s.c.Watch(s.v, "k")
				s.swap(second)
				s.c.Read(s.v, "k")
				s.Wait(6 * time.Minute)
				s.swap(third)
				s.Wait(30 * time.Second)
				s.away(time.Second)
			}},
	})
}

func TestAStaleCertificateKeepsItsAge(t *testing.T) {
	s := newScene()
	life := func(days int) *credential.Life {
		end := s.Now().AddDate(0, 0, days)
		return &credential.Life{Kind: credential.Certificate, Start: end.AddDate(0, 0, -100), End: end}
	}
	s.v.Lives = map[string]*credential.Life{"2": life(5), "3": life(90)}
	s.swap(second)
	s.c.Read(s.v, "k")
	s.swap(third)
	s.Wait(time.Minute)
	since, findings := s.Verdict("conf").Since, s.Findings()
	s.away(3 * time.Second)
	if got := s.Snapshot().Certificates; len(got) != 1 || !got[0].Stale {
		t.Errorf("got %+v", got)
	}
	if got := s.Findings(); got != findings || !strings.Contains(got, "NotReloaded") {
		t.Errorf("got findings %q, and before %q", got, findings)
	}
	s.swap(first)
	if got := s.Verdict("conf"); !got.Since.Equal(since) {
		t.Errorf("got %+v, want it behind since %s", got, since)
	}
}

func TestAChangeAfterARestart(t *testing.T) {
	// Beside a healthy reader runs a server that has never read the key.
	story := func(added bool, gaps ...func(scene, *enginetest.Process)) func(scene) {
		return func(s scene) {
			s.c.Read(s.v, "k")
			other := s.pod.Start("other").Listen()
			s.pod.Containers[1].Storage = nil
			for _, meanwhile := range gaps {
				s.Wait(10 * time.Second)
				s.Unseen(s.Save(), func() { meanwhile(s, other) })
				other.Fork("true").Exit()
			}
			if added {
				s.swap(files{"k": "1", "other": "1", "new": "1"})
				s.c.Read(s.v, "new")
			} else {
				s.swap(second)
				s.c.Read(s.v, "k")
			}
		}
	}
	rests := func(scene, *enginetest.Process) {}
	reads := func(s scene, p *enginetest.Process) { p.Read(s.v, "k") }
	looks := func(s scene, p *enginetest.Process) { p.Miss(s.v, "new") }
	sharing := func(then func(other *enginetest.Process)) func(scene) {
		return func(s scene) {
			s.c.Read(s.v, "k")
			other := s.pod.Start("other")
			s.Wait(10 * time.Second)
			s.Unseen(s.Save(), func() { s.c.WriteFile("copy") })
			s.Send = func(fact.Fact) {} // the kernel follows only the files that it saw written
			then(other.Process)
			s.Send = s.Deliver
			s.swap(second)
			s.c.Read(s.v, "k")
		}
	}
	run(t, []row{
		{name: "it shares a volume, and still rests", play: sharing(func(*enginetest.Process) {}), verdict: api.OK},
		{name: "it may have woken to read a copy", verdict: api.Unknown,
			play: sharing(func(p *enginetest.Process) { p.ReadFile("copy") })},
		{name: "it rested", play: story(false, rests), verdict: api.OK},
		{name: "twice", play: story(false, rests, rests), verdict: api.OK},
		{name: "it read something", play: story(false, reads), verdict: api.Unknown},
		{name: "in the first gap of two", play: story(false, reads, rests), verdict: api.Unknown},
		{name: "in the second", play: story(false, rests, reads), verdict: api.Unknown},
		{name: "a look for a key is not counted", play: story(true, looks), verdict: api.Unknown},
	})
}

func TestAStaleDiskKeepsItsAge(t *testing.T) {
	edit := func(s scene) { s.Object("conf", "one", false, second) }
	remove := func(s scene) { s.Object("conf", "", false, nil) }
	for name, story := range map[string]struct {
		change func(scene)
		waited time.Duration
		want   string
	}{
		"within its grace": {edit, time.Minute, ""},
		"past it":          {edit, 4 * time.Minute, "VolumeStale/Unknown"},
		"deleted":          {remove, 4 * time.Minute, "SourceMissing/Frozen"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(enginetest.WithAPI)
			story.change(s)
			s.Wait(story.waited)
			before := s.Verdict("conf")
			for range 2 {
				s.away(5 * time.Minute)
				s.Wait(10 * time.Second)
				got := s.Verdict("conf")
				if s.Findings() != story.want || got.Since.Sub(before.Since).Abs() > time.Second {
					t.Errorf("got %q and %+v, and before %+v", s.Findings(), got, before)
				}
			}
			s.Unseen(s.Save(), func() { s.Object("conf", "one", false, third) })
			if s.Wait(10 * time.Second); s.Findings() != "" {
				t.Errorf("another edit has no grace: %s", s.Findings())
			}
		})
	}
}

// Under kind a node restarts with the same boot ID, and its volumes in memory are written anew.
func TestANodesRestartIsNoUpdate(t *testing.T) {
	run(t, []row{{name: "same boot ID", wait: time.Minute, play: func(s scene) {
		s.Unseen(s.Save(), func() {
			s.c.Stop()
			s.Wait(time.Minute)
			s.v.Write(first)
			s.pod.Start("app")
		})
	}}})
}
