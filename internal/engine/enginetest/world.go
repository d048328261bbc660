// Package enginetest plays a node for tests of the engine and its parts. It keeps
// the truth, and tells the engine what the sources would.
package enginetest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/engine"
	"github.com/mountsight/mountsight/internal/engine/checkpoint"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/report"
	"github.com/mountsight/mountsight/pkg/api"
)

// Graces are the agent's defaults.
var Graces = model.Graces{
	Rearm:  10 * time.Second,
	Reload: 5 * time.Minute,
	Sync:   3 * time.Minute,
	Orphan: 2 * time.Minute,
	Plugin: 3 * time.Minute,
	Settle: 5 * time.Second,
}

// Key digests every value in a World.
var Key = digest.Key("test")

var boot = time.Date(2026, 12, 25, 0, 0, 0, 0, time.UTC)

// World is a node and the model of it.
type World struct {
	Engine *engine.Engine
	// Node is the engine's model.
	Node *model.Node
	// Send carries events to the model. A test can replace it to lose or delay them.
	Send func(fact.Fact)
	// Swaps counts the swaps that the model has reported.
	Swaps int

	Pods           []*Pod
	KubeletStopped bool
	Plugins        []fact.Plugin
	Records        fact.ProjectRecords

	serial    int
	published []fact.Fact
	// away is set while no agent runs.
	away bool
}

type swapCounter struct {
	model.Unobserved
	w *World
}

func (c swapCounter) Swapped(layout.VolumeType) { c.w.Swaps++ }

// New starts an agent with the tracepoint tracer and no API, unless change says otherwise.
func New(change ...func(*model.Config)) *World {
	w := &World{}
	config := model.Config{
		Graces:       Graces,
		PodsDir:      "/k/pods",
		Traced:       true,
		SeesWrites:   true,
		TakesDigests: true, Key: Key, Observer: swapCounter{w: w},
	}
	for _, f := range change {
		f(&config)
	}
	w.Engine = engine.New(config, boot)
	w.Node, w.Send = w.Engine.Model, w.Deliver
	if config.API {
		w.Send(fact.WatchState{Resource: fact.Pods})
	}
	w.Node.Now = w.Node.Now.Add(time.Second)
	return w
}

// Deliver gives a fact to the engine. It is what Send does unless a test replaces that.
func (w *World) Deliver(f fact.Fact) { w.Engine.Apply(f) }

// Save returns a checkpoint of the agent.
func (w *World) Save() []byte {
	data, err := checkpoint.Checkpoint{BootID: "boot", Epoch: boot, Key: Key, State: w.Engine.State()}.Draft().Encode()
	if err != nil {
		panic(err)
	}
	return slices.Concat(data...)
}

// Restart replaces the agent by one that knows only a checkpoint, or with nil nothing.
func (w *World) Restart(data []byte, sameBoot bool) error {
	for _, pod := range w.Pods {
		for _, c := range pod.Containers {
			clear(c.repeats) // the kernel's counts end with the programs
		}
	}
	if sameBoot {
		return w.restart(data, model.Interrupted)
	}
	return w.restart(data, model.Rebooted)
}

// Kill saves a checkpoint, for which no call may be waiting, and ends the agent after before. The kernel records that, and during, for the next agent.
func (w *World) Kill(before, during func()) {
	data, send := w.Save(), w.Send
	var recorded []fact.Fact
	w.Send = func(f fact.Fact) {
		if _, caughtUp := f.(fact.CaughtUp); f.Source() == fact.BPF && !caughtUp {
			recorded = append(recorded, f)
		}
		if !w.away {
			send(f)
		}
	}
	before()
	w.away = true
	during()
	w.Send, w.away = send, false
	w.Node.Now = w.Node.Now.Add(time.Second)
	if err := w.restart(data, model.Unbroken); err != nil {
		panic(err)
	}
	for _, f := range append(recorded, fact.CaughtUp{At: w.Now()}) {
		w.Deliver(f)
	}
	w.Look()
}

func (w *World) restart(data []byte, since model.Continuity) error {
	w.Engine = engine.New(w.Node.Config, w.Now())
	w.Node = w.Engine.Model
	if data != nil {
		saved, err := checkpoint.Decode(data, func(int) (uint64, bool) { return 0, false })
		if err != nil {
			return err
		}
		w.Engine.Restore(saved.State, since)
	}
	w.Engine.Update() // the agent runs its rules before its first scan
	if w.Node.API {
		w.Deliver(fact.WatchState{Resource: fact.Pods})
		for _, f := range w.published {
			if object, ok := f.(*fact.Object); ok {
				object.At = w.Now()
			}
			w.Deliver(f)
		}
	}
	return nil
}

// Unseen plays a history while no agent is running, and then starts one from a checkpoint, or with nil afresh.
func (w *World) Unseen(data []byte, play func()) {
	send := w.Send
	w.Send, w.away = func(fact.Fact) {}, true
	play()
	w.Send, w.away = send, false
	w.Node.Now = w.Node.Now.Add(time.Second)
	if err := w.Restart(data, true); err != nil {
		panic(err)
	}
	w.Look()
}

