package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/test/agenttest"
)

// guestBoot bounds the time from starting QEMU to a Ready node.
const guestBoot = 15 * time.Minute

// Join adds a second node on this machine's kernel, with the first one's images and any archives.
func (n *Node) Join(t testing.TB, archives ...string) {
	t.Helper()
	second := New(t, Config{Env: []string{"LAB_JOIN=" + n.dir(), "LAB_POD_NETWORK=1"}})
	for _, archive := range append(n.images(t), archives...) {
		second.ImportImage(t, archive)
	}
}

// JoinGuest is Join for a node in QEMU. See the script guest-node. env holds LAB_* settings.
func (n *Node) JoinGuest(t testing.TB, kernel string, env []string, archives ...string) {
	t.Helper()
	script := filepath.Join(agenttest.ModuleRoot(t), "test", "lab", "guest-node")
	Fetch(t, script, kernel)
	cmd := n.Command(script, slices.Concat([]string{kernel}, n.images(t), archives)...)
	cmd.Env = slices.Concat(cmd.Env, env, []string{
		"LAB_JOIN=" + n.dir(), "LAB_DIR=" + filepath.Join(n.dir(), SecondName), "HOME=" + os.Getenv("HOME"),
		"TMPDIR=" + n.dir(),
	})
	log, err := os.Create(filepath.Join(n.dir(), "log", SecondName+".log"))
	agenttest.Must(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	agenttest.Must(t, n.Launch(cmd))
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()

	agenttest.Within(t, guestBoot, func() error {
		if len(ended) > 0 {
			t.Fatalf("the guest ended (%v):\n%s", <-ended, n.Log(t, SecondName))
		}
		node, err := n.Client.CoreV1().Nodes().Get(t.Context(), SecondName, metav1.GetOptions{})
		ready := func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}
		if err == nil && !slices.ContainsFunc(node.Status.Conditions, ready) {
			err = fmt.Errorf("the guest is not Ready: %v", node.Status.Conditions)
		}
		return err
	})
}

func (n *Node) images(t testing.TB) []string {
	archives, err := filepath.Glob(filepath.Join(n.dir(), "images", "*.tar"))
	agenttest.Must(t, err)
	return archives
}

// Fetch runs a script that downloads, outside any lab, and returns what it printed.
func Fetch(t testing.TB, script string, args ...string) string {
	t.Helper()
	out, err := output(exec.Command(script, args...))
	agenttest.Must(t, err)
	return strings.TrimSpace(out)
}
