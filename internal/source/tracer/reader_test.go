package tracer

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/source/disk"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// story words what containers did, in order.
func story(facts []fact.Fact) (lines []string) {
	for _, f := range facts {
		switch f := f.(type) {
		case fact.Opened:
			lines = append(lines, fmt.Sprint("open ", f.Key, " child:", f.Parent == f.Top))
		case fact.Listed:
			lines = append(lines, "list /"+f.Dir)
		case fact.Forked:
			lines = append(lines, "fork")
		case fact.Execed:
			lines = append(lines, "exec "+f.Process.Name)
		case fact.Exited:
			lines = append(lines, "exit "+f.Process.Name)
		case fact.Written:
			lines = append(lines, fmt.Sprint("write ", path.Base(f.Path), " empty:", f.Empty, " appended:", f.Appended))
		case fact.CopyOpened:
			lines = append(lines, "open copy "+f.Name)
		case fact.OpenFailed:
			lines = append(lines, fmt.Sprint("miss ", f.Path, " relative:", f.Volume.Number != 0))
		}
	}
	return lines
}

func expectStory(t *testing.T, facts []fact.Fact, want ...string) {
	t.Helper()
	if got := story(facts); !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func (r *rig) testReaders(t *testing.T) {
	pod := r.node.AddPod(t, "readers")
	v := pod.AddVolume(t, sim.ConfigMap, "conf", sim.Files{"k": "1", "dir/k": "1"})
	r.FollowVolume(inodeOf(t, v.Dir))
	r.take(t)
	script := "cat /mnt/k; cat /etc/passwd; echo /mnt/* /mnt/dir/*; exec /app --file=/mnt/k"
	c := pod.Start(t, sim.ContainerSpec{Command: sim.Shell(script), Mounts: []sim.Mount{v.At("/mnt")}})
	c.WaitLine(t, "ready")
	expectStory(t, r.takeOf(t, c), "exec sh", "fork", "exec cat", "open k child:true", "exit cat", "fork", "exec cat",
		"exit cat", "list /", "list /dir", "exec app", "open k child:false")
}

// takeOf leaves out the calls of other containers, since every container on the machine forks.
func (r *rig) takeOf(t *testing.T, containers ...*sim.Container) []fact.Fact {
	return slices.DeleteFunc(r.take(t), func(f fact.Fact) bool {
		call, is := f.(fact.ContainerCall)
		return !is ||
			!slices.ContainsFunc(containers, func(c *sim.Container) bool { return c.ID == call.By().Container })
	})
}

func withoutProcesses(facts []fact.Fact) []fact.Fact {
	return slices.DeleteFunc(facts, func(f fact.Fact) bool {
		switch f.(type) {
		case fact.Forked, fact.Execed, fact.Exited:
			return true
		default:
			return false
		}
	})
}

func (r *rig) testCopies(t *testing.T) {
	pod := r.node.AddPod(t, "copies")
	v, shared := pod.AddVolume(t, sim.ConfigMap, "conf", sim.Files{"k": "1"}), pod.AddEmptyDir(t, "shared")
	r.take(t)
	script := "{ read -r line </mnt/k; echo $line; } >/shared/new; mv /shared/new /shared/out; " +
		"echo one >>/own; echo two >>/own; read -r line </own; : >/marker; : </marker; echo written; exec sleep 1000"
	mounts := []sim.Mount{v.At("/mnt"), shared.At("/shared")}
	writer := pod.Start(t, sim.ContainerSpec{Name: "writer", Command: sim.Shell(script), Mounts: mounts})
	writer.WaitLine(t, "written")
	app := pod.Start(t, sim.ContainerSpec{Command: sim.App("read-once", "/shared/out"), Mounts: mounts[1:]})
	app.WaitRead(t, "1\n")
	facts := withoutProcesses(r.takeOf(t, writer, app))
	expectStory(t, facts, "write new empty:true appended:false", "open k child:false",
		"write own empty:true appended:true", "write own empty:false appended:true", "open copy own",
		"write marker empty:true appended:false", "open copy out")
	if written, opened := only[fact.Written](facts), only[fact.Opened](facts); len(opened) > 0 &&
		opened[0].Outputs[0] != written[0].File {
		t.Errorf("the reader's output is %v, and the file %v", opened[0].Outputs, written[0].File)
	}
}

func (r *rig) testFailedLookups(t *testing.T) {
	pod := r.node.AddPod(t, "lookups")
	conf, secret := pod.AddVolume(
		t,
		sim.ConfigMap,
		"conf",
		sim.Files{"k": "1"},
	), pod.AddVolume(
		t,
		sim.Secret,
		"tls",
		sim.Files{},
	)
	r.FollowVolume(inodeOf(t, conf.Dir))
	r.take(t)
	script := "test -e /mnt/a; test -e /mnt/a; test -r /etc/certificates/b; true </mnt/c; test -e /usr/d; cd /mnt; test -e e; " +
		"echo done; exec sleep 1000"
	c := pod.Start(t, sim.ContainerSpec{
		Command: sim.Shell(script), Mounts: []sim.Mount{conf.At("/mnt"), secret.At("/etc/certificates")},
	})
	c.WaitLine(t, "done")
	// The kernel may report more paths than lead into a volume, such as those of the loader.
	facts := slices.DeleteFunc(withoutProcesses(r.takeOf(t, c)), func(f fact.Fact) bool {
		failed, is := f.(fact.OpenFailed)
		return is && len(path.Base(failed.Path)) > 1
	})
	expectStory(
		t,
		facts,
		"miss /mnt/a relative:false",
		"miss /etc/certificates/b relative:false",
		"miss /mnt/c relative:false",
		"miss e relative:true",
	)
}

func (r *rig) testRing(t *testing.T) {
	pod := r.node.AddPod(t, "ring")
	v := pod.AddVolume(t, sim.ConfigMap, "conf", sim.Files{"k": "1"})
	r.take(t)
	c := pod.Run(t, "ring", v)
	c.WaitLine(t, "ready")
	if failed := c.Lines("read-failed"); len(failed) > 0 {
		agenttest.Unavailable(t, "needs io_uring: %v", failed)
	}
	var host unix.Utsname
	agenttest.Must(t, unix.Uname(&host))
	if strings.HasPrefix(string(host.Release[:]), "5.10.") {
		if r.SeesRings() {
			t.Error("it claims to see what this kernel does not report")
		}
		return
	}
	expectStory(t, withoutProcesses(r.takeOf(t, c)), "open k child:false")
}

func (r *rig) testStats(t *testing.T) {
	pod := r.node.AddPod(t, "stats")
	v := pod.AddVolume(t, sim.ConfigMap, "conf", sim.Files{"k": "1"})
	var targets []fact.StatTarget
	for keyLink, stat := range map[bool]func(string) (os.FileInfo, error){true: os.Lstat, false: os.Stat} {
		info, err := stat(v.Dir + "/k")
		agenttest.Must(t, err)
		targets = append(targets, disk.StatTargetOf(info, keyLink))
	}
	r.FollowStats(inodeOf(t, v.Dir), targets)
	// Another replica's Secret has the same inodes and times, on a tmpfs of its own.
	for _, twin := range targets {
		twin.Dev, twin.KeyLink = twin.Dev+1, !twin.KeyLink
		r.FollowStats(fact.Inode{Number: 1}, []fact.StatTarget{twin})
	}
	// The shell's test calls newfstatat, and coreutils' stat calls statx.
	spec := sim.ContainerSpec{
		Command: sim.Shell("test -e /mnt/k; stat /mnt/k; echo done; exec sleep 1000"),
		Mounts:  []sim.Mount{v.At("/mnt")},
	}
	for _, on := range []bool{true, false} {
		agenttest.Must(t, r.WatchStats(on))
		spec.Name = fmt.Sprint("watched-", on)
		r.take(t)
		pod.Start(t, spec).WaitLine(t, "done")
		got := only[fact.Statted](r.take(t))
		if on && (len(got) != 2 || got[0].KeyLink || !got[1].KeyLink) || !on && len(got) > 0 {
			t.Errorf("watching %v: got %+v", on, got)
		}
	}
}
