//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
)

// request is an entry of the API server's audit log.
type request struct {
	Stage, Verb, RequestURI string
	User                    struct{ Username string }
	ObjectRef               struct{ Resource, Namespace, Name string }
}

// agentRequests returns what the API server has received from the test's agent.
func agentRequests(t *testing.T, node *lab.Node) []request {
	t.Helper()
	var requests []request
	for line := range strings.Lines(node.Log(t, "audit")) {
		if !strings.HasSuffix(line, "\n") {
			break // still being written
		}
		var r request
		agenttest.Must(t, json.Unmarshal([]byte(line), &r))
		if r.Stage == "RequestReceived" && r.User.Username == "system:serviceaccount:kube-system:"+account(t) {
			requests = append(requests, r)
		}
	}
	return requests
}

func tally(requests []request) map[string]int {
	counts := map[string]int{}
	for _, r := range requests {
		counts[r.Verb+" "+r.ObjectRef.Resource]++
	}
	return counts
}

// TestAPILoad is the source of the figures in docs/api-load.md.
func TestAPILoad(t *testing.T) {
	const pods, volumesPerPod, sources = 6, 10, 29
	const objects = sources + 1 // every token volume also uses kube-root-ca.crt
	node := sharedNode(t)
	s := &scene{Namespace: node.Namespace(t), t: t}
	source := func(i int) string { return fmt.Sprint("source-", i%sources) }
	editAll := func(value string) {
		for i := range sources {
			s.Apply(configMap(source(i), data{"key": value}))
		}
	}
	editAll("old")
	s.Apply(secret("unwatched", nil))
	var all []*corev1.Pod
	for i := range pods {
		pod := podWith(fmt.Sprint("load-", i), fromConfigMap(source(0)), app("idle"))
		addVolume(pod, "secret", fromSecret("unwatched"))
		for j := range volumesPerPod {
			addVolume(pod, fmt.Sprint("v", j), fromConfigMap(source(i*volumesPerPod+j)))
		}
		all = append(all, pod)
	}
	s.Start(all...)

	s.agent = observe(t, node, withAPI(t, node))
	agenttest.Eventually(t, func() error {
		got := tally(agentRequests(t, node))
		if got["list configmaps"] != 1+objects || got["watch configmaps"] != 1 || got["watch pods"] != 1 ||
			got["watch csinodes"] != 1 || got["watch namespaces"] != 1 {
			return fmt.Errorf("want a list for each of %d objects, and one watch each for them all, the pods, "+
				"their namespace and the CSINode; have %v", objects, got)
		}
		return nil
	})
	atStart := agentRequests(t, node)
	t.Logf("with %d ConfigMaps: %v at the start, then %.3f renewals a second", objects, tally(atStart),
		renewalsPerSecond(t, atStart))
	for _, r := range atStart {
		byName := r.ObjectRef.Name != "" && r.ObjectRef.Resource != "secrets"
		shared := r.Verb == "watch" && r.ObjectRef.Resource == "configmaps" && r.ObjectRef.Namespace == s.Name
		if !byName && !shared && !strings.Contains(r.RequestURI, "fieldSelector=spec.nodeName%3D"+lab.NodeName) {
			t.Errorf("the agent asked for more than its node uses: %s %s", r.Verb, r.RequestURI)
		}
	}

	editAll("new")
	s.agent.WaitMetric(t, pods*(volumesPerPod+1), "mountsight_swaps_total", "volume_type=configmap")
	s.agent.WaitMetric(t, float64(len(atStart)+sources), "mountsight_api_requests_total")
	if more := tally(agentRequests(t, node)[len(atStart):]); len(more) != 1 || more["list configmaps"] != sources {
		t.Errorf("want one request for each of %d edits, have %v", sources, more)
	}

	// An object that no pod uses, written as often as a leader's lock, ends the shared watch and costs no answer.
	for i := range 200 {
		s.Apply(configMap("leader", data{"renewed": fmt.Sprint(i)}))
	}
	s.agent.WaitLine(t, "one by one", s.Name)
	s.awaitObject(all[0], s.Apply(configMap(source(0), data{"key": "newer"})), api.OK)
	s.agent.WaitMetric(t, 1+objects, "mountsight_api_requests_total", "verb=watch", "resource=configmaps")
}

// renewalsPerSecond is the rate at which an idle agent opens its watches again,
// given the lifetimes that it asked for.
func renewalsPerSecond(t *testing.T, requests []request) float64 {
	var watches float64
	var lifetimes time.Duration
	for _, r := range requests {
		if r.Verb == "watch" {
			address, err := url.Parse(r.RequestURI)
			agenttest.Must(t, err)
			lifetime, err := time.ParseDuration(address.Query().Get("timeoutSeconds") + "s")
			agenttest.Must(t, err)
			watches, lifetimes = watches+1, lifetimes+lifetime
		}
	}
	return watches / (lifetimes.Seconds() / watches)
}
