// Package delivery is the one place that decides how far a change has come. Of makes a
// value from a pod's observations, and writes nothing. The rules, the API, the metrics
// and the plugin's exit code all read that value.
//
// A key has reached a container when:
//
//  1. disk: the kubelet's volume has the bytes that the API has (disk.go);
//  2. container: the container's mounts show the volume's bytes (mount.go);
//  3. read: every process that holds the key and can be using it (part.go) has these
//     bytes (read.go) and knows which keys there are (directory.go), something in the
//     container has them if anything had older ones, and no process can have others
//     unseen (unseen.go, copy.go).
//
// The package knows no grace, severity or wording. A hop that is behind is pending, and
// names the places where it stopped. Package report shows it as failed once a rule has
// opened a finding there. One that only a restart can mend, and that no rule reports,
// has failed at once.
//
// It also says what would become of the next change (outlook.go), and which
// certificate each container has (certificate.go).
package delivery

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

// Question narrows a verdict, and brings what only the caller knows.
type Question struct {
	// Object leaves out the volumes and variables of other objects, and Keys the object's other keys.
	Object string
	Keys   []string
	// NoDeliveries leaves those out, and Trouble the keys that have not changed and cannot expire.
	NoDeliveries, Trouble bool
	// Offered are objects as a caller has read them. Their digests are to be compared with fact.File.Hash.
	Offered map[fact.Ref]*fact.Object
	// Withheld are those of them about which the caller is to be told nothing.
	Withheld map[fact.Ref]bool
}

// Verdict is the judgement of one pod. It points into the model, so it must not outlive that state.
type Verdict struct {
	Volumes    []Volume
	Deliveries []Delivery
	// Mounts are those that no longer follow their volume, and Variables the objects that have changed under a container.
	Mounts    []FrozenMount
	Variables []StaleVariables
	Refused   []RefusedWatch
	// Guesses are the comparisons with offered Secrets that it would give away.
	Guesses []model.Guess
	// Matches are the keys of offered objects that a container's variables are current with.
	Matches []Match
}

// Match says which keys of an object a container took as variables.
type Match struct {
	Container *model.Container
	Ref       fact.Ref
	Keys      []string
}

// judge works out one verdict.
type judge struct {
	Question
	Node *model.Node
	Pod  *model.Pod

	verdict *Verdict
	// These are worked out when first needed.
	uses      map[useKey]*use
	running   []*model.Container
	startedAt time.Time
	keys      int
}

type useKey struct {
	c *model.Container
	v *model.Volume
}

// Of judges a pod.
func Of(n *model.Node, pod *model.Pod, question Question) Verdict {
	var verdict Verdict
	j := &judge{Question: question, Node: n, Pod: pod, verdict: &verdict, uses: map[useKey]*use{}}
	for _, name := range model.SortedKeys(pod.Volumes) {
		if v := pod.Volumes[name]; j.asksAbout(v) {
			j.addVolume(v)
		}
	}
	for _, c := range j.containers() {
		j.addFrozenMounts(c)
		j.addStaleVariables(c)
		j.addRefusedWatch(c)
	}
	if !j.NoDeliveries {
		j.addEnvironments()
	}
	return verdict
}

// containers lists the pod's own, in the order of their names.
func (j *judge) containers() []*model.Container {
	if j.running == nil {
		j.running = slices.SortedFunc(maps.Values(j.Pod.Containers), func(a, b *model.Container) int {
			return cmp.Compare(a.Title(), b.Title())
		})
		j.running = slices.DeleteFunc(j.running, func(c *model.Container) bool {
			return c.Infra || j.Pod.Spec != nil && slices.Contains(j.Pod.Spec.Debuggers, c.ID)
		})
	}
	return j.running
}

// isAnonymous says whether a volume's objects are not known, so that it could be any object's.
func (j *judge) isAnonymous(v *model.Volume) bool {
	return v.Type.BuiltIn() && (j.Pod.Spec == nil || j.Pod.Spec.Volumes[v.Name] == nil)
}

func (j *judge) asksAbout(v *model.Volume) bool {
	if !v.Type.BuiltIn() {
		return j.Object == "" || j.Object == v.ObjectOf("")
	}
	return j.Object == "" || j.isAnonymous(v) || slices.ContainsFunc(j.Pod.Spec.Volumes[v.Name],
		func(p fact.Projection) bool { return p.Ref.String() == j.Object })
}

// asksAboutFile says whether a file of a volume can come from one of the question's keys.
func (j *judge) asksAboutFile(v *model.Volume, name string) bool {
	if len(j.Keys) == 0 || name == "" {
		return true
	}
	if j.isAnonymous(v) || !v.Type.BuiltIn() {
		return slices.Contains(j.Keys, name)
	}
	return slices.ContainsFunc(j.Pod.Spec.Volumes[v.Name], func(p fact.Projection) bool {
		return len(p.Items) == 0 && slices.Contains(j.Keys, name) || slices.ContainsFunc(p.Items,
			func(item fact.Item) bool { return item.File() == name && slices.Contains(j.Keys, item.Key) })
	})
}

// Hops are the three hops of a delivery.
type Hops struct{ Disk, Container, Read Hop }

// Delivery is one version of one object on its way to one container.
type Delivery struct {
	api.ObjectVersion
	// Volume is empty for variables.
	Volume, ContainerName string
	Hops                  Hops
	// Outlook holds as things are. IfDiskFails and IfReadFails replace it, if set, once that hop has failed.
	Outlook, IfDiskFails, IfReadFails Outlook
	WantsDigests                      bool
	// ReadsOnce is as in api.Delivery.
	ReadsOnce bool
	// Readers has those that are not current first.
	Readers []Holder
	Copies  []Copy
}
