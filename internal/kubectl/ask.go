package kubectl

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/pkg/client"
)

const (
	// maxParallelAsks bounds the port-forwards that are open at once.
	maxParallelAsks = 32
	askTimeout      = 10 * time.Second
	// progressEvery is how often a long round of questions says how far it is.
	progressEvery = 2 * time.Second
)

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

// askNodes has an answer for each node, which may be an error.
func (c *agentClient) askNodes(ctx context.Context, nodes []string, q question) (map[string]answer, error) {
	answers := map[string]answer{}
	ask := func(_ string, a agent) answer { return c.ask(ctx, a, q, api.DigestList{}) }
	return answers, c.eachAgent(ctx, nodes, ask, func(node string, a answer) { answers[node] = a })
}

// eachAgent asks several nodes at once, and passes their answers to visit one at a time.
func (c *agentClient) eachAgent(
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
				c.found = nil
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

func (c *agentClient) ask(ctx context.Context, a agent, q question, digests api.DigestList) answer {
	said, err := c.tryAsking(ctx, a, q, digests)
	if err != nil {
		return answer{err: fmt.Errorf("agent %s/%s: %w", a.namespace, a.pod, err)}
	}
	return said
}

func (c *agentClient) tryAsking(ctx context.Context, a agent, q question, digests api.DigestList) (answer, error) {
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

func (a answer) byPod() map[string][]api.Delivery {
	byPod := map[string][]api.Delivery{}
	for _, d := range a.deliveries {
		byPod[d.PodUID] = append(byPod[d.PodUID], d)
	}
	return byPod
}
