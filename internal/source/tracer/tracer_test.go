package tracer

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/source/disk"
	"github.com/mountsight/mountsight/internal/source/mounts"
	"github.com/mountsight/mountsight/internal/source/proc"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

func TestMain(m *testing.M) {
	if root := os.Getenv(callsEnv); root != "" {
		makeCalls(root)
		return
	}
	// The sandbox would lose the descriptors that a fuzzing worker is given.
	if slices.Contains(os.Args, "-test.fuzzworker") {
		os.Exit(m.Run())
	}
	sim.Main(m.Run)
}

// rig is a tracer on a simulated node, and all that it has reported.
type rig struct {
	*Tracer
	node *sim.Node

	mu       sync.Mutex
	facts    []fact.Fact
	caughtUp time.Time
}

func inodeOf(t *testing.T, dir string) fact.Inode {
	t.Helper()
	table, err := mounts.Read("/proc/self/mountinfo")
	agenttest.Must(t, err)
	info, err := os.Stat(dir)
	agenttest.Must(t, err)
	return fact.Inode{Dev: table.Holding(dir).Dev, Number: disk.InodeOf(info)}
}

func anyone(Caller, layout.VolumeType) bool { return true }

func newRig(t *testing.T, kind Kind) *rig {
	t.Helper()
	r := &rig{node: sim.NewNode(t, sim.Options{SyncPeriod: time.Hour})}
	procfs, err := proc.Open("/proc")
	agenttest.Must(t, err)
	r.Tracer, err = Open(
		kind,
		Config{
			Clock:     clock.New(time.Now),
			Proc:      procfs,
			Device:    func(string) fact.Dev { return 42 },
			SpeaksFor: anyone,
		},
	)
	if err != nil && kind == Fentry && os.Getenv("MOUNTSIGHT_REQUIRE_FENTRY") == "" {
		t.Skipf("make test-kernels covers fentry where the host cannot: %v", err)
	} else if err != nil {
		agenttest.Unavailable(t, "needs BPF: %v", err)
	}
	pods := filepath.Join(r.node.Root, "pods")
	agenttest.Must(t, r.SetRoot(inodeOf(t, pods), []string{pods}))

	done := make(chan error)
	go func() {
		done <- r.Run(context.Background(), 50*time.Millisecond, func(batch Batch) {
			r.mu.Lock()
			defer r.mu.Unlock()
			for _, f := range batch.Facts {
				if tick, ok := f.(fact.CaughtUp); ok {
					r.caughtUp = tick.At
				} else {
					r.facts = append(r.facts, f)
				}
			}
		})
	}()
	t.Cleanup(func() { r.Close(); agenttest.Must(t, <-done) })
	return r
}

// take returns everything that has happened since the last call.
func (r *rig) take(t *testing.T) (facts []fact.Fact) {
	t.Helper()
	now := r.config.Clock.Now()
	agenttest.Eventually(t, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.caughtUp.Before(now) {
			return fmt.Errorf("the tracer has reported only up to %s", r.caughtUp)
		}
		facts, r.facts = r.facts, nil
		return nil
	})
	return facts
}

func only[F fact.Fact](facts []fact.Fact) (found []F) {
	for _, f := range facts {
		if f, ok := f.(F); ok {
			found = append(found, f)
		}
	}
	return found
}

func TestTracers(t *testing.T) {
	for _, kind := range []Kind{Fentry, Tracepoint} {
		t.Run(string(kind), func(t *testing.T) {
			r := newRig(t, kind)
			t.Run("kubelet", r.testKubeletCalls)
			t.Run("container", func(t *testing.T) { r.testContainer(t, agenttest.App(t)) })
			t.Run("32-bit container", func(t *testing.T) { r.testContainer(t, app32(t)) })
			t.Run("repeats", r.testRepeats)
			t.Run("readers", r.testReaders)
			t.Run("copies", r.testCopies)
			t.Run("failed look-ups", r.testFailedLookups)
			t.Run("stat", r.testStats)
			t.Run("io_uring", r.testRing)
			t.Run("stop signals", r.testStopSignals)
			t.Run("preempted", r.testPreempted)
			t.Run("flood", r.testFlood)
		})
	}
}

func app32(t *testing.T) string {
	t.Helper()
	if dir := os.Getenv(agenttest.PrebuiltEnv); dir != "" {
		return filepath.Join(dir, "app32")
	}
	binary := filepath.Join(sim.TempDir(t), "app")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", binary, "./test/app")
	build.Dir = agenttest.ModuleRoot(t)
	build.Env = append(os.Environ(), "CGO_ENABLED=0",
		"GOARCH="+map[string]string{"amd64": "386", "arm64": "arm"}[runtime.GOARCH])
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if err := exec.Command(binary, "-help").Start(); err != nil {
		t.Skipf("make test-kernels covers 32-bit tasks where the host cannot run them: %v", err)
	}
	return binary
}

