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
		case fact.Execed:
			lines = append(lines, "exec "+f.Process.Name)
		case fact.Exited:
			lines = append(lines, fmt.Sprint("exit child:", f.Parent == f.Top))
		case fact.Copied:
			lines = append(lines, "copy "+path.Base(path.Dir(f.Path))+"/"+path.Base(f.Path))
		case fact.CopyOpened:
			lines = append(lines, "open copy "+f.Place.Name)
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
	// The second cat opens nothing of a volume, so neither it nor its exit is an event.
	script := "cat /mnt/k; cat /etc/passwd; echo /mnt/* /mnt/dir/*; exec /app --file=/mnt/k"
	pod.Start(t, sim.ContainerSpec{Command: sim.Shell(script), Mounts: []sim.Mount{v.At("/mnt")}}).WaitLine(t, "ready")
	expectStory(t, r.take(t), "open k child:true", "exit child:true", "list /", "list /dir", "exec app",
		"open k child:false")
}

func (r *rig) testCopies(t *testing.T) {
	pod := r.node.AddPod(t, "copies")
	v, shared := pod.AddVolume(t, sim.ConfigMap, "conf", sim.Files{"k": "1"}), pod.AddEmptyDir(t, "shared")
	r.take(t)
	script := "{ read -r line </mnt/k; echo $line; } >/shared/new; mv /shared/new /shared/out; " +
		"echo appended >>/shared/journal; echo written; exec sleep 1000"
	mounts := []sim.Mount{v.At("/mnt"), shared.At("/shared")}
	pod.Start(t, sim.ContainerSpec{Name: "writer", Command: sim.Shell(script), Mounts: mounts}).WaitLine(t, "written")
	pod.Start(t, sim.ContainerSpec{Command: sim.App("read-once", "/shared/out"), Mounts: mounts[1:]}).WaitRead(t, "1\n")
	facts := slices.DeleteFunc(r.take(t), func(f fact.Fact) bool { _, exec := f.(fact.Execed); return exec })
	expectStory(t, facts, "open k child:false", "copy shared/new", "copy shared/out", "open copy out")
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
	expectStory(t, r.take(t), "open k child:false")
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
