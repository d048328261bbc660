//go:build linux

package cases

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

func TestScanWhereNoAgentHasRun(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	healthy, frozen, emptied := n.scene(t), n.scene(t), n.scene(t)
	healthy.pod.Run(t, "watch-dir", healthy.volume(sim.Secret, k("one")))
	if result := agenttest.Run(t, n.Config(), "scan"); result.Code != 0 || result.Stdout+result.Stderr == "" {
		t.Errorf("want status 0 and a word for a healthy node, have %+v", result)
	}
	mentions(t, agenttest.Run(t, n.Config(), "scan", "-o", "json").Stdout, `"items"`, "[]")

	frozen.freezesSubPath(sim.Secret)
	v := emptied.volume(sim.ConfigMap, k("one"))
	emptied.pod.Run(t, "read-once", v)
	agenttest.Must(t, v.TearDown())
	v.Update(t, k("two"))

	found := agenttest.Scan(t, n.Config())
	if len(found) != 2 ||
		found[0].Reason != api.MountDetached || found[0].Cause != api.Emptied || found[0].Pod != emptied.pod.Name ||
		found[1].Reason != api.SubPathStale || found[1].Cause != api.Frozen || found[1].Pod != frozen.pod.Name {
		t.Fatalf("want MountDetached/Emptied and then SubPathStale/Frozen, have:\n%v", found)
	}
	table := agenttest.Run(t, n.Config(), "scan")
	if table.Code != 1 {
		t.Errorf("the status is %d, want 1", table.Code)
	}
	unwrapped := strings.Join(strings.Fields(table.Stdout), " ")
	for _, f := range found {
		mentions(t, unwrapped, string(f.Reason), string(f.Severity), f.Pod, f.Volume, f.Remedy)
	}
}

func TestScanIsCleanWithOnlyInfo(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.record(t,
		project{firstID, n.Root + "/pods/0e1f2a3b-0000-4000-8000-000000000000/volumes/kubernetes.io~empty-dir/cache"})
	if found := agenttest.Scan(t, n.Config()); len(found) != 1 || found[0].Severity != api.Info {
		t.Errorf("want one finding at info, have:\n%v", found)
	}
}

func TestScanSaysWhenItSeesNoProcess(t *testing.T) {
	t.Parallel()
	sim.NeedIsolation(t)
	n := newNode(t)
	n.scene(t).freezesSubPath(sim.ConfigMap)
	config := n.Config()
	config.Prefix = []string{agenttest.NeedProgram(t, "unshare"), "--pid", "--fork", "--mount-proc"}
	mentions(t, agenttest.Run(t, config, "scan").Stderr, "No pod has a visible process", "hostPID")
	config.Env = []string{"KUBERNETES_SERVICE_HOST=127.0.0.1"}
	if result := agenttest.Run(t, config, "scan"); result.Code != 2 ||
		!strings.Contains(result.Stderr, "sees only its own processes") {
		t.Errorf("want status 2 in a pod without hostPID, have %+v", result)
	}
}

func TestRootThroughLinkOrBindMount(t *testing.T) {
	t.Parallel()
	for name, alias := range map[string]func(root, path string) error{
		"symlink": os.Symlink,
		"bind mount": func(root, path string) error {
			if err := os.Mkdir(path, 0o755); err != nil {
				return err
			}
			return unix.Mount(root, path, "", unix.MS_BIND, "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sim.NeedIsolation(t)
			store, root := sim.TempDir(t), filepath.Join(sim.TempDir(t), "kubelet")
			agenttest.Must(t, alias(store, root))
			n := &node{Node: sim.NewNode(t, sim.Options{Root: root})}
			n.start(t, "--grace.sync=4s")
			n.scene(t).losesWatch(sim.ConfigMap)
			s := n.scene(t)
			s.freezesSubPath(sim.ConfigMap)
			s.opens(api.SubPathStale, api.Frozen, api.Warning)
		})
	}
}

// dropping runs the agent as root without some capabilities.
func dropping(t *testing.T, config agenttest.Config, capabilities string) agenttest.Config {
	t.Helper()
	config.Prefix = []string{agenttest.NeedProgram(t, "setpriv"), "--bounding-set=" + capabilities, "--inh-caps=-all"}
	return config
}

