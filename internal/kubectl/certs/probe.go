package certs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mountsight/mountsight/internal/view/group"
	"github.com/mountsight/mountsight/pkg/api"
)

// Limits on a probe.
const (
	ProbeTimeout = time.Minute
	maxParallel  = 32
	maxPorts     = 32 // of one file's readers
	maxNames     = 16 // on one port
)

// Dialer connects to a port of a pod. The connection closes when ctx ends.
type Dialer func(ctx context.Context, namespace, pod string, port uint16) (net.Conn, error)

// endpoint is a port of a pod, and what it presented.
type endpoint struct {
	port uint16
	// items are the files of the processes that listen there.
	items  []*Item
	chains [][]api.X509
	// err is the gravest failure of a handshake.
	err error
}

// Probe asks the programs themselves, and corrects the items by what they present.
func (s *Survey) Probe(ctx context.Context, dial Dialer) {
	ctx, cancel := context.WithTimeoutCause(ctx, ProbeTimeout,
		fmt.Errorf("the probe's %s ran out; name fewer targets", ProbeTimeout))
	defer cancel()
	var probes errgroup.Group
	probes.SetLimit(maxParallel)
	pods := group.By(s.items, func(c *Item) string { return c.PodUID })
	endpoints := make([][]*endpoint, len(pods))
	for i, items := range pods {
		endpoints[i] = s.endpoints(items)
		for _, e := range endpoints[i] {
			probes.Go(func() error {
				e.ask(ctx, func(ctx context.Context) (net.Conn, error) {
					return dial(ctx, items[0].Namespace, items[0].Pod, e.port)
				})
				return nil
			})
		}
	}
	_ = probes.Wait() // each keeps its own error
	for i, items := range pods {
		for _, item := range items {
			if item.inScope && item.mayBeServed() {
				item.compare(endpoints[i], items)
			}
		}
	}
}

// known lists the leaves that the file has, or is known to have had.
func (c *Item) known() []api.X509 { return leavesOf(c.versions.All()...) }

func (c *Item) mayBeServed() bool {
	if c.versions == nil || c.State == api.Unused {
		return false
	}
	return c.versions.Closed || c.Invalid != "" && len(c.versions.All()) == 0 ||
		slices.ContainsFunc(c.known(), func(leaf api.X509) bool { return !leaf.ClientOnly })
}

func (s *Survey) endpoints(items []*Item) (endpoints []*endpoint) {
	for _, item := range items {
		if !item.inScope || !item.mayBeServed() {
			continue
		}
		ports := item.versions.Ports
		if len(ports) == 0 { // the agent has no BPF, or has not looked since the program began to listen
			ports = s.ports[[2]string{item.PodUID, item.Container}]
		}
		for _, port := range ports[:min(len(ports), maxPorts)] {
			at := slices.IndexFunc(endpoints, func(e *endpoint) bool { return e.port == port })
			if at < 0 {
				at, endpoints = len(endpoints), append(endpoints, &endpoint{port: port})
			}
			endpoints[at].items = append(endpoints[at].items, item)
		}
	}
	return endpoints
}

// hosts are the names by which a client could ask for a leaf.
func hosts(leaf api.X509) (names []string) {
	for name := range strings.FieldsSeq(leaf.Hosts) {
		names = append(names, strings.Replace(name, "*", "mountsight-probe", 1))
	}
	if name, named := strings.CutPrefix(leaf.Subject, "CN="); named && len(names) == 0 {
		name, _, _ = strings.Cut(name, ",")
		names = append(names, name)
	}
	return names
}

// ask makes one handshake without a name, and one for each name of the files' leaves.
func (e *endpoint) ask(ctx context.Context, dial dialer) {
	var ofFiles [][]string
	for _, item := range e.items {
		var own []string
		for _, leaf := range item.known() {
			own = append(own, hosts(leaf)...)
		}
		ofFiles = append(ofFiles, own)
	}
	// Each file gets its first name in before any gets its second.
	names := []string{""}
	for turn := range maxNames {
		for _, own := range ofFiles {
			if turn < len(own) && !slices.Contains(names, own[turn]) && len(names) < maxNames {
				names = append(names, own[turn])
			}
		}
	}
	for _, name := range names {
		chain, err := presented(ctx, dial, name)
		switch {
		case err == nil:
			e.chains = append(e.chains, chain)
		case errors.Is(err, errNoLeaf), errors.Is(err, errHungUp): // another name may do
			e.err = cmp.Or(e.err, err)
		default:
			e.err = err
			return
		}
	}
}

// failed says whether the port may present something that was not seen.
func (e *endpoint) failed() bool {
	switch {
	case errors.Is(e.err, errNoLeaf):
		return len(e.chains) == 0
	case errors.Is(e.err, errSilent):
		return len(e.chains) > 0 // many protocols wait for more before they answer
	default:
		return e.err != nil && !errors.Is(e.err, errNotTLS) && !errors.Is(e.err, errHungUp)
	}
}

