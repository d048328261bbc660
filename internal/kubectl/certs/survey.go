// Package certs gathers the certificates that containers have, follows their chains across pods, and
// answers the questions of a CA's rotation.
package certs

import (
	"cmp"
	"context"
	"hash/maphash"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/fix"
	"github.com/mountsight/mountsight/internal/kubectl/release"
	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/internal/view/workload"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/pkg/client"
)

// Scope says which certificates a survey is about.
type Scope struct {
	// Namespace is "" for all.
	Namespace, Selector string
	Targets             fix.Targets
	// Leaving adds the terminating pods, which may still serve.
	Leaving bool
}

// Item is one file in one container.
type Item struct {
	api.Certificate
	// ServedNotAfter is the end of the leaf that the program presented, and Probe says how the handshakes went.
	ServedNotAfter time.Time `json:"servedNotAfter,omitzero"`
	Probe          string    `json:"probe,omitempty"`
	// Match is "yes" or "unknown" in the answer to a question about a CA. Reason then says why.
	Match Match `json:"match,omitempty"`
	// OnDisk is set if the file on disk is a match too, so that no restart would help.
	OnDisk bool `json:"onDisk,omitempty"`

	// versions is nil from an agent that is too old.
	versions *api.Versions
	// served has the chains that its readers presented, other than those of the pod's other files.
	served [][]api.X509
	// inScope is false for one that is only there to complete others' chains.
	inScope bool
}

// Unseen is a volume that may have certificates which are not listed.
type Unseen struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	Volume    string `json:"volume"`
	Reason    string `json:"reason"`
}

// Survey is what the agents know.
type Survey struct {
	Unseen []Unseen
	status.Coverage

	items []*Item
	// ports has those that each container declares, by the UID of its pod's directory and its name.
	ports map[[2]string][]uint16
	// lists keeps one copy of each list of certificates, however many nodes have it.
	lists map[uint64][]api.X509
	seed  maphash.Seed
}

// Take asks the agents.
func Take(ctx context.Context, c *agents.Client, scope Scope) (*Survey, error) {
	s := &Survey{ports: map[[2]string][]uint16{}, lists: map[uint64][]api.X509{}, seed: maphash.MakeSeed()}
	pods := cluster.PodsByNode{}
	err := c.EachLivePod(
		ctx,
		scope.Namespace,
		metav1.ListOptions{LabelSelector: scope.Selector},
		func(pod *corev1.Pod) {
			if pod.DeletionTimestamp == nil || scope.Leaving {
				s.notePorts(pod)
				pods.Add(pod)
			}
		},
	)
	if err == nil {
		err = scope.Targets.Check(ctx, c.Cluster, scope.Namespace, pods)
	}
	if err != nil {
		return nil, err
	}
	answers := map[string]agents.Answer{}
	q := agents.Question{Filter: client.Filter{Namespace: scope.Namespace}, Certificates: true}
	err = c.AskEach(ctx, pods.Nodes(), q, func(node string, a agents.Answer) {
		on := pods.On(node)
		if slices.ContainsFunc(on, scope.Targets.Concern) {
			answers[node] = a.WithoutItems()
		}
		if a.Err == nil {
			s.add(on, a.Certificates, scope.Targets)
		}
	})
	s.add(pods.On(""), nil, scope.Targets)
	s.Coverage = status.CoverageOf(answers)
	slices.SortFunc(s.Unseen, func(a, b Unseen) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.Volume, b.Volume))
	})
	return s, err
}

// notePorts leaves out a pod on the node's network, where a port may be another program's.
func (s *Survey) notePorts(pod *corev1.Pod) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, port := range c.Ports {
			if id := [2]string{cluster.DirectoryUID(pod), c.Name}; !pod.Spec.HostNetwork &&
				cmp.Or(port.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP {
				s.ports[id] = append(s.ports[id], uint16(port.ContainerPort))
			}
		}
	}
}

