package kubectl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/pkg/client"
)

const (
	agentLabelKey, agentLabelValue = "app.kubernetes.io/name", "mountsight"
	agentLabel                     = agentLabelKey + "=" + agentLabelValue
	apiPortName                    = "api"
	defaultAPIPort                 = 9754
	// maxParallelAsks bounds the port-forwards that are open at once.
	maxParallelAsks = 32
	askTimeout      = 10 * time.Second
	// progressEvery is how often a long round of questions says how far it is.
	progressEvery = 2 * time.Second
)

var (
	errNoAgent  = errors.New("no running pod there has the label " + agentLabel)
	errOldAgent = errors.New("upgrade the agents: this one is too old for the plugin")
)

// agent is where one node's answers come from.
type agent struct {
	namespace, pod string
	port           int32
	// daemonSet is its pod's controller, if that is a DaemonSet and the pod shares the node's processes.
	daemonSet *metav1.OwnerReference
}

// answer is what one node's agent said, or why it said nothing.
type answer struct {
	// findings are the whole node's: one without a pod can explain a pod's hop.
	findings     []api.Finding
	deliveries   []api.Delivery
	volumes      []api.Volume
	certificates []api.Certificate
	history      []api.Record
	blind        []api.BlindSpot
	err          error
}

// question says what to ask of each agent.
type question struct {
	filter client.Filter
	// object and keys narrow the deliveries.
	object string
	keys   []string
	// past narrows the history, and workload narrows it further. With a nil past none is asked for.
	past     *client.Filter
	workload string

	findings, deliveries, volumes, certificates bool
}

// findAgents returns the running agents by node. It lists them again only after one has failed to answer.
func (c *cluster) findAgents(ctx context.Context) (map[string]agent, error) {
	if c.agents != nil {
		return c.agents, nil
	}
	options := metav1.ListOptions{LabelSelector: agentLabel}
	agents := map[string]agent{}
	namespaces := map[string]bool{}
	err := c.eachLivePod(ctx, c.agentNamespace, options, func(pod *corev1.Pod) {
		if pod.Status.Phase != corev1.PodRunning {
			return
		}
		namespaces[pod.Namespace] = true
		if _, have := agents[pod.Spec.NodeName]; !have || pod.DeletionTimestamp == nil {
			agents[pod.Spec.NodeName] = agent{pod.Namespace, pod.Name, apiPort(pod), daemonSetOf(pod)}
		}
	})
	switch {
	case apierrors.IsForbidden(err) && c.agentNamespace == "":
		return nil, fmt.Errorf("find the agents: name their namespace with --agent-namespace: %w", err)
	case err != nil:
		return nil, fmt.Errorf("find the agents: %w", err)
	case len(namespaces) > 1:
		// Anyone can put the label on a pod, so do not guess which to believe.
		return nil, fmt.Errorf("pods in several namespaces (%s) have the label %s: choose one with --agent-namespace",
			text.List(slices.Sorted(maps.Keys(namespaces))), agentLabel)
	}
	c.agents = agents
	return agents, nil
}

func apiPort(pod *corev1.Pod) int32 {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.Name == apiPortName {
				return port.ContainerPort
			}
		}
	}
	return defaultAPIPort
}

// askNodes has an answer for each node, which may be an error.
func (c *cluster) askNodes(ctx context.Context, nodes []string, q question) (map[string]answer, error) {
	answers := map[string]answer{}
	ask := func(_ string, a agent) answer { return c.ask(ctx, a, q, api.DigestList{}) }
	return answers, c.eachAgent(ctx, nodes, ask, func(node string, a answer) { answers[node] = a })
}

// eachAgent asks several nodes at once, and passes their answers to visit one at a time.
func (c *cluster) eachAgent(
	ctx context.Context, nodes []string, ask func(node string, a agent) answer, visit func(node string, a answer),
) error {
	if len(nodes) == 0 {
		return nil
	}
	agents, err := c.findAgents(ctx)
	if err != nil {
		return err
	}
	var asks errgroup.Group
	var visiting sync.Mutex
	asks.SetLimit(maxParallelAsks)
	done, saidAt := 0, time.Now()
	for _, node := range nodes {
		asks.Go(func() error {
			said := answer{err: errNoAgent}
			if a, found := agents[node]; found {
				said = ask(node, a)
			}
			visiting.Lock()
			defer visiting.Unlock()
			if said.err != nil {
				c.agents = nil
			}
			visit(node, said)
			if done++; len(nodes) > maxParallelAsks && time.Since(saidAt) >= progressEvery {
				fmt.Fprintf(c.progress, "asked %d of %d nodes\n", done, len(nodes))
				saidAt = time.Now()
			}
			return nil
		})
	}
	return asks.Wait()
}

// brief is what is worth keeping of an answer once its items have been added up.
func (a answer) brief() answer {
	return answer{findings: a.findings, history: a.history, blind: a.blind, err: a.err}
}

func (c *cluster) ask(ctx context.Context, a agent, q question, digests api.DigestList) answer {
	said, err := c.tryAsking(ctx, a, q, digests)
	if err != nil {
		return answer{err: fmt.Errorf("agent %s/%s: %w", a.namespace, a.pod, err)}
	}
	return said
}

func (c *cluster) tryAsking(ctx context.Context, a agent, q question, digests api.DigestList) (answer, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, askTimeout, fmt.Errorf("no answer within %s", askTimeout))
	defer cancel()
	forward, err := c.openTunnel(ctx, a)
	if err != nil {
		return answer{}, err
	}
	agentAPI := client.New(fmt.Sprintf("http://127.0.0.1:%d", a.port), &http.Client{Transport: forward})
	var said answer
	if q.deliveries {
		var list api.DeliveryList
		list, err = agentAPI.QueryDeliveries(ctx,
			client.DeliveryQuery{Filter: q.filter, Object: q.object, Keys: q.keys, Digests: digests})
		said.deliveries, said.blind = list.Items, list.Blind
	} else if q.findings {
		// An agent that is too old has findings too. Asking about no pod shows whether this is one.
		_, err = agentAPI.Deliveries(ctx, client.Filter{PodUID: "none"}, "")
	}
	if err == nil && q.volumes {
		var list api.VolumeList
		list, err = agentAPI.Volumes(ctx, q.filter)
		said.volumes = list.Items
	}
	if err == nil && q.certificates {
		var list api.CertificateList
		list, err = agentAPI.Certificates(ctx, q.filter)
		said.certificates, said.blind = list.Items, list.Blind
	}
	if err == nil && q.past != nil {
		var list api.RecordList
		list, err = agentAPI.History(ctx, *q.past, q.workload)
		said.history = list.Items
	}
	// Findings come last, so that they include the one behind a failed hop.
	if err == nil && q.findings {
		var list api.FindingList
		list, err = agentAPI.Findings(ctx, client.Filter{})
		said.findings, said.blind = list.Items, list.Blind
	}
	if errors.Is(err, client.ErrNoRoute) {
		err = errOldAgent
	} else if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // the URL is only the tunnel's
	}
	return said, err
}
