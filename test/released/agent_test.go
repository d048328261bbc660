//go:build linux

package released

import (
	"bytes"
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

func TestMain(m *testing.M) { sim.Main(m.Run) }

// newNode returns a node that needs no root, with a healthy pod "web" in the namespace "shop".
func newNode(t *testing.T) (*sim.Node, *sim.Volume) {
	t.Helper()
	node := sim.NewNode(t, sim.Options{AllowPlain: true})
	pod := node.AddPodWith(t, sim.PodSpec{Name: "web", Namespace: "shop", UID: webUID})
	volume := pod.AddVolume(t, sim.ConfigMap, "config", sim.Files{"k": "one"})
	return node, volume
}

const webUID = "0e1f2a3b-0000-4000-8000-000000000001"

// breakVolume causes a warning that one look at the disk can find.
func breakVolume(t *testing.T, volume *sim.Volume) {
	t.Helper()
	volume.Stall()
	agenttest.Must(t, os.RemoveAll(filepath.Join(volume.Dir, volume.Generation(t))))
}

func TestAgentExitCodes(t *testing.T) {
	t.Parallel()
	node, volume := newNode(t)
	var facts []string
	run := func(situation, command string, flags ...string) {
		result := agenttest.Run(t, node.Config(flags...), command)
		facts = append(facts, fmt.Sprintf("%s %s: %d", command, situation, result.Code))
	}
	wrongRoot := "--kubelet.root=" + node.Etc

	run("of a healthy node", "scan")
	run("of a wrong root", "scan", wrongRoot)
	run("with a failing check", "doctor", wrongRoot)
	run("with an address that it cannot use", "run", "--tracer=none", "--web.listen-address=127.0.0.1:65536")
	for _, command := range []string{"run", "scan", "doctor"} {
		run("with a bad flag value", command, "--grace.sync=soon")
		run("--help", command, "--help")
	}
	for _, argument := range []string{"--version", "no-such-command"} {
		facts = append(facts, fmt.Sprintf("%s: %d", argument, agenttest.Run(t, agenttest.Config{}, argument).Code))
	}

	for name, signal := range map[string]syscall.Signal{"SIGTERM": syscall.SIGTERM, "SIGINT": syscall.SIGINT} {
		agent := agenttest.Start(t, node.Config("--tracer=none"))
		agent.Signal(t, signal)
		facts = append(facts, fmt.Sprintf("run after %s: %d", name, agent.WaitExit(t)))
		agent.Kill() // Tells the harness that it is meant to be gone.
	}

	breakVolume(t, volume)
	run("with a warning", "scan")
	run("with a warning, as JSON", "scan", "-o", "json")
	requirePinned(t, "agent-exit-codes.txt", facts)
}

// TestDoctorPasses stands apart because only a node with root and BPF passes every check.
func TestDoctorPasses(t *testing.T) {
	t.Parallel()
	sim.NeedIsolation(t)
	node := sim.NewNode(t, sim.Options{})
	agent := agenttest.Start(t, node.Config())
	if agent.Metric(t, "mountsight_tracer_degraded") == 1 {
		agenttest.Unavailable(t, "needs BPF:\n%s", agent.Tail())
	}
	if result := agenttest.Run(t, node.Config(), "doctor"); result.Code != 0 {
		t.Errorf("doctor exited 0 on a working node, and now: %+v", result)
	}
}

func TestRoutes(t *testing.T) {
	t.Parallel()
	node, volume := newNode(t)
	breakVolume(t, volume)
	agent := agenttest.Start(t, node.Config("--tracer=none"))
	agent.WaitFinding(t, agenttest.Match{Pod: "web"})

	webRoutes := []string{"/metrics", "/healthz", "/readyz"}
	apiRoutes := []string{"/api/v1/findings", "/api/v1/volumes", "/api/v1/deliveries"}
	var facts []string
	for _, path := range webRoutes {
		facts = append(facts, "web "+answer(t, agent.WebAddress, path))
	}
	for _, path := range apiRoutes {
		// The web port is open to the network, and must not serve the API.
		facts = append(facts, "api "+answer(t, agent.APIAddress, path), "web "+answer(t, agent.WebAddress, path))
	}
	for _, query := range []string{
		"", "?namespace=shop", "?namespace=other", "?pod=web", "?pod=other", "?podUID=" + webUID, "?podUID=other",
	} {
		findings := decode[api.FindingList](t, agent, apiRoutes[0]+query)
		volumes := decode[api.VolumeList](t, agent, apiRoutes[1]+query)
		deliveries := decode[api.DeliveryList](t, agent, apiRoutes[2]+query)
		facts = append(facts,
			fmt.Sprintf("api GET %s%s lists %d", apiRoutes[2], query, len(deliveries.Items)),
			fmt.Sprintf("api GET %s%s lists %d", apiRoutes[0], query, len(findings.Items)),
			fmt.Sprintf("api GET %s%s lists %d", apiRoutes[1], query, len(volumes.Items)))
	}
	requirePinned(t, "routes.txt", facts)
}

// answer describes the status and the media type that a path is answered with.
func answer(t *testing.T, address, path string) string {
	t.Helper()
	client := http.Client{Timeout: agenttest.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + address + path)
	agenttest.Must(t, err)
	defer response.Body.Close()
	mediaType, _, err := mime.ParseMediaType(response.Header.Get("Content-Type"))
	agenttest.Must(t, err)
	return fmt.Sprintf("GET %s answers %d %s", path, response.StatusCode, mediaType)
}

// decode requires an answer to have no field that the public type lacks.
func decode[List api.FindingList | api.VolumeList | api.DeliveryList](
	t *testing.T, agent *agenttest.Agent, path string,
) List {
	t.Helper()
	body, err := agent.Get(agent.APIAddress, path)
	agenttest.Must(t, err)
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	var list List
	agenttest.Must(t, decoder.Decode(&list))
	return list
}
