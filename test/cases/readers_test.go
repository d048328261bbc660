//go:build linux

package cases

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/sim"
)

// appCommand is the test application as a line of a script.
func appCommand(mode string) string { return strings.Join(sim.App(mode, "/config/k"), " ") }

// onHangup is a script that runs a command at its start and on each SIGHUP, and prints "done N" after the Nth time.
func onHangup(command string) []string {
	return sim.Shell(fmt.Sprintf(`n=0; run() { %s; n=$((n+1)); echo "done $n"; }
trap run HUP; run; while :; do sleep 1000 & wait $!; done`, command))
}

func TestReadersAreProcesses(t *testing.T) {
	t.Parallel()
	n := startNode(t)

	n.each(t, "a checksum loop runs beside a deaf application", func(s *scene) {
		v := s.volume(sim.ConfigMap, k("one"))
		loop := "(while :; do md5sum /config/k; sleep 1; done) & exec "
		c := s.start("app", v, sim.Shell(loop+appCommand("watch-dir-key"))...)
		c.WaitRead(s, "one")
		s.delivered("app", api.OK)
		s.swap(v, k("two"))
		c.WaitLine(s, "b8a9f715dbb64fd5c56e7783c6820a61") // of "two"
		blames(s, s.opens(api.ReloadMissed, api.Notified, api.Warning), c)
		s.delivered("app", api.Failed)
		c.Reload(s)
		s.delivered("app", api.OK)
	})
	n.each(t, "one of two workers reloads", func(s *scene) {
		v := s.volume(sim.ConfigMap, k("one"))
		script := appCommand("watch-dir") + " | sed -u s/^/other-/ & exec " + appCommand("read-once")
		c := s.start("app", v, sim.Shell(script)...)
		s.agent.WaitDelivery(s, s.pod.Name, "config", "app", func(d api.Delivery) error {
			if len(d.Readers) != 2 {
				return fmt.Errorf("want 2 readers, have %d", len(d.Readers))
			}
			return nil
		})
		s.swap(v, k("two"))
		c.WaitLine(s, "other-read", "two")
		blames(s, s.opens(api.ReloadMissed, api.ReadOnce, api.Info), c)
		readers := s.delivered("app", api.Failed).Readers
		if len(readers) != 2 || readers[0].Current || readers[0].Process.PID != c.PID() || !readers[1].Current {
			s.Errorf("want the stale worker and then the current one, have %+v", readers)
		}
	})
	n.each(t, "a launcher reads the key and execs the application", func(s *scene) {
		v := s.volume(sim.ConfigMap, k("one"))
		c := s.start("app", v, sim.Shell("read x </config/k; exec "+appCommand("watch-dir"))...)
		c.WaitRead(s, "one")
		s.follows(v, c)
		s.outwait()
	})
	n.each(t, "opens through io_uring", func(s *scene) {
		v := s.volume(sim.ConfigMap, k("one"))
		c := s.pod.Run(s, "ring", v)
		s.delivered("app", api.OK)
		s.follows(v, c)
		s.outwait()
	})
}

func TestKeysComeAndGo(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	loadAll := onHangup(`for f in /config/*.rules; do read x <$f; done`)
	rules := sim.Files{"a.rules": "a\n", "b.rules": "b\n"}

	n.each(t, "a reader of the directory misses an added key", func(s *scene) {
		v := s.volume(sim.ConfigMap, rules)
		c := s.start("app", v, loadAll...)
		c.WaitLine(s, "done 1")
		s.delivered("app", api.OK)
		s.swap(v, sim.Files{"a.rules": "a\n", "b.rules": "b\n", "c.rules": "c\n"})
		if f := s.opens(api.ReloadMissed, api.KeyAdded, api.Info); f.Key != "c.rules" {
			s.Errorf("the finding names key %q", f.Key)
		}
		s.delivered("app", api.Failed)
		c.Signal(s, unix.SIGHUP)
		s.delivered("app", api.OK)
		s.clears(api.ReloadMissed)
	})
	n.each(t, "a reader of the directory misses a removed key", func(s *scene) {
		v := s.volume(sim.ConfigMap, rules)
		c := s.start("app", v, loadAll...)
		c.WaitLine(s, "done 1")
		s.delivered("app", api.OK)
		s.swap(v, sim.Files{"a.rules": "a\n"})
		s.opens(api.ReloadMissed, api.KeyRemoved, api.Info)
		s.delivered("app", api.Failed)
		c.Signal(s, unix.SIGHUP)
		s.delivered("app", api.OK)
	})
}
