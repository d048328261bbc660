//go:build linux

package cases

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact/loose"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

func TestFilesThatASidecarWrites(t *testing.T) {
	t.Parallel()
	sim.NeedIsolation(t)
	n := startNode(t)

	for name, way := range map[string]string{"by a rename": byRename, "in place": inPlace} {
		n.each(t, "a certificate is renewed "+name, func(s *scene) {
			old, read := certificate(s, 0.93)
			renewed, _ := certificate(s, 0)
			r := s.renewer(s.pod.AddEmptyDir(s, "config"), way, "tls.crt", old)
			app := s.reader("read-once", "tls.crt", r.dir.At("/config"))
			mentions(s, s.opens(api.CredentialExpiring, api.NotRenewed, api.Warning).Remedy, "container renewer")
			r.write(renewed)
			f := s.opens(api.CredentialExpiring, api.NotReloaded, api.Warning)
			blames(s, f, app)
			if mentions(s, f.Message, "in container renewer"); f.Object != "file/config" {
				s.Errorf("the finding is about %q", f.Object)
			}
			s.agent.WaitMetric(s, float64(read.Unix()), "mountsight_credential_expiry_timestamp_seconds",
				"pod="+s.pod.Name, "copy=read")
			app.Reload(s)
			s.delivered("app", api.OK)
			s.clears(api.CredentialExpiring, api.ReloadMissed)
		})
		n.each(t, "a password is written with equal bytes, and then with others, "+name, func(s *scene) {
			dir := s.pod.AddEmptyDir(s, "config")
			sim.MountTmpfs(s, dir.Dir, "1m")
			r := s.renewer(dir, way, "database", "one")
			app := s.reader("read-once", "database", dir.At("/config"))
			s.delivered("app", api.OK)
			r.write("one")
			s.outwait()
			s.delivered("app", api.OK)
			s.changed(0)
			r.write("two")
			blames(s, s.opens(api.ReloadMissed, api.ReadOnce, api.Info), app)
			mentions(s, s.changed(1).Rollouts[0].Writes[0].Manager, "in container renewer")
			app.Restart(s)
			s.clears(api.ReloadMissed)
			s.delivered("app", api.OK)
		})
	}
	for _, mode := range []string{"watch-dir-key", "rearm", "poll", "poll-stat"} {
		n.each(t, "a healthy reader: "+mode, func(s *scene) {
			r := s.renewer(s.pod.AddEmptyDir(s, "config"), byRename, "k", "one")
			app := s.reader(mode, "k", r.dir.At("/config"))
			s.delivered("app", api.OK)
			for i, content := range []string{"two", "three"} {
				r.write(content)
				app.WaitRead(s, content)
				s.changed(i + 1)
				s.delivered("app", api.OK)
			}
			s.outwait()
			s.lacks(api.ReloadMissed)
			s.lacks(api.WatchLost)
		})
	}
	n.each(t, "a rename ends a watch", func(s *scene) {
		r := s.renewer(s.pod.AddEmptyDir(s, "config"), byRename, "k", "one")
		app := s.reader("watch-once", "k", r.dir.At("/config"))
		s.agent.WaitDelivery(s, s.pod.Name, "config", "app", func(d api.Delivery) error {
			if d.OnChange != api.Watches {
				return errors.New("want it to be seen watching")
			}
			return nil
		})
		r.write("two")
		blames(s, s.opens(api.WatchLost, api.NotRearmed, api.Warning), app)
		r.write("three")
		s.opens(api.ReloadMissed, api.Notified, api.Warning)
	})
	n.each(t, "a file is half written", func(s *scene) {
		const slowly = `{ head -c 99 /source/next; cat /source/gate; tail -c +100 /source/next; } >/config/%s`
		old, _ := certificate(s, 0.5)
		renewed, _ := certificate(s, 0)
		r := s.renewer(s.pod.AddEmptyDir(s, "config"), slowly, "tls.crt", old)
		s.reader("poll", "tls.crt", r.dir.At("/config"))
		s.delivered("app", api.OK)
		agenttest.Must(s, unix.Mkfifo(r.source+"/gate", 0o600))
		writeFile(s, r.source+"/next", renewed)
		r.Signal(s, unix.SIGHUP)
		mentions(s, s.delivered("app", api.Pending).Hops.Read.Reason, "being written")
		s.outwait()
		s.changed(0)
		writeFile(s, r.source+"/gate", "")
		s.changed(1)
		s.delivered("app", api.OK)
	})
	n.each(t, "a renewal leaves a file that is no certificate", func(s *scene) {
		good, _ := certificate(s, 0.5)
		r := s.renewer(s.pod.AddEmptyDir(s, "config"), byRename, "tls.crt", good)
		s.reader("read-once", "tls.crt", r.dir.At("/config"))
		s.delivered("app", api.OK)
		r.write("permission denied")
		mentions(s, s.opens(api.CredentialInvalid, api.Unreadable, api.Warning).Message, "in container renewer")
		r.write(good)
		s.clears(api.CredentialInvalid)
	})
	n.each(t, "a link is turned to a new directory", func(s *scene) {
		const turn = `mkdir /config/v$n; cp /source/next /config/v$n/%s; ln -s v$n /config/l; mv -T /config/l /config/now`
		r := s.renewer(s.pod.AddEmptyDir(s, "config"), turn, "k", "one")
		app := s.reader("read-once", "now/k", r.dir.At("/config"))
		s.hasKeys("config/now/k")
		r.write("two")
		s.opens(api.ReloadMissed, api.ReadOnce, api.Info)
		app.Reload(s)
		s.delivered("app", api.OK)
		s.hasKeys("config/now/k")
	})
	n.each(t, "the writer imitates the kubelet", func(s *scene) {
		dir := s.pod.AddEmptyDir(s, "config")
		writer := sim.Writer{Dir: dir.Dir}
		agenttest.Must(s, writer.Write(k("one")))
		s.pod.Start(
			s,
			sim.ContainerSpec{Name: "other", Command: sim.App("idle", "/"), Mounts: []sim.Mount{dir.At("/config")}},
		)
		app := s.reader("read-once", "k", dir.At("/config"))
		s.delivered("app", api.OK)
		agenttest.Must(s, writer.Write(k("two")))
		s.opens(api.ReloadMissed, api.ReadOnce, api.Info)
		app.Reload(s)
		s.delivered("app", api.OK)
	})
	n.each(t, "a Vault agent renews late", func(s *scene) {
		old, _ := certificate(s, 0.93)
		r := s.renewer(s.pod.AddEmptyDir(s, "config"), "printf vault >/proc/self/comm; "+inPlace, "tls.crt", old)
		s.reader("read-once", "tls.crt", r.dir.At("/config"))
		s.opens(api.CredentialExpiring, api.NotRenewed, api.Info)
	})
	n.each(t, "a heartbeat", func(s *scene) {
		r := s.renewer(s.pod.AddEmptyDir(s, "config"), inPlace, "alive", "0")
		app := s.reader("read-once", "alive", r.dir.At("/config"))
		s.hasKeys("config/alive")
		beat := 0
		agenttest.Eventually(s, func() error {
			if len(s.agent.Volumes(s, s.pod.Name)) == 0 {
				return nil
			}
			beat++
			r.write(fmt.Sprint(beat))
			app.Reload(s)
			return errors.New("the agent still follows it")
		})
	})
	n.each(t, "one file is mounted, and another renamed over it", func(s *scene) {
		r := s.renewer(s.pod.AddEmptyDir(s, "config"), byRename, "k", "one")
		app := s.reader("read-once", "k", sim.Mount{HostPath: r.dir.Dir + "/k", Path: "/config/k"})
		s.delivered("app", api.OK)
		r.write("two")
		s.opens(api.SubPathStale, api.Frozen, api.Warning)
		app.Restart(s)
		s.clears(api.SubPathStale)
		s.delivered("app", api.OK)
	})
	n.each(t, "the writer has its own configuration from a ConfigMap", func(s *scene) {
		own := s.pod.AddVolume(s, sim.ConfigMap, "own", k("x"))
		dir, source := s.pod.AddEmptyDir(s, "config"), sim.TempDir(s)
		writeFile(s, source+"/next", "one")
		r := &renewer{s: s, source: source, writes: 1, Container: s.pod.Start(s, sim.ContainerSpec{
			Name: "renewer", Command: onHangup("read -r _ </own/k; " + fmt.Sprintf(byRename, "k")),
			Mounts: []sim.Mount{dir.At("/config"), own.At("/own"), {HostPath: source, Path: "/source"}},
		})}
		r.WaitLine(s, "done 1")
		s.reader("read-once", "k", dir.At("/config"))
		// Until it changes, the file is only a copy and has no delivery. A pod's opens
		// are taken in order, so a later one shows that the agent has read this version.
		s.pod.Start(s, sim.ContainerSpec{
			Name: "later", Command: sim.App("read-once", "/own/k"), Mounts: []sim.Mount{own.At("/own")},
		})
		s.agent.WaitDelivery(s, s.pod.Name, "own", "later", func(d api.Delivery) error {
			if len(d.Readers) == 0 {
				return errors.New("want a reader")
			}
			return nil
		})
		r.write("two")
		s.opens(api.ReloadMissed, api.ReadOnce, api.Info)
	})
	n.each(t, "a copy of a key has one finding", func(s *scene) {
		v := s.volume(sim.ConfigMap, k("one"))
		sidecar, _ := s.copies(v, "sidecar", onHangup("sed s/o/O/ /config/k >/shared/k"))
		s.delivered("app", api.OK)
		s.swap(v, k("two"))
		sidecar.Signal(s, unix.SIGHUP)
		s.opens(api.CopyStale, api.NotRead, api.Warning)
		s.outwait()
		s.lacks(api.ReloadMissed)
		s.hasKeys("config/k")
	})
	n.each(t, "logs, caches, databases and scratch files", func(s *scene) {
		dir, outside := s.pod.AddEmptyDir(s, "config"), sim.TempDir(s)+"/host.crt"
		const write = `cd /config; mkdir -p cache many; echo $n >>events; echo $n >run.log; echo $n >cache/page
			echo $n >app.pid; printf "SQLite\0$n" >state; echo $n >own; cat own
			for i in $(seq 70); do echo $n >many/$i; done; exec 7>held; echo $n >&7; echo $n >%s`
		r := s.renewer(dir, write, "setting", "")
		writeFile(s, outside, "the node's")
		writeFile(s, dir.Dir+"/big.pem", string(make([]byte, 2<<20)))
		agenttest.Must(s, os.Symlink(outside, dir.Dir+"/absolute.crt"))
		agenttest.Must(s, os.Symlink("../../../../../../../../../../.."+outside, dir.Dir+"/relative.crt"))
		agenttest.Must(s, unix.Mkfifo(dir.Dir+"/pipe.crt", 0o644))
		var files []string
		for _, name := range []string{"events", "run.log", "cache/page", "app.pid", "held", "many/1", "big.pem"} {
			files = append(files, dir.Dir+"/"+name)
		}
		check := unopened(s, append(files, outside)...)
		// It opens them all, and reads none.
		s.pod.Start(s, sim.ContainerSpec{Mounts: []sim.Mount{dir.At("/config")}, Command: onHangup(
			`[ $n = 0 ] && for f in events run.log cache/page app.pid state held many/1 setting; do : </config/$f; done`,
		)}).WaitLine(s, "done 1")
		s.hasKeys("config/setting")
		r.write("")
		if f := s.opens(api.ReloadMissed, api.ReadOnce, api.Info); f.Key != "setting" {
			s.Errorf("the finding is about %s", f.Key)
		}
		s.hasKeys("config/setting")
		check()
	})
	n.each(t, "a file is named after a Secret's value", func(s *scene) {
		v, dir := s.pod.AddVolume(s, sim.Secret, "own", k("hunter2")), s.pod.AddEmptyDir(s, "config")
		writeFile(s, dir.Dir+"/hunter2.crt", "x")
		r := s.renewer(dir, inPlace, "tls.crt", "x")
		s.reader("read-once", "hunter2.crt", r.dir.At("/config"), v.At("/own"))
		s.hasKeys("config/tls.crt", "own/k")
	})
	n.each(t, "a file that the pod may not read", func(s *scene) {
		dir := s.pod.AddEmptyDir(s, "config")
		for _, name := range []string{"open.crt", "root.crt", "closed/in.crt"} {
			writeFile(s, dir.Dir+"/"+name, name)
		}
		agenttest.Must(s, os.Chmod(dir.Dir+"/root.crt", 0o600))
		agenttest.Must(s, os.Chmod(dir.Dir+"/closed", 0o700))
		agenttest.Must(s, os.Symlink("closed/in.crt", dir.Dir+"/link.crt"))
		check := unopened(s, dir.Dir+"/root.crt", dir.Dir+"/closed/in.crt")
		for _, name := range []string{"app", "other"} {
			s.pod.Start(s, sim.ContainerSpec{
				Name:    name,
				UID:     1234,
				Command: sim.App("read-once", "/config/open.crt"),
				Mounts:  []sim.Mount{dir.At("/config")},
			})
		}
		s.hasKeys("config/open.crt")
		s.delivered("other", api.OK)
		check()
	})
}

