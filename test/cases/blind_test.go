//go:build linux

package cases

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact/blind"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// saysItIsBlind requires the cause and its fix in the log, the metrics, the API and doctor.
func saysItIsBlind(t *testing.T, config agenttest.Config, spot api.BlindSpot) *agenttest.Agent {
	t.Helper()
	agent := agenttest.Start(t, config)
	agent.WaitLine(t, "level=WARN", spot.Message, spot.Fix)
	agent.WaitMetric(t, 1, "mountsight_blind", "what="+spot.What, "cause="+spot.Cause)
	body, err := agent.Get(agent.APIAddress, api.FindingsPath)
	agenttest.Must(t, err)
	var list api.FindingList
	agenttest.Must(t, json.Unmarshal(body, &list))
	if !slices.Contains(list.Blind, spot) {
		t.Errorf("the API does not name %s: %s", spot.Cause, body)
	}
	doctor := agenttest.Run(t, config, "doctor")
	mentions(t, fmt.Sprint("exit ", doctor.Code, doctor.Stdout), "exit 1", spot.Message, spot.Fix)
	return agent
}

// withoutBPFCall starts a command under a seccomp filter that refuses bpf(), as old CRI-O's does.
func withoutBPFCall(cmd *exec.Cmd) error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_BPF, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so that the filter ends with the thread
		program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		_, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER,
			uintptr(unsafe.Pointer(&program)))
		if errno != 0 {
			started <- errno
			return
		}
		started <- cmd.Start()
	}()
	return <-started
}

func TestABlindAgentSaysSo(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	s := n.scene(t)
	v := s.volume(sim.Secret, k("one"))
	s.pod.Start(t, sim.ContainerSpec{Command: sim.App("watch-dir", "/config/k"), Mounts: []sim.Mount{v.At("/config")}, UID: 1000}).
		WaitLine(t, "ready")
	auto := n.runConfig("--tracer=auto")

	t.Run("seccomp", func(t *testing.T) {
		config := auto
		config.Start = withoutBPFCall
		saysItIsBlind(t, config, blind.Seccomp)
	})
	t.Run("no BPF capability", func(t *testing.T) {
		saysItIsBlind(t, dropping(t, auto, "-bpf,-sys_admin"), blind.NoBPFCapability)
	})
	t.Run("no ptrace", func(t *testing.T) {
		agent := saysItIsBlind(t, dropping(t, auto, "-sys_ptrace"), blind.NoReadCapability)
		agent.WaitDelivery(t, s.pod.Name, "config", "app", func(d api.Delivery) error {
			if d.OnChange != api.OnChangeUnknown || !strings.Contains(d.OnChangeReason, "cannot be read") {
				return errors.New("want no word on a watch that it cannot see")
			}
			return nil
		})
	})
	t.Run("no hostPID", func(t *testing.T) {
		config := auto.With("--tracer=none")
		config.Prefix = []string{agenttest.NeedProgram(t, "unshare"), "--pid", "--mount-proc", "--kill-child"}
		saysItIsBlind(t, config, blind.NoHostPID).Kill()
	})
	t.Run("an earlier kubelet's root", func(t *testing.T) {
		old := sim.TempDir(t)
		agenttest.Must(t, os.Mkdir(filepath.Join(old, "pods"), 0o755))
		saysItIsBlind(t, auto.With("--tracer=none", "--kubelet.root="+old), blind.WrongRoot)
		scan := agenttest.Run(t, n.Config("--kubelet.root="+old), "scan")
		mentions(t, fmt.Sprint("exit ", scan.Code, scan.Stderr), "exit 2", blind.WrongRoot.Fix)
	})
}

// TestOwnCgroupNamespace scans from inside a container's cgroup, where /proc gives that cgroup as "/".
func TestOwnCgroupNamespace(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	s := n.sceneWith(t, sim.PodSpec{Cgroups: sim.Systemd})
	v := s.volume(sim.ConfigMap, k("one"))
	c := s.subPath("read-once", v)
	c.WaitLine(t, "ready")
	v.Update(t, k("two"))
	// crun puts a container's processes one level further down.
	for _, dir := range []string{c.CgroupDir(), c.CgroupDir() + "/container"} {
		config := n.Config()
		config.Prefix = []string{
			"sh",
			"-ec",
			`mkdir -p "$0"; echo $$ >"$0/cgroup.procs"; exec unshare --cgroup "$@"`,
			dir,
		}
		if found := agenttest.Scan(t, config).Matching(agenttest.Match{Reason: api.SubPathStale}); len(found) != 1 {
			t.Errorf("from %s, want the finding of the agent's own pod, have %v", dir, found)
		}
	}
}
