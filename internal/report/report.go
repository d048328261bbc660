// Package report words the judgement, in snapshots that outputs can keep and read
// on any goroutine. Times in a snapshot are wall times.
package report

import (
	"cmp"
	"crypto/sha256"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

// Request narrows a snapshot. Empty fields match everything.
type Request struct {
	Namespace, Pod, PodUID string
	// Volumes asks for the hops too, and Details for their keys and rollouts.
	Volumes, Details bool
	// Deliveries asks for those of Object, or with "" for all.
	Deliveries bool
	Object     string
	// Keys leaves out the object's other keys.
	Keys []string
	// Digests stand in for objects that the agent does not watch.
	Digests []api.Digests
	// Certificates asks for those, and Versions for their chains too.
	Certificates, Versions bool
	// Scrape lets a heavy pod's volumes and certificates be some seconds old.
	Scrape bool
	// Sizes asks for those of the model's tables, which takes a pass over all of it.
	Sizes bool
	// History asks for the records of Workload, or with "" for all.
	History  bool
	Workload string
	// Paged asks for only as many pods as take a moment. Rest then asks for more of them, and for nothing else.
	Paged bool
	Rest  []string
}

// pageCost is how much of the model one page covers, by model.Pod.Cost. A page has at least one pod.
const pageCost = 256 << 10

// Pages yields an answer a few pods at a time, so that neither the agent's events nor its
// memory wait on the whole. It yields nil, and ends, if ask does.
func Pages(ask func(Request) *Snapshot, request Request) iter.Seq[*Snapshot] {
	return func(yield func(*Snapshot) bool) {
		request.Paged = true
		for {
			page := ask(request)
			if !yield(page) || page == nil || len(page.Rest) == 0 {
				return
			}
			request.Rest = page.Rest
		}
	}
}

func (r Request) matches(namespace, pod, uid string) bool {
	return (r.Namespace == "" || r.Namespace == namespace) && (r.Pod == "" || r.Pod == pod) &&
		(r.PodUID == "" || r.PodUID == uid)
}

// Covers says whether the request is about a pod of a workload.
func (r Request) Covers(namespace, pod, uid, workload string) bool {
	return r.matches(namespace, pod, uid) && (r.Workload == "" || r.Workload == workload)
}

// Snapshot is the agent's answer at one moment.
type Snapshot struct {
	// Findings are worst first.
	Findings     []finding.Finding
	Volumes      []api.Volume
	Deliveries   []api.Delivery
	Certificates []api.Certificate
	History      []api.Record
	Sizes        map[string]int
	// Rest has the UIDs of the pods that a paged answer has yet to cover.
	Rest  []string
	Blind []api.BlindSpot
	// API is set if the agent uses the Kubernetes API, and Connected if that works.
	API, Connected bool
}

// Items returns the findings as the API serves them.
func (s *Snapshot) Items() []api.Finding {
	items := make([]api.Finding, len(s.Findings))
	for i := range s.Findings {
		items[i] = s.Findings[i].Finding
	}
	return items
}

// Judge gives the verdict on a pod.
type Judge func(*model.Pod, delivery.Question) delivery.Verdict

// Take makes a snapshot. open are the findings that hold now.
func Take(n *model.Node, judge Judge, open []finding.Finding, request Request) *Snapshot {
	s := &Snapshot{
		Volumes: []api.Volume{}, Deliveries: []api.Delivery{}, Certificates: []api.Certificate{},
		API: n.API, Connected: n.Cluster.Connected(), Blind: n.BlindSpots, Rest: request.Rest,
	}
	b := builder{Node: n, failures: failuresOf(open)}
	question := delivery.Question{Object: request.Object, Keys: request.Keys, Offered: offered(n.Key, request.Digests)}
	question.NoDeliveries = !request.Deliveries
	if request.Rest == nil {
		s.Findings, s.Rest = b.findings(open, request), podsFor(n, request)
	}
	for cost := 0; len(s.Rest) > 0 && (!request.Paged || cost < pageCost); s.Rest = s.Rest[1:] {
		if pod := n.Pods[s.Rest[0]]; pod != nil {
			b.pod, b.spoilt = pod, pod.IsSpoilt()
			b.add(s, judge(pod, question), request)
			cost += pod.Cost()
		}
	}
	return s
}

func (b builder) findings(open []finding.Finding, request Request) (matching []finding.Finding) {
	for _, f := range open {
		involved := slices.ContainsFunc(f.Involves, func(place finding.Place) bool {
			pod := b.Node.Pods[place.PodUID]
			return pod != nil && request.matches(pod.Namespace, pod.Name, pod.UID)
		})
		if involved || request.matches(f.Namespace, f.Pod, f.PodUID) {
			f.Since = b.wall(f.Since)
			matching = append(matching, f)
		}
	}
	return matching
}

// podsFor lists the UIDs of the pods that a request is about, in order.
func podsFor(n *model.Node, request Request) (uids []string) {
	if !request.Volumes && !request.Deliveries && !request.Certificates {
		return nil
	}
	for uid, pod := range n.Pods {
		if !pod.SeenAt.IsZero() && request.matches(pod.Namespace, pod.Name, uid) {
			uids = append(uids, uid)
		}
	}
	slices.SortFunc(uids, func(first, second string) int {
		a, b := n.Pods[first], n.Pods[second]
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
	})
	return uids
}

func (b builder) add(s *Snapshot, verdict delivery.Verdict, request Request) {
	for _, d := range verdict.Deliveries {
		if request.Deliveries {
			s.Deliveries = append(s.Deliveries, b.delivery(d))
		}
	}
	for _, v := range verdict.Volumes {
		if request.Certificates {
			s.Certificates = append(s.Certificates, b.certificates(v, request.Versions)...)
		}
		if request.Volumes {
			s.Volumes = append(s.Volumes, b.volume(v, request.Details))
		}
	}
}

// offered puts a caller's hashes under the node's key. The API has checked their length.
func offered(key digest.Key, list []api.Digests) map[fact.Ref]*fact.Object {
	objects := make(map[fact.Ref]*fact.Object, len(list))
	for _, d := range list {
		kind, name, _ := strings.Cut(d.Object, "/")
		o := &fact.Object{
			Ref: fact.Ref{
				Kind:      kind,
				Namespace: d.Namespace,
				Name:      name,
			},
			UID:             d.UID,
			ResourceVersion: d.ResourceVersion,
			WrittenAt:       d.WrittenAt,
			DataWrittenAt:   d.DataWrittenAt,
			Keys:            make(map[string]digest.Sum, len(d.SHA256)),
		}
		for name, hash := range d.SHA256 {
			o.Keys[name] = key.OfHash([sha256.Size]byte(hash))
		}
		o.Binary = make(map[string]bool, len(d.Binary))
		for _, name := range d.Binary {
			o.Binary[name] = true
		}
		objects[o.Ref] = o
	}
	return objects
}

// builder words the verdict on one pod.
type builder struct {
	Node     *model.Node
	pod      *model.Pod
	failures failures
	// spoilt is set if the pod has a certificate that it could not start on.
	spoilt bool
}

func (b builder) wall(t time.Time) time.Time { return b.Node.Wall(t) }
