package holders

import (
	"cmp"
	"slices"

	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/internal/view/group"
)

// Report is the form of "holders -o json".
type Report struct {
	Items []Item `json:"items"`
	// Unknown may hold an older value too.
	Unknown []Item `json:"unknown,omitempty"`
	// NotSeen is what was not looked at.
	NotSeen []string `json:"notSeen"`
	status.Coverage
	// Searched is the namespace, or "" for all.
	Searched string `json:"-"`
	// Objects counts those that were searched, and Pods those that take the key or a copy of it.
	Objects, Pods int `json:"-"`
}

// Cause says what must happen for an item to go.
type Cause string

// Causes.
const (
	// Behind: the object is right, and the pods must take it up.
	Behind Cause = "behind"
	// Leaving: the pods are behind, and terminating.
	Leaving Cause = "leaving"
	// Stored: the object itself must be changed.
	Stored Cause = "stored"
)

// Item is one key of one object, in one workload.
type Item struct {
	Namespace string `json:"namespace"`
	// Workload is "" for an object that none uses.
	Workload string `json:"workload"`
	// Object is the workload itself, if the value is written in its spec.
	Object string `json:"object"`
	Key    string `json:"key"`
	// Cause is "" for an item that is unknown.
	Cause   Cause    `json:"cause,omitempty"`
	Reason  string   `json:"reason"`
	Pods    []string `json:"pods,omitempty"`
	Command string   `json:"command,omitempty"`
}

// Why is the reason, after the key and the object that it is about.
func (i Item) Why() string {
	switch {
	case i.Object == i.Workload:
		return i.Key + ": " + i.Reason
	case i.Key != "":
		return i.Object + ", key " + i.Key + ": " + i.Reason
	case i.Workload != "":
		return i.Object + ": " + i.Reason
	default:
		return i.Reason
	}
}

// merge makes one item of the replicas. The first reason stands for all.
func merge(items []Item) []Item {
	merged := []Item{}
	for _, alike := range group.By(items, func(i Item) [5]string {
		return [5]string{i.Namespace, i.Workload, i.Object, i.Key, string(i.Cause)}
	}) {
		one := alike[0]
		for _, other := range alike[1:] {
			one.Pods = append(one.Pods, other.Pods...)
		}
		one.Pods = group.Distinct(one.Pods)
		merged = append(merged, one)
	}
	slices.SortStableFunc(merged, func(a, b Item) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Object, b.Object),
			cmp.Compare(a.Key, b.Key), cmp.Compare(a.Workload, b.Workload))
	})
	return merged
}
