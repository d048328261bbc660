package agents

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
	// MaxParallel bounds the port-forwards that are open at once.
	MaxParallel = 32
	askTimeout  = 10 * time.Second
	// progressEvery is how often a long round of questions says how far it is.
	progressEvery = 2 * time.Second
)

var errNoAnswer = fmt.Errorf("no answer within %s", askTimeout)

// Answer is what one node's agent said, or why it said nothing.
type Answer struct {
	// Findings are the whole node's: one without a pod can explain a pod's hop.
	Findings     []api.Finding
	Deliveries   []api.Delivery
	Volumes      []api.Volume
	Certificates []api.Certificate
	History      []api.Record
	Blind        []api.BlindSpot
	Err          error
}

// Question says what to ask of each agent.
type Question struct {
	Filter client.Filter
	// Object and keys narrow the deliveries.
	Object string
	Keys   []string
	// Past narrows the history, and workload narrows it further. With a nil past none is asked for.
	Past     *client.Filter
	Workload string

	Findings, deliveries, Volumes, Certificates bool
}

// AskNodes has an answer for each node, which may be an error.
func (c *Client) AskNodes(ctx context.Context, nodes []string, q Question) (map[string]Answer, error) {
	answers := map[string]Answer{}
	return answers, c.AskEach(ctx, nodes, q, func(node string, a Answer) { answers[node] = a })
}

// AskEach is AskNodes for answers that are too large to keep. visit gets one at a time.
func (c *Client) AskEach(ctx context.Context, nodes []string, q Question, visit func(node string, a Answer)) error {
	return c.eachAgent(ctx, nodes, func(_ string, a agent) Answer { return c.ask(ctx, a, q, api.DigestList{}) }, visit)
}

// eachAgent asks several nodes at once, and passes their answers to visit one at a time.
func (c *Client) eachAgent(
	ctx context.Context, nodes []string, ask func(node string, a agent) Answer, visit func(node string, a Answer),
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
	asks.SetLimit(MaxParallel)
	done, saidAt := 0, time.Now()
	for _, node := range nodes {
		asks.Go(func() error {
			said := Answer{Err: ErrNoAgent}
			if a, found := agents[node]; found {
				said = ask(node, a)
			}
			visiting.Lock()
			defer visiting.Unlock()
			if said.Err != nil {
				c.found = nil
			}
			visit(node, said)
			if done++; len(nodes) > MaxParallel && time.Since(saidAt) >= progressEvery {
				fmt.Fprintf(c.Progress, "asked %d of %d nodes\n", done, len(nodes))
				saidAt = time.Now()
			}
			return nil
		})
	}
	return asks.Wait()
}

// WithoutItems is what is worth keeping of an answer once its items have been added up.
func (a Answer) WithoutItems() Answer {
	return Answer{Findings: a.Findings, History: a.History, Blind: a.Blind, Err: a.Err}
}

func (c *Client) ask(ctx context.Context, a agent, q Question, digests api.DigestList) Answer {
	said, err := c.tryAsking(ctx, a, q, digests)
	if err != nil {
		return Answer{Err: fmt.Errorf("agent %s/%s: %w", a.namespace, a.pod, err)}
	}
	if c.Plain {
		said.dropGateFlags()
	}
	return said
}

func (c *Client) tryAsking(ctx context.Context, a agent, q Question, digests api.DigestList) (Answer, error) {
	if a.down != "" {
		return Answer{}, errors.New(a.down)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, askTimeout, errNoAnswer)
	defer cancel()
	forward, err := c.openTunnel(ctx, a)
	if err != nil {
		return Answer{}, err
	}
	agentAPI := client.New(fmt.Sprintf("http://127.0.0.1:%d", a.port), &http.Client{Transport: forward})
	var said Answer
	if q.deliveries {
		var list api.DeliveryList
		list, err = agentAPI.QueryDeliveries(ctx,
			client.DeliveryQuery{Filter: q.Filter, Object: q.Object, Keys: q.Keys, Digests: digests})
		said.Deliveries, said.Blind = list.Items, list.Blind
	} else if q.Findings {
		// An agent that is too old has findings too. Asking about no pod shows whether this is one.
		_, err = agentAPI.Deliveries(ctx, client.Filter{PodUID: "none"}, "")
	}
	if err == nil && q.Volumes {
		var list api.VolumeList
		list, err = agentAPI.Volumes(ctx, q.Filter)
		said.Volumes = list.Items
	}
	if err == nil && q.Certificates {
		var list api.CertificateList
		list, err = agentAPI.CertificateVersions(ctx, q.Filter)
		said.Certificates, said.Blind = list.Items, list.Blind
	}
	if err == nil && q.Past != nil {
		var list api.RecordList
		list, err = agentAPI.History(ctx, *q.Past, q.Workload)
		said.History = list.Items
	}
	// Findings come last, so that they include the one behind a failed hop.
	if err == nil && q.Findings {
		var list api.FindingList
		list, err = agentAPI.Findings(ctx, client.Filter{})
		said.Findings, said.Blind = list.Items, list.Blind
	}
	if errors.Is(err, client.ErrNoRoute) {
		err = ErrTooOld
	} else if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // the URL is only the tunnel's
	}
	return said, err
}

// ByPod has the deliveries by pod UID.
func (a Answer) ByPod() map[string][]api.Delivery {
	byPod := map[string][]api.Delivery{}
	for _, d := range a.Deliveries {
		byPod[d.PodUID] = append(byPod[d.PodUID], d)
	}
	return byPod
}