// testContainer uses a Secret: its own tmpfs, which the container has at another path.
func (r *rig) testContainer(t *testing.T, app string) {
	pod := r.node.AddPod(t, "web")
	v := pod.AddVolume(t, sim.Secret, "tls", sim.Files{"dir/k": "1"})
	program, err := os.ReadFile(app)
	agenttest.Must(t, err)
	bin := pod.AddEmptyVolume(t, sim.ConfigMap, "bin")
	bin.SetMode(0o755)
	bin.Update(t, sim.Files{"app": string(program)})
	root, first := inodeOf(t, v.Dir), v.Generation(t)
	r.take(t)
	c := pod.Start(t, sim.ContainerSpec{
		Command: []string{
			"/opt/app",
			"--mode=rearm",
			"--file=/mnt/dir/k",
		},
		Mounts: []sim.Mount{v.At("/mnt"), bin.At("/opt")},
	})
	c.WaitRead(t, "1")
	c.WaitLine(t, "ready")
	v.Update(t, sim.Files{"dir/k": "2"})
	c.WaitRead(t, "2")
	c.WaitLines(t, 2, "watch /mnt")
	visitor := c.Exec(t, "/opt/app", "--file=/mnt/dir/k")
	visitor.WaitLine(t, "ready")

	facts := r.take(t)
	var got []string
	for _, open := range only[fact.Opened](facts) {
		got = append(got, fmt.Sprint("open ", open.Generation, " ", open.Key, " first:", open.Top.PID == c.PID()))
		if open.Container != c.ID || open.Volume != root {
			t.Errorf("open by the wrong container or of the wrong volume: %+v", open)
		}
	}
	for _, added := range only[fact.WatchAdded](facts) {
		got = append(got,
			fmt.Sprint("watch ", added.Watch.Generation, " ", added.Watch.Key, " pid:", added.Process.PID == c.PID()))
	}
	second := v.Generation(t)
	want := []string{
		"open " + first + " dir/k first:true",
		"open " + second + " dir/k first:true",
		"open " + second + " dir/k first:false",
		"watch " + first + " dir/k pid:true",
		"watch " + second + " dir/k pid:true",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func (r *rig) testRepeats(t *testing.T) {
	pod := r.node.AddPod(t, "loop")
	v := pod.AddVolume(t, sim.ConfigMap, "conf", sim.Files{"k": "1"})
	r.take(t)
	c := pod.Run(t, "poll", v, "--interval=200ms")
	c.WaitLines(t, 2, "read")
	opens := only[fact.Opened](r.take(t))
	if len(opens) != 1 || opens[0].ID() != opens[0].Top || opens[0].Pod != pod.UID {
		t.Fatalf("want one open by the pod's first process, got %+v", opens)
	}
	agenttest.Eventually(t, func() error {
		if repeats, _ := r.Repeats(opens[0].Counter); repeats.Spaced < 3 || repeats.Period < 100*time.Millisecond {
			return fmt.Errorf("repeats: %+v", repeats)
		}
		return nil
	})
	if more := r.takeOf(t, c); len(more) > 0 {
		t.Errorf("repeats made events: %+v", more)
	}
}

func (r *rig) testStopSignals(t *testing.T) {
	c := r.node.AddPod(t, "stopping").
		Start(t, sim.ContainerSpec{Command: sim.Shell("trap '' HUP TERM QUIT; echo ready; exec sleep 1000")})
	c.WaitLine(t, "ready")
	c.Exec(t, sim.Shell("kill -TERM 1; echo sent")...).WaitLine(t, "sent")
	if got := only[fact.OutsideSignal](r.take(t)); len(got) > 0 {
		t.Errorf("a signal from inside the pod was taken for the runtime's: %+v", got)
	}
	for _, sent := range []struct {
		by     string
		signal unix.Signal
		want   int
	}{
		{"runc", unix.SIGTERM, 1}, {"crun", unix.SIGQUIT, 1}, {"runc", unix.SIGHUP, 1}, {"3", unix.SIGTERM, 1}, {"sh", unix.SIGCONT, 0}, {"runc", unix.SIGKILL, 0},
	} {
		c.SignalAs(t, sent.by, sent.signal)
		got := only[fact.OutsideSignal](r.take(t))
		if len(got) != sent.want ||
			len(got) > 0 && (got[0].Container != c.ID || got[0].Target.PID != c.PID() || got[0].Signal != sent.signal) {
			t.Errorf("%s from %s: got %+v, want %d for container %s", unix.SignalName(sent.signal), sent.by, got,
				sent.want, c.ID)
		}
	}
}

func (r *rig) testFlood(t *testing.T) {
	pod := r.node.AddPod(t, "flood")
	v := pod.AddVolume(t, sim.ConfigMap, "conf", sim.Files{"k": "1"})
	c := pod.Run(t, "watch-flood", v)
	var facts []fact.Fact
	agenttest.Eventually(t, func() error {
		facts = append(facts, r.take(t)...)
		if len(only[fact.Lost](facts)) == 0 {
			return fmt.Errorf("not rationed after %d events", len(facts))
		}
		return nil
	})
	lost := only[fact.Lost](facts)[0]
	if lost.Container != c.ID || lost.Streams != fact.Watches || len(only[fact.WatchRemoved](facts)) == 0 {
		t.Errorf("got %+v among %d events", lost, len(facts))
	}
}

func FuzzDecode(f *testing.F) {
	header := make([]byte, unsafe.Sizeof(bpfHeader{}))
	f.Add(append(header, "uid/volumes/kubernetes.io~secret/v/..data\x00\x00\x00"...))
	f.Add(append(header, "k\x00\x00..2026_12_25_08_50_19.42\x00uid\x00"...))
	tracer := &Tracer{
		config: Config{Clock: clock.New(time.Now), Device: func(string) fact.Dev { return 0 }, SpeaksFor: anyone},
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		if call, ok := tracer.decode(raw).(fact.PathCall); ok && !filepath.IsLocal(call.Path.Relative) {
			t.Errorf("%q leaves the pods directory", call.Path.Relative)
		}
	})
}
