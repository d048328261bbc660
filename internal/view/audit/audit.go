// Package audit adds up deliveries by workload: which are stale now, and which
// would miss the next change. The plugin and "mountsight scan" share it.
package audit

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/view/remedy"
	"github.com/mountsight/mountsight/pkg/api"
)

// Item is one object in one container of a workload. Its worst pod stands for all.
type Item struct {
	Namespace string `json:"namespace"`
	Workload  string `json:"workload"`
	Container string `json:"container"`
	// Object is "volume/NAME" if the agent does not know the source.
	Object   string       `json:"object"`
	Current  api.Currency `json:"current"`
	OnChange api.OnChange `json:"onChange"`
	Reason   string       `json:"reason"`
	// Accepted is set if the pods' annotation accepts that they are stale.
	Accepted  bool     `json:"accepted,omitempty"`
	Pods      int      `json:"pods"`
	StalePods []string `json:"stalePods,omitempty"`
	// ProtectedBy says what replaces the pods when the object changes, if only that would bring it in.
	ProtectedBy string `json:"protectedBy,omitempty"`
	// Command mends it, or shows more.
	Command string `json:"command,omitempty"`

	// stop is where the change stands in worstPod, and nextReason is the evidence for OnChange.
	stop   api.Hop
	onDisk bool
	// spoilt is set if its workload has a certificate that cannot be used.
	spoilt     bool
	nextReason string
	worstPod   string
	lastPod    string
	// byHand says why there is no Command.
	byHand string
}

// changeOrder is best first.
var changeOrder = []api.OnChange{
	api.OnChangeUnused, api.Reloads, api.Watches, api.OnChangeUnknown, api.NeedsRestart, api.Broken,
}

// Items returns one for each workload, container and object, worst first.
func Items(deliveries []api.Delivery) []Item {
	var tally Tally
	for _, d := range deliveries {
		tally.Add(d)
	}
	return tally.Items()
}

// Tally adds up deliveries as they come. Those of one pod must come together.
type Tally struct {
	// Workload says how the pods of one can be replaced. Without it their names do.
	Workload func(namespace, name string) remedy.Workload
	items    map[[4]string]*Item
	// spoilt has the workloads with a certificate that cannot be used, by namespace and name.
	spoilt map[[2]string]bool
}

// Add takes in one delivery, and the Checksums of its pod.
func (t *Tally) Add(d api.Delivery, checksums ...string) {
	// With the API, files of no known object are tokens and labels, or a Secret's that was not compared.
	current, _ := d.Hops.Currency()
	if d.Container == "" || layout.IsServiceAccountVolume(d.Volume) ||
		d.Object == "" && d.Workload != "" && current != api.Stale {
		return
	}
	id := [4]string{
		d.Namespace,
		cmp.Or(d.Workload, "pod/"+cmp.Or(d.Pod, d.PodUID)),
		d.Container,
		cmp.Or(d.Object, "volume/"+d.Volume),
	}
	if t.items == nil {
		t.items = map[[4]string]*Item{}
	}
	if d.Hops.Container.Finding == api.CredentialInvalid {
		t.Spoil(id[0], id[1])
	}
	if t.items[id] == nil {
		t.items[id] = &Item{Namespace: id[0], Workload: id[1], Container: id[2], Object: id[3]}
	}
	item, protectedBy := t.items[id], protection(d.Object, checksums)
	if item.Pods == 0 || item.ProtectedBy != "" && protectedBy < item.ProtectedBy {
		item.ProtectedBy = protectedBy // every pod must have it
	}
	item.add(d)
}

// Spoil withholds the restart of a workload that has a certificate which cannot be used.
func (t *Tally) Spoil(namespace, workload string) {
	if t.spoilt == nil {
		t.spoilt = map[[2]string]bool{}
	}
	t.spoilt[[2]string{namespace, workload}] = true
}

// Items is as the function of that name.
func (t *Tally) Items() []Item {
	items := make([]Item, 0, len(t.items))
	workload := t.Workload
	if workload == nil {
		workload = remedy.Named
	}
	for _, item := range t.items {
		item.spoilt = t.spoilt[[2]string{item.Namespace, item.Workload}]
		item.finish(workload)
		items = append(items, *item)
	}
	slices.SortFunc(items, func(a, b Item) int {
		return cmp.Or(b.rank()-a.rank(), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Workload, b.Workload),
			cmp.Compare(a.Container, b.Container), cmp.Compare(a.Object, b.Object))
	})
	return items
}

func (item Item) rank() int {
	if item.ProtectedBy != "" {
		item.OnChange = api.Watches
	}
	return item.Current.Rank()*len(changeOrder) + slices.Index(changeOrder, item.OnChange)
}

func (item *Item) add(d api.Delivery) {
	pod := cmp.Or(d.Pod, d.PodUID)
	if item.lastPod != pod {
		item.Pods, item.lastPod = item.Pods+1, pod
	}
	current, decides := d.Hops.Currency()
	var stop api.Hop
	if current != api.Current {
		stop = d.Hops.At(decides)
	}
	if current == api.Stale && (len(item.StalePods) == 0 || item.StalePods[len(item.StalePods)-1] != pod) {
		item.StalePods = append(item.StalePods, pod)
	}
	worse := item.Current == "" || current.Rank() > item.Current.Rank()
	// Nodes answer in any order, and the output should not show it.
	first := current == item.Current && stop.Accepted == item.stop.Accepted && pod < item.worstPod
	if worse || first || current == api.Stale && item.stop.Accepted && !stop.Accepted {
		item.Current, item.stop, item.worstPod = current, stop, pod
		item.onDisk = current == api.Stale && decides == api.HopDisk
	}
	onChange := d.OnChange
	if !slices.Contains(changeOrder, onChange) {
		onChange = api.OnChangeUnknown
	}
	if slices.Index(changeOrder, onChange) > slices.Index(changeOrder, item.OnChange) {
		item.OnChange, item.nextReason = onChange, d.OnChangeReason
	}
}

func (item *Item) finish(workload func(namespace, name string) remedy.Workload) {
	item.Accepted = item.Current == api.Stale && item.stop.Accepted
	item.nextReason = remedy.WithoutGateFlags(item.nextReason)
	item.Reason = cmp.Or(remedy.WithoutGateFlags(item.stop.Why()), item.nextReason)
	slices.Sort(item.StalePods)
	// A stale pod shows that it is not protected, and nothing replaces a bare one.
	if item.Current == api.Stale || !item.needsNewPods() ||
		strings.HasPrefix(item.Workload, "pod/") && item.ProtectedBy != byName {
		item.ProtectedBy = ""
	}
	switch {
	case item.onDisk:
		item.Command = remedy.DescribePod(item.Namespace, item.worstPod)
	case item.Current == api.Stale && !item.spoilt:
		w := workload(item.Namespace, item.Workload)
		if item.Command = w.Restart(item.StalePods...); item.Command == "" {
			item.byHand = w.Note
		}
	}
}

func (item Item) needsNewPods() bool {
	return item.OnChange == api.NeedsRestart || item.OnChange == api.Broken
}

// Left counts the items that are stale without their pods' consent, and those of which that is not known.
func Left(items []Item) (stale, unknown int) {
	for _, item := range items {
		if item.Current == api.Stale && !item.Accepted {
			stale++
		} else if item.Current == api.CurrencyUnknown {
			unknown++
		}
	}
	return stale, unknown
}