// refuses requires a failure with one line of explanation, not counting the log.
func refuses(t *testing.T, config agenttest.Config, subcommand string, parts ...string) agenttest.Result {
	t.Helper()
	result := agenttest.Run(t, config, subcommand)
	var lines []string
	for line := range strings.Lines(result.Stdout + result.Stderr) {
		if !strings.Contains(line, "level=INFO") {
			lines = append(lines, line)
		}
	}
	if result.Code <= 0 || len(lines) != 1 {
		t.Fatalf("want a failure and one line, have %+v", result)
	}
	mentions(t, lines[0], parts...)
	return result
}

var anyPorts = []string{"--web.listen-address=127.0.0.1:0", "--api.listen-address=127.0.0.1:0"}

func TestMistakesGetOneLine(t *testing.T) {
	t.Parallel()
	n := sim.NewNode(t, sim.Options{AllowPlain: true})
	missing := filepath.Join(n.Etc, "missing")

	t.Run("scan of a wrong root", func(t *testing.T) {
		for _, root := range []string{missing, n.Etc} {
			if result := refuses(
				t, n.Config("--kubelet.root="+root), "scan", root, "--kubelet.root",
			); result.Code != 2 {
				t.Errorf("the status is %d, want 2", result.Code)
			}
		}
	})
	t.Run("a busy port", func(t *testing.T) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		agenttest.Must(t, err)
		defer listener.Close()
		for _, flag := range []string{"--web.listen-address", "--api.listen-address"} {
			config := n.Config(anyPorts...).With("--tracer=none", flag+"="+listener.Addr().String())
			refuses(t, config, "run", listener.Addr().String(), flag)
		}
	})
	t.Run("a bad value", func(t *testing.T) {
		refuses(t, n.Config(anyPorts...).With("--tracer=magic"), "run", "magic", "tracepoint")
		refuses(t, n.Config(anyPorts...).With("--grace.reload=0s"), "run", "grace.reload")
	})
	t.Run("a tracer without its capability", func(t *testing.T) {
		sim.NeedIsolation(t)
		config := dropping(t, n.Config(anyPorts...).With("--tracer=tracepoint"), "-bpf,-sys_admin")
		refuses(t, config, "run", "BPF")
	})
}

func TestAutoFallsBackWithoutBPF(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.use(agenttest.Start(t, dropping(t, n.runConfig("--tracer=auto"), "-bpf,-perfmon,-sys_admin")))
	n.agent.WaitLine(t, "tracepoint", "BPF")
	n.agent.WaitMetric(t, 1, "mountsight_tracer_info", "tracer=none")
	n.agent.WaitMetric(t, 1, "mountsight_tracer_degraded")
	s := n.scene(t)
	s.freezesSubPath(sim.ConfigMap)
	s.opens(api.SubPathStale, api.Frozen, api.Warning)
}

func TestFourCapabilitiesSuffice(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.startWith(t, dropping(t, n.runConfig(), "-all,+bpf,+perfmon,+sys_ptrace,+dac_read_search"))
	s := n.scene(t)
	v := s.volume(sim.Secret, k("one"))
	c := s.pod.Start(t,
		sim.ContainerSpec{Command: sim.App("watch-once", "/config/k"), Mounts: []sim.Mount{v.At("/config")}, UID: 1000})
	s.hop(api.HopRead, api.OK)
	s.swap(v, k("two"))
	blames(t, s.opens(api.WatchLost, api.NotRearmed, api.Warning), c)
}

func TestRootAppearsLate(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	agenttest.Must(t, os.RemoveAll(n.Root))
	n.use(agenttest.Launch(t, n.runConfig()))
	n.agent.WaitLine(t, n.Root, "--kubelet.root")
	if _, err := n.agent.Get(n.agent.WebAddress, "/healthz"); err != nil {
		t.Errorf("it is not alive: %v", err)
	}
	if _, err := n.agent.Get(n.agent.WebAddress, "/readyz"); err == nil {
		t.Error("it is ready without a root")
	}
	s := n.scene(t)
	n.agent.WaitReady(t)
	s.losesWatch(sim.Secret)
}