func alike(a, b api.X509) bool {
	return a.Subject == b.Subject && a.Subject != "" ||
		slices.ContainsFunc(hosts(a), func(name string) bool { return slices.Contains(hosts(b), name) })
}

// sighting is a chain on a port.
type sighting struct {
	port  uint16
	chain []api.X509
}

// compare works out what the handshakes say of one file.
func (c *Item) compare(endpoints []*endpoint, pod []*Item) {
	var current, older, strange []sighting
	var notes []string
	failed, alone := false, true
	for _, e := range endpoints {
		if !slices.Contains(e.items, c) {
			continue
		}
		if failed = failed || e.failed(); e.failed() || len(e.chains) == 0 {
			notes = append(notes, fmt.Sprintf("port %d: %v", e.port, e.err))
		}
		for _, chain := range e.chains {
			leaf, seen := chain[0], sighting{e.port, chain}
			like := func(own api.X509) bool { return alike(own, leaf) }
			switch {
			case slices.Contains(leavesOf(c.versions.Disk), leaf):
				current = append(current, seen)
			case slices.ContainsFunc(pod, func(other *Item) bool {
				return other != c && other.versions != nil && other.Container == c.Container && other.State != api.Unused &&
					slices.Contains(leavesOf(other.versions.Disk), leaf)
			}):
			case slices.Contains(c.known(), leaf) || slices.ContainsFunc(c.known(), like):
				older = append(older, seen)
			case !slices.ContainsFunc(pod, func(other *Item) bool {
				return other.Container == c.Container && slices.ContainsFunc(other.known(),
					func(own api.X509) bool { return alike(own, leaf) })
			}):
				strange = append(strange, seen)
			}
		}
	}
	for _, other := range pod {
		alone = alone && (other == c || other.Container != c.Container || !other.mayBeServed())
	}
	// A renewal may change every name. Where the file's own leaf is served too, a strange one is only a default.
	if alone && len(current)+len(older) == 0 && c.versions.Paired {
		older, strange = strange, nil
	}
	c.settle(current, older, strange, notes, failed)
}

func (c *Item) settle(current, older, strange []sighting, notes []string, failed bool) {
	for _, seen := range slices.Concat(current, older, strange) {
		c.served = append(c.served, seen.chain)
	}
	soonest := func(all []sighting) (seen sighting, leaf api.X509) {
		seen = slices.MinFunc(all, func(a, b sighting) int { return a.chain[0].NotAfter.Compare(b.chain[0].NotAfter) })
		c.ServedNotAfter = seen.chain[0].NotAfter
		return seen, seen.chain[0]
	}
	said := ""
	switch v := c.versions; {
	case len(older) > 0:
		seen, leaf := soonest(older)
		said = fmt.Sprintf("port %d presents %s with serial %s, which is not the one on disk", seen.port, leaf.Subject,
			leaf.Serial)
		if !c.Stale || !v.Witnessed || c.ReadNotAfter.IsZero() || leaf.NotAfter.Before(c.ReadNotAfter) {
			c.ReadNotAfter, c.Link = leaf.NotAfter, "leaf"
			c.name(leaf)
		}
		if c.Invalid == "" && (!c.Stale || !v.Witnessed) {
			c.Reason = "the program has not taken up the file on disk"
		}
		c.Stale, c.State = true, api.Failed
	case len(current) > 0:
		seen, leaf := soonest(current)
		said = fmt.Sprintf("port %d presents the one on disk", seen.port)
		// A process that was seen with an old version may use it elsewhere, as a client.
		if !failed && !v.Witnessed && c.Invalid == "" {
			c.Stale, c.State, c.Accepted, c.Reason, c.ReadNotAfter = false, api.OK, false, "", c.DiskNotAfter
			v.Held, v.Complete = nil, true
			c.name(leaf)
		}
	case len(strange) > 0:
		seen, leaf := soonest(strange)
		said = fmt.Sprintf("port %d presents %s, which may come from this file", seen.port, leaf.Subject)
		if failed = failed || !v.Closed; v.Closed { // nothing else shows what a keystore has
			c.ReadNotAfter, c.Link = leaf.NotAfter, "leaf"
			c.name(leaf)
		}
	case len(notes) == 0:
		said = "no port that its readers are known to listen on presents it"
	}
	c.Probe = strings.TrimPrefix(strings.Join(append([]string{said}, notes...), "; "), "; ")
	if failed && !c.Stale && c.Invalid == "" {
		c.State, c.versions.Complete, c.Reason = api.Unknown, false, "the probe could not tell what the program presents"
	}
}
