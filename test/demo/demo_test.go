//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

func TestMain(m *testing.M) { sim.Main(m.Run) }

// demoCommand runs copies of the binaries, since another user may be unable to
// reach the source tree.
func demoCommand(t *testing.T, prefix ...string) *exec.Cmd {
	t.Helper()
	dir := sim.TempDir(t)
	sim.Command(t, "install", agenttest.Binary(t), agenttest.App(t), agenttest.Build(t, "test/demo"),
		agenttest.Build(t, "cmd/kubectl-mountsight"), dir)
	argv := append(prefix, filepath.Join(dir, "demo"))
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), agenttest.PrebuiltEnv+"="+dir)
	return cmd
}

func requireOutput(t *testing.T, cmd *exec.Cmd, parts ...string) {
	t.Helper()
	demo := agenttest.StartProcess(t, cmd)
	for _, step := range []string{"2. Why?", "4. The node"} { // each wait has its own patience
		demo.WaitLine(t, step)
	}
	if code := demo.WaitExit(t); code != 0 {
		t.Fatalf("the demo exited %d:\n%s", code, demo.Output())
	}
	unwrapped := strings.Join(strings.Fields(demo.Output()), " ")
	always := []string{
		"kubelet is simulated",
		"stale: configmap/mailer",
		"WatchLost/NotRearmed",
		"done: restart of deployment/mailer",
		"Nothing is left to fix",
		"QuotaOwnerConflict/SharedProjectID",
		"mountsight_swaps_total",
		"write at +",
	}
	for _, part := range append(always, parts...) {
		if !strings.Contains(unwrapped, part) {
			t.Errorf("want %q in:\n%s", part, demo.Output())
		}
	}
	if strings.Contains(unwrapped, "restart of deployment/api") {
		t.Errorf("the healthy workload was restarted:\n%s", demo.Output())
	}
}

func TestAsRoot(t *testing.T) {
	t.Parallel()
	sim.NeedIsolation(t)
	node := sim.NewNode(t, sim.Options{})
	if agenttest.Start(t, node.Config()).Metric(t, "mountsight_tracer_degraded") == 1 {
		agenttest.Unavailable(t, "needs BPF")
	}
	requireOutput(t, demoCommand(t), "Stale now: 2 of 3", "failed: 0 of 1 reached read",
		"done: restart of deployment/web", "ok: 3 of 3", "WriteFailed/ENOSPC", "rearm at +", "read at +")
}

func TestAsRootWithoutPrivileges(t *testing.T) {
	t.Parallel()
	agenttest.NeedRoot(t)
	cmd := demoCommand(t, agenttest.NeedProgram(t, "setpriv"), "--bounding-set=-sys_admin,-bpf,-perfmon",
		"--inh-caps=-all")
	requireOutput(t, cmd, "substitute /proc", "cannot see", "WriteFailed/Unknown")
}

func TestWithoutRoot(t *testing.T) {
	t.Parallel()
	cmd := demoCommand(t)
	if os.Geteuid() == 0 {
		const nobody = 65534
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	requireOutput(t, cmd, "not running as root", "substitute /proc", "cannot see", "WriteFailed/Unknown",
		"Stale now: 1 of 3", "cannot tell: 0 of 1 reached read", "ok: 1 of 1")
}
