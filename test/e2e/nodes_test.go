//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
)

// environment is a kind of node. docs/install.md lists them.
type environment struct {
	name string
	// env returns the LAB_* settings of the node under test.
	env func(*testing.T) []string
	// kernel is set for a guest, and second for another node on this kernel.
	kernel string
	second bool
	// root is the kubelet's, if not the usual one.
	root string
	// more runs what only this environment can show, after the shared scenarios.
	more func(*site)
}

func settings(env ...string) func(*testing.T) []string {
	return func(*testing.T) []string { return env }
}

var environments = []environment{
	{name: "usual", kernel: "6.12", more: (*site).requireUsualNode},
	{name: "crun", kernel: "6.12", env: settings("LAB_RUNTIME=crun"), more: (*site).requireQuietStop},
	{name: "linux-5.10", kernel: "5.10", more: (*site).requireMemlockNamed},
	{name: "two-nodes", second: true, more: (*site).requireBothNodes},
	{name: "gvisor", env: withGVisor, more: (*site).requireSandboxUnknown},
	{name: "user-namespace", env: withUserNamespaces},
	{name: "other-root", root: "/var/lib/k0s/kubelet", more: (*site).requireWrongRootNamed},
	{name: "linked-root", env: settings("LAB_ROOT_TARGET=/var/lib/data/kubelet")},
}

func unpack(t *testing.T, args ...string) (bin string) {
	script := filepath.Join(agenttest.ModuleRoot(t), "test", "guest", "unpack")
	return filepath.Join(lab.Fetch(t, script, args...), "usr", "bin")
}

// withGVisor runs runsc under runc's shim, since Debian has not gVisor's own. That shim
// waits for each command's output to end, and the processes that runsc leaves would keep it open.
func withGVisor(t *testing.T) []string {
	wrapper := filepath.Join(t.TempDir(), "runtime")
	agenttest.Must(t, os.WriteFile(wrapper, fmt.Appendf(nil, `#!/bin/sh
case " $* " in
*" create "*) ! grep -q 'container-type":"sandbox' config.json || exec >/dev/null 2>&1 ;;
*" start "*) exec >/dev/null 2>&1 ;;
esac
exec %s --network=none "$@"
`, filepath.Join(unpack(t, "trixie", "amd64", "runsc"), "runsc")), 0o700))
	return []string{"LAB_OTHER_RUNTIME=" + wrapper}
}

// withUserNamespaces takes containerd 2 and runc 1.2 or later.
func withUserNamespaces(t *testing.T) []string {
	return []string{
		"LAB_USER_NAMESPACES=1",
		"LAB_PATH=" + unpack(t, "sid", "amd64", "containerd") + ":" + os.Getenv("LAB_NEW_RUNC"),
	}
}

// TestNodes installs the chart on each kind of node. Run it with make e2e-nodes.
func TestNodes(t *testing.T) {
	image := buildImage(t)
	for _, e := range environments {
		t.Run(e.name, func(t *testing.T) {
			s := e.start(t, image)
			s.playScenarios()
			if e.more != nil {
				e.more(s)
			}
		})
	}
}

func (e environment) start(t *testing.T, image string) *site {
	var own []string
	if e.env != nil {
		own = e.env(t)
	}
	s := &site{environment: e, node: lab.NodeName}
	first := []string{"LAB_POD_NETWORK=1", "LAB_ROOT=" + s.kubeletRoot()}
	if e.kernel == "" {
		first = append(first, own...)
	}
	node := ownNode(t, lab.Config{Env: first})
	node.ImportImage(t, image)
	if e.kernel != "" {
		s.node = lab.SecondName
		node.JoinGuest(t, e.kernel, append(own, "LAB_SYNC=10s"), image)
	} else if e.second {
		s.node = lab.SecondName
		node.Join(t, image)
	}
	s.kubectlPlugin = newKubectlPlugin(&scene{Namespace: node.Namespace(t), t: t})
	t.Log(s.kubectl("get", "nodes", "-o", "wide"))
	values := slices.Clone(gateValues)
	values[0] = strings.TrimSuffix(values[0], ",hostNetwork=true")
	if e.kernel != "" {
		// Under emulation the tracer takes minutes to load, and a healthy process seconds to run.
		values = append(values,
			"--set=livenessProbe.initialDelaySeconds=600,grace.rearm=10s,grace.sync=1m",
			"--set=grace.reload="+(guestSlowdown*graceReload).String(),
			// The first node may not be able to grant what the guest's agent asks for.
			`--set=nodeSelector.kubernetes\.io/hostname=`+s.node)
	}
	installImported(t, node, append(values, "--set=kubeletRoot="+s.kubeletRoot()))
	return s
}
