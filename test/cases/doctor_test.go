//go:build linux

package cases

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

func TestDoctor(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	s := n.scene(t)
	v := s.volume(sim.Secret, k("one"))
	s.pod.Start(t, sim.ContainerSpec{Command: sim.App("watch-dir", "/config/k"), Mounts: []sim.Mount{v.At("/config")}, UID: 1000}).
		WaitLine(t, "ready")

	// Nothing listens on this server's port.
	kubeconfig := filepath.Join(sim.TempDir(t), "kubeconfig")
	agenttest.Must(
		t,
		os.WriteFile(
			kubeconfig,
			[]byte(`{"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
		"clusters": [{"name": "c", "cluster": {"server": "https://`+closedPort(t)+`"}}]}`),
			0o600,
		),
	)

	for name, test := range map[string]struct {
		config agenttest.Config
		// fails maps each check that must fail to a part of its fix.
		fails map[string]string
	}{
		"all is well":       {config: n.runConfig("--state.dir=" + sim.TempDir(t))},
		"four capabilities": {config: dropping(t, n.Config(), "-all,+bpf,+perfmon,+sys_ptrace,+dac_read_search")},
		"no BPF": {dropping(t, n.Config(), "-bpf,-sys_admin"),
			map[string]string{"CAP_BPF": "add BPF", "tracer tracepoint": "no errno"}},
		"no ptrace": {dropping(t, n.Config(), "-sys_ptrace"),
			map[string]string{"CAP_SYS_PTRACE": "add SYS_PTRACE", "processes": "CAP_SYS_PTRACE"}},
		"a wrong root": {n.Config("--kubelet.root=" + n.Etc), map[string]string{"kubelet root": "--kubelet.root"}},
		"no API server": {n.Config("--kubeconfig="+kubeconfig, "--node.name=node"),
			map[string]string{"Kubernetes API": "check the address"}},
	} {
		t.Run(name, func(t *testing.T) {
			result := agenttest.Run(t, test.config, "doctor")
			failed := strings.Split("\n"+result.Stdout, "\nFAIL  ")[1:]
			if want := min(len(test.fails), 1); result.Code != want || len(failed) != len(test.fails) {
				t.Fatalf("want status %d and failures %v, have %+v", want, test.fails, result)
			}
			for check, fix := range test.fails {
				_, from, found := strings.Cut(result.Stdout, "FAIL  "+check)
				if lines := strings.SplitN(from, "\n", 3); !found || !strings.Contains(lines[0]+lines[1], fix) {
					t.Errorf("want %s to fail and name %q:\n%s", check, fix, result.Stdout)
				}
			}
		})
	}
}

// closedPort returns an address that refuses connections. Its socket stays bound
// without listening, or a parallel test's agent could be given the same port.
func closedPort(t *testing.T) string {
	t.Helper()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	agenttest.Must(t, err)
	t.Cleanup(func() { unix.Close(fd) })
	agenttest.Must(t, unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := unix.Getsockname(fd)
	agenttest.Must(t, err)
	return fmt.Sprint("127.0.0.1:", bound.(*unix.SockaddrInet4).Port)
}