// publish sends a fact from the API, which a new agent would fetch again.
func (w *World) publish(f fact.Fact) {
	w.Send(f)
	if object, ok := f.(*fact.Object); ok {
		listed := *object
		listed.Live, f = false, &listed
		w.published = slices.DeleteFunc(w.published, func(old fact.Fact) bool {
			version, ok := old.(*fact.Object)
			return ok && version.Ref == object.Ref
		})
	}
	w.published = append(w.published, f)
}

// WithAPI is an option for New.
func WithAPI(config *model.Config) { config.API = true }

// Now moves the clock on a little, so that no two things happen at once.
func (w *World) Now() time.Time {
	w.Node.Now = w.Node.Now.Add(time.Millisecond)
	return w.Node.Now
}

func (w *World) next() int {
	w.serial++
	return w.serial
}

// Wait lets time pass, with the kubelet's syncs and the agent's scans.
func (w *World) Wait(d time.Duration) {
	for end := w.Node.Now.Add(d); w.Node.Now.Before(end); {
		w.Node.Now = w.Node.Now.Add(min(2*time.Second, end.Sub(w.Node.Now)))
		for _, pod := range w.Pods {
			for _, v := range pod.Volumes {
				if !v.Stalled && !w.KubeletStopped {
					v.Call(fact.Readlink, layout.DataLink, 0)
				}
			}
		}
		w.Look()
	}
}

// Look scans everything and runs the rules.
func (w *World) Look() {
	if w.away {
		return
	}
	n := w.Node
	list := fact.NodeScan{At: w.Now()}
	for _, pod := range w.Pods {
		list.Pods = append(list.Pods, pod.UID)
	}
	slices.Sort(list.Pods)
	w.Deliver(list)
	for uid := range n.Pods {
		n.Query(uid)
		scan := &fact.PodScan{UID: uid, At: w.Now(), Gone: true}
		if at := slices.IndexFunc(w.Pods, func(p *Pod) bool { return p.UID == uid }); at >= 0 {
			scan = w.Pods[at].scan(scan.At)
		}
		w.Deliver(scan)
	}
	records := w.Records
	w.Deliver(fact.ProjectFiles{At: n.Now, ProjectRecords: &records})
	w.Deliver(fact.Plugins{At: n.Now, Items: w.Plugins})
	w.Deliver(fact.Kubelet{At: n.Now, Running: !w.KubeletStopped})
	w.Send(fact.CaughtUp{At: w.Now()})
	w.Engine.Update()
}

// Snapshot is what the API would serve.
func (w *World) Snapshot() *report.Snapshot {
	return w.Engine.Snapshot(report.Request{Volumes: true, Details: true, Deliveries: true, Certificates: true})
}

// Verdict is the worst of the first hops that a volume's changes have not crossed,
// as a gate would see it. Without the API it starts at the container hop.
func (w *World) Verdict(volume string) api.Hop {
	verdict := api.Hop{State: api.Unused}
	for _, d := range w.Engine.Snapshot(report.Request{Deliveries: true}).Deliveries {
		hops := []api.Hop{d.Hops.Disk, d.Hops.Container, d.Hops.Read}
		if !w.Node.API {
			hops = hops[1:]
		}
		at := slices.IndexFunc(hops, func(hop api.Hop) bool { return hop.State.Rank() > api.OK.Rank() })
		if at < 0 && d.Env {
			at = 1
		} else if at < 0 {
			at = len(hops) - 1
		}
		if d.Volume == volume && hops[at].State.Rank() > verdict.State.Rank() {
			verdict = hops[at]
		}
	}
	return verdict
}

// Findings lists the open findings as "Reason/Cause", with the severity unless that is warning.
func (w *World) Findings() string {
	var names []string
	for _, f := range w.Engine.Findings.Open {
		name := strings.TrimSuffix(fmt.Sprintf("%s/%s", f.Reason, f.Cause), "/")
		if f.Severity != api.Warning {
			name += " " + string(f.Severity)
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}

// Object publishes a version of a ConfigMap in the API; with no UID, its deletion.
func (w *World) Object(name, uid string, immutable bool, data Files) {
	object := &fact.Object{
		Ref:       Ref(name),
		At:        w.Now(),
		Live:      true,
		UID:       uid,
		Immutable: immutable,
		Keys:      map[string]digest.Sum{},
	}
	if uid != "" {
		object.ResourceVersion = fmt.Sprint(w.next())
	}
	for key, value := range data {
		object.Keys[key] = Key.Of([]byte(value))
	}
	w.publish(object)
	w.publish(fact.WatchState{Resource: fact.Objects, Ref: object.Ref})
}

// Ref names a ConfigMap.
func Ref(name string) fact.Ref { return fact.Ref{Kind: fact.ConfigMap, Namespace: "ns", Name: name} }