func (s *Survey) add(pods []*corev1.Pod, said []api.Certificate, targets fix.Targets) {
	byPod := map[string][]api.Certificate{}
	for _, c := range said {
		byPod[c.PodUID] = append(byPod[c.PodUID], c)
	}
	for _, pod := range pods {
		// unread has an entry for each volume that the agent knows.
		unread := map[string]string{}
		for _, c := range byPod[cluster.DirectoryUID(pod)] {
			if c.Key == "" {
				unread[c.Volume] = c.Reason
				continue
			}
			unread[c.Volume] += ""
			item := &Item{Certificate: c, versions: c.Versions}
			item.Namespace, item.Pod, item.Workload, item.Versions = pod.Namespace, pod.Name, workload.Of(pod), nil
			item.Object = cmp.Or(c.Object, "volume/"+c.Volume)
			item.inScope = targets.Cover(pod, c.Object) || c.Object == "" && covers(targets, pod, c.Volume)
			for _, version := range item.versions.All() {
				s.share(version)
			}
			s.items = append(s.items, item)
		}
		s.noteUnseen(pod, unread, targets)
	}
}

// covers says whether the targets are about anything in a volume.
func covers(targets fix.Targets, pod *corev1.Pod, name string) bool {
	return targets.Cover(pod, "") || slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.Name == name && slices.ContainsFunc(release.VolumeSources(v),
			func(source release.Source) bool { return targets.Cover(pod, source.String()) })
	})
}

func (s *Survey) noteUnseen(pod *corev1.Pod, unread map[string]string, targets fix.Targets) {
	for _, v := range pod.Spec.Volumes {
		why, known := unread[v.Name]
		sources := release.VolumeSources(v)
		mounted := len(sources) > 0 && slices.ContainsFunc(release.UsesOf(pod, sources[0].Target),
			func(u release.Use) bool { return u.Volume != nil && u.Volume.Name == v.Name })
		switch {
		case known || !mounted:
		case pod.Status.Phase == corev1.PodPending:
			why = "the pod has not started"
		default:
			why = "the agent says nothing of this volume; if that lasts, upgrade it, or check its kubelet root"
		}
		if why != "" && !layout.IsServiceAccountVolume(v.Name) && covers(targets, pod, v.Name) {
			s.Unseen = append(s.Unseen, Unseen{pod.Namespace, pod.Name, v.Name, why})
		}
	}
}

// share also drops what an agent cannot have meant.
func (s *Survey) share(version *api.Contents) {
	version.Leaves = slices.DeleteFunc(
		version.Leaves,
		func(at int) bool { return at < 0 || at >= len(version.Certificates) },
	)
	version.Partial = version.Partial || len(version.Certificates) == 0
	var hash maphash.Hash
	hash.SetSeed(s.seed)
	for _, c := range version.Certificates {
		maphash.WriteComparable(&hash, c)
	}
	if known := s.lists[hash.Sum64()]; slices.Equal(known, version.Certificates) {
		version.Certificates = known
	} else {
		s.lists[hash.Sum64()] = version.Certificates
	}
}

// Spoilt says whether a workload has a file that it could not start on.
func (s *Survey) Spoilt(namespace, workload string) bool {
	return slices.ContainsFunc(s.items, func(c *Item) bool {
		return c.IsSpoilt() && c.Namespace == namespace && c.Workload == workload
	})
}

// IsSpoilt says whether the file cannot be used, and that matters.
func (c Item) IsSpoilt() bool { return c.Invalid != "" && !c.Accepted }

// FirstEnd is zero, and so sorts first, if the end is not known: it could be any day.
func (c Item) FirstEnd() time.Time {
	if c.Stale || c.DiskNotAfter.IsZero() || c.ReadNotAfter.Before(c.DiskNotAfter) && !c.ReadNotAfter.IsZero() {
		return c.ReadNotAfter
	}
	return c.DiskNotAfter
}

func soonestFirst(a, b Item) int {
	return cmp.Or(a.FirstEnd().Compare(b.FirstEnd()), cmp.Compare(a.Namespace, b.Namespace),
		cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.Container, b.Container), cmp.Compare(a.Volume, b.Volume),
		cmp.Compare(a.Key, b.Key))
}

func (c *Item) name(x api.X509) { c.Subject, c.Issuer, c.Serial = x.Subject, x.Issuer, x.Serial }

// present lists the version on disk, and the others that the container has.
func (c *Item) present() (versions []*api.Contents) {
	if c.versions == nil {
		return nil
	} else if c.versions.Disk == nil {
		return c.versions.Held
	}
	return append(slices.Clone(c.versions.Held), c.versions.Disk)
}