func TestAFloodOfFilesCostsOnlyItsOwnPod(t *testing.T) {
	t.Parallel()
	sim.NeedIsolation(t)
	flood := startNode(t).scene(t)
	dir := flood.pod.AddEmptyDir(t, "config")
	sim.MountTmpfs(t, dir.Dir, "64m")
	for name, each := range map[string]string{"writer": `echo $i >/config/$i.crt`, "reader": `read -r _ </config/$i.crt`} {
		flood.pod.Start(t, sim.ContainerSpec{Name: name, Mounts: []sim.Mount{dir.At("/config")}, Command: sim.Shell(
			`exec 2>&-; while :; do i=0; while [ $((i+=1)) -le 2000 ]; do ` + each + `; done; echo round; sleep 0.2; done`,
		)}).WaitLine(t, "round")
	}
	s := flood.beside()
	r := s.renewer(s.pod.AddEmptyDir(s, "config"), byRename, "k", "one")
	app := s.reader("read-once", "k", r.dir.At("/config"))
	s.delivered("app", api.OK)
	r.write("two")
	s.delivered("app", api.Pending)
	app.Reload(s)
	s.delivered("app", api.OK)
	for _, v := range s.agent.Volumes(s, flood.pod.Name) {
		if len(v.Keys) > loose.MaxKeys {
			t.Errorf("the agent follows %d of the flood's files", len(v.Keys))
		}
	}
}

func TestLooseFilesOfAPodThatIsOlderThanTheAgent(t *testing.T) {
	t.Parallel()
	sim.NeedIsolation(t)
	n, state := newNode(t), "--state.dir="+sim.TempDir(t)
	s := n.scene(t)
	old, _ := certificate(s, 0.5)
	renewed, _ := certificate(s, 0)
	r := s.renewer(s.pod.AddEmptyDir(s, "config"), byRename, "tls.crt", old)
	app := s.reader("read-once", "tls.crt", r.dir.At("/config"))
	n.start(t, state)
	s.delivered("app", api.OK)
	r.write(renewed)
	blames(s, s.opens(api.ReloadMissed, api.NotOpened, api.Warning), app)
	app.Reload(s)
	s.clears(api.ReloadMissed)
	r.write(old)
	s.opens(api.ReloadMissed, api.ReadOnce, api.Info)

	n.agent.Stop(t)
	n.start(t, state)
	mentions(s, s.opens(api.ReloadMissed, api.ReadOnce, api.Info).Message, "in container renewer")
	app.Reload(s)
	s.delivered("app", api.OK)
}
