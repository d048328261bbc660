//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/pkg/client"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
)

// programNode is the node that a trial's pod runs on.
type programNode interface {
	nodeName() string
	dial(ctx context.Context, pod *corev1.Pod, address string) (net.Conn, error)
	readFile(t *testing.T, name string) (string, error)
	modTime(t *testing.T, name string) time.Time
	// allow stretches a time by how much slower the node is than this machine.
	allow(time.Duration) time.Duration
}

// labNode is the lab's own node, which the tests reach directly.
type labNode struct{ *lab.Node }

func (labNode) nodeName() string { return "" } // the scheduler has no other

func (n labNode) dial(ctx context.Context, pod *corev1.Pod, address string) (net.Conn, error) {
	return n.DialContainer(ctx, containerID(pod), "tcp", address)
}

func (n labNode) readFile(t *testing.T, name string) (string, error) {
	content, err := os.ReadFile(n.Path(t, name))
	return string(content), err
}

func (n labNode) modTime(t *testing.T, name string) time.Time {
	info, err := os.Lstat(n.Path(t, name))
	agenttest.Must(t, err)
	return info.ModTime()
}

func (labNode) allow(d time.Duration) time.Duration { return d }

const guestSlowdown = 4

// guestNode is reached through port-forward and the toolbox pod.
type guestNode struct{ site *site }

func (n guestNode) nodeName() string { return n.site.node }

// dial starts a kubectl for each connection, since one ends when a connection is refused.
func (n guestNode) dial(ctx context.Context, pod *corev1.Pod, address string) (net.Conn, error) {
	_, port, _ := strings.Cut(address, ":")
	forward := n.site.Node.Command(
		"kubectl",
		"-n",
		pod.Namespace,
		"port-forward",
		"--address=127.0.0.1",
		pod.Name,
		":"+port,
	)
	out, err := forward.StdoutPipe()
	if err == nil {
		err = n.site.Node.Launch(forward)
	}
	if err != nil {
		return nil, err
	}
	conn := &forwarded{kubectl: forward}
	var local string
	if _, err = fmt.Fscanf(out, "Forwarding from %s", &local); err == nil {
		conn.Conn, err = n.site.Node.Dial(ctx, "tcp", local)
	}
	if err != nil {
		conn.stop()
		return nil, fmt.Errorf("port-forward to %s: %w", pod.Name, err)
	}
	return conn, nil
}

type forwarded struct {
	net.Conn
	kubectl *exec.Cmd
}

func (f *forwarded) Close() error {
	defer f.stop()
	return f.Conn.Close()
}

func (f *forwarded) stop() {
	_ = f.kubectl.Process.Kill() // it may have ended
	_ = f.kubectl.Wait()         // it reports the kill
}

func (n guestNode) run(command ...string) (string, error) {
	inToolbox := []string{"-n", n.site.Name, "exec", "toolbox", "--"}
	return n.site.Node.Output(n.site.Node.Command("kubectl", append(inToolbox, command...)...))
}

func (n guestNode) readFile(_ *testing.T, name string) (string, error) {
	return n.run("cat", "/host"+name)
}

func (n guestNode) modTime(t *testing.T, name string) time.Time {
	out, err := n.run("stat", "-c", "%Y", "/host"+name)
	agenttest.Must(t, err)
	seconds, err := strconv.ParseInt(strings.TrimSpace(out), 10, 64)
	agenttest.Must(t, err)
	return time.Unix(seconds+1, 0)
}

func (guestNode) allow(d time.Duration) time.Duration { return guestSlowdown * d }

// requirePrograms plays the quick rows of TestPrograms in a guest, as many at once as emulation can carry.
func (s *site) requirePrograms() {
	requireContains(s.t, s.agentMetrics(), `mountsight_tracer_info{tracer="fentry"} 1`)
	node := guestNode{s}
	agentPod := &corev1.Pod{ObjectMeta: named(s.agentPod())}
	agentPod.Namespace = agentNamespace
	transport := &http.Transport{DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
		return node.dial(ctx, agentPod, address)
	}}
	defer transport.CloseIdleConnections()
	agent := client.New(chartAPI, &http.Client{Transport: transport})

	rows := slices.DeleteFunc(programRows(), func(row programRow) bool { return !row.quick })
	results, places := make([]programResult, len(rows)), make(chan struct{}, 2)
	var running sync.WaitGroup
	for i, row := range rows {
		places <- struct{}{}
		running.Go(func() {
			defer func() { <-places }()
			s.t.Run(row.program.id+"/"+row.id, func(t *testing.T) {
				results[i] = programResult{row: row, version: row.program.version(t)}
				trial := &programTrial{kubectlPlugin: *s.kubectlPlugin, row: row, api: agent, on: node}
				trial.scene = &scene{Namespace: s.Node.Namespace(t), t: t}
				trial.start()
				results[i].changes = trial.changes()
			})
		})
	}
	running.Wait()
	s.t.Log("\n" + programTable(results))
}
