// Package lab runs a real one-node Kubernetes for tests, through the
// minicluster script beside it. It needs root. See docs/testing.md.
package lab

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/mountsight/mountsight/test/agenttest"
)

// Facts about every lab.
const (
	NodeName = "lab"
	// SecondName is the node that Join or JoinGuest adds.
	SecondName   = "second"
	KubeletRoot  = "/var/lib/kubelet"
	StaticPods   = "/var/lib/static-pods"
	BusyboxImage = "localhost/busybox:lab"
)

// SyncFrequency is how often the kubelet syncs each pod, before its jitter of
// up to 50%.
const SyncFrequency = 2 * time.Second

// Patience bounds a wait on the kubelet, whose longest back-off is two minutes.
const Patience = 3 * time.Minute

// Service is a program of the node that a test can stop.
type Service string

// Services.
const (
	Kubelet   Service = "kubelet"
	APIServer Service = "apiserver"
)

//go:embed minicluster configure.sh
var scripts embed.FS

// Config chooses a lab. The zero value is the default Kubernetes with the
// kubelet root on the machine's disk.
type Config struct {
	Version string
	// SmallDisk puts the kubelet root on a 320 MiB XFS of its own.
	SmallDisk bool
	// Env holds further LAB_* settings of the script, as NAME=VALUE.
	Env []string
}

// Node is a running lab. Its methods are safe for concurrent use.
type Node struct {
	// Client is the cluster's administrator.
	Client kubernetes.Interface

	dynamic  dynamic.Interface
	home     string
	env      []string
	janitor  *exec.Cmd
	lifeline io.Closer
}

// Start boots a lab and waits until its node is Ready. The lab is removed by
// Close, or when this process ends in any way.
func Start(config Config) (*Node, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("the lab needs root")
	}
	home, err := os.MkdirTemp("", "mountsight-lab-")
	if err != nil {
		return nil, err
	}
	n := &Node{home: home}
	n.env = append(os.Environ(), "LAB_DIR="+n.dir(), "LAB_SYNC="+SyncFrequency.String())
	if config.SmallDisk {
		n.env = append(n.env, "LAB_SMALL_DISK=1")
	}
	n.env = append(n.env, config.Env...)
	if err := n.startJanitor(); err != nil {
		return nil, errors.Join(err, os.RemoveAll(home))
	}
	if _, err = output(n.minicluster("up", config.Version)); err == nil {
		err = n.connect()
	}
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// New starts a lab that lasts as long as the test.
func New(t testing.TB, config Config) *Node {
	t.Helper()
	n, err := Start(config)
	agenttest.Must(t, err)
	t.Cleanup(func() { agenttest.Must(t, n.Close()) })
	return n
}

// startJanitor starts the process that removes the lab once its input ends,
// which also happens when the test panics, times out or is killed.
func (n *Node) startJanitor() (err error) {
	if err := os.CopyFS(n.home, scripts); err != nil {
		return err
	}
	n.janitor = exec.Command("sh", "-c", `cat; bash "$0/minicluster" down && rm -rf "$0"`, n.home)
	n.janitor.Env, n.janitor.Stderr = n.env, os.Stderr
	n.janitor.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of Ctrl-C's reach
	if n.lifeline, err = n.janitor.StdinPipe(); err != nil {
		return err
	}
	return n.janitor.Start()
}

// Close ends every process of the lab and deletes its files.
func (n *Node) Close() error {
	if err := errors.Join(n.lifeline.Close(), n.janitor.Wait()); err != nil {
		return fmt.Errorf("removing the lab in %s: %w", n.home, err)
	}
	return nil
}

// StopService stops a service until StartService, even over a power cut.
func (n *Node) StopService(t testing.TB, s Service) {
	t.Helper()
	mustOutput(t, n.minicluster("stop", string(s)))
}

// StartService lets a service run and waits until it is healthy.
func (n *Node) StartService(t testing.TB, s Service) {
	t.Helper()
	mustOutput(t, n.minicluster("start", string(s)))
}

// PowerCut ends every process and mount, then boots from what is on the disk.
func (n *Node) PowerCut(t testing.TB) {
	t.Helper()
	mustOutput(t, n.minicluster("kill-node"))
	mustOutput(t, n.minicluster("up"))
}

// AddImage makes an image of busybox plus the given programs and their
// libraries, with each program in /bin, and returns the image's name.
func (n *Node) AddImage(t testing.TB, name string, programs ...string) string {
	t.Helper()
	mustOutput(t, n.minicluster(append([]string{"add-image", name}, programs...)...))
	return "localhost/" + name + ":lab"
}

// ImportImage loads an OCI or Docker archive under the names that it carries.
func (n *Node) ImportImage(t testing.TB, archive string) {
	t.Helper()
	n.Run(t, "ctr", "-n", "k8s.io", "images", "import", archive)
}

// Log returns the log of a service so far. "audit" is the API server's record
// of the requests made by service accounts.
func (n *Node) Log(t testing.TB, s Service) string {
	t.Helper()
	log, err := os.ReadFile(filepath.Join(n.dir(), "log", string(s)+".log"))
	agenttest.Must(t, err)
	return string(log)
}

func (n *Node) dir() string { return filepath.Join(n.home, "lab") }

func (n *Node) minicluster(args ...string) *exec.Cmd {
	cmd := exec.Command("bash", append([]string{filepath.Join(n.home, "minicluster")}, args...)...)
	cmd.Env = n.env
	return cmd
}

func output(cmd *exec.Cmd) (string, error) { return collect(cmd, (*exec.Cmd).Start) }

func mustOutput(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	_, err := output(cmd)
	agenttest.Must(t, err)
}

// collect runs cmd to its end and returns its standard output.
func collect(cmd *exec.Cmd, start func(*exec.Cmd) error) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := start(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", strings.Join(cmd.Args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout.String(), err
}
