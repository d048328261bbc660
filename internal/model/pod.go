package model

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/model/accept"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/internal/model/process"
	"github.com/mountsight/mountsight/pkg/api"
)

// Pod is a directory under the kubelet's pods directory.
type Pod struct {
	UID        string
	Namespace  string
	Name       string
	Volumes    map[string]*Volume
	Containers map[string]*Container
	// Places are the volumes that can hold files which the kubelet does not write. Those that do are among Volumes too.
	Places map[fact.Origin]*Place
	// Flow has the processes of its containers, and the files that they wrote.
	Flow process.Flow
	// StopAt is when the runtime last asked one of its containers to stop.
	StopAt time.Time
	// Ends has the last end of each container, by its name, while that is recent.
	Ends map[string]*End
	// InitEnv has the keys that each finished init container took from each watched object.
	InitEnv map[string]map[string]digest.Sum

	// Spec is nil without the API, and for a pod that the API does not have.
	Spec *fact.PodSpec
	// SeenAt is the time of the last scan; until the first, the pod is not judged.
	SeenAt   time.Time
	Modified time.Time
	HasLogs  bool
	// Blocker is set while the pod has no process.
	Blocker *fact.Blocker
	// SourceMendedAt is when a missing source or key of a volume last came back.
	SourceMendedAt time.Time
	// RunningSince is zero while no container of its own runs.
	RunningSince time.Time
	// HasRun is set once one has been seen.
	HasRun bool
	Hook   Hook
	// Awaited is set in a checkpoint's pod if some of its calls were waiting for a scan.
	Awaited bool

	// ShedAt is set while the pod is shed, and ShedCost is what it cost then.
	ShedAt   time.Time
	ShedCost int
	// ResumedAt is when it last ceased to be.
	ResumedAt time.Time

	env      *Env
	workload string
	// mountedSince is since when only a mount has kept its directory.
	mountedSince time.Time
	strangerAt   time.Time
	waiting      waitingCalls
	writes       recentWrites
	secrets      digest.Marks
	// readsCheckedAt is when askForCounts last looked for unwatched reads.
	readsCheckedAt time.Time
}

func newPod(env *Env, uid string) *Pod {
	p := &Pod{env: env, UID: strings.Clone(uid), Volumes: map[string]*Volume{}, Containers: map[string]*Container{}}
	p.Flow.Log = flowLog{env}
	return p
}

// Title names the pod in a message.
func (p *Pod) Title() string {
	if p.Name == "" {
		return p.UID
	}
	return p.Namespace + "/" + p.Name
}

// Terminating says whether the API has the pod as deleted.
func (p *Pod) Terminating() bool { return p.Spec != nil && !p.Spec.Deadline.IsZero() }

// Ending says whether the pod is finished, terminating or gone. The API does not
// show a stop that the kubelet began itself, as for a deadline or a failed probe.
func (p *Pod) Ending() bool {
	if p.Stopping() {
		return true
	}
	if p.Spec == nil {
		return p.env.Cluster.Connected() && !layout.IsStaticPod(p.UID)
	}
	return p.Terminating() || p.Spec.Finished
}

// HasSandbox says whether the node shows a sandbox's processes in the pod. They can hold all its containers.
func (p *Pod) HasSandbox() bool {
	for _, c := range p.Containers {
		if c.Sandbox {
			return true
		}
	}
	return false
}

// ContainerSpecs is empty without the API.
func (p *Pod) ContainerSpecs() []fact.ContainerSpec {
	if p.Spec == nil {
		return nil
	}
	return p.Spec.Containers
}

// Accepts says whether the api.IgnoreAnnotation of the pod or its namespace names a finding.
func (p *Pod) Accepts(reason api.Reason, cause api.Cause, volume string) bool {
	return p.Spec != nil && accept.Names(p.Spec.Ignore, reason, cause, volume) ||
		accept.Names(p.env.Cluster.Namespaces[p.Namespace], reason, cause, volume)
}

// Workload is "" without the API. It outlasts the pod's deletion there.
func (p *Pod) Workload() string { return p.workload }

func (p *Pod) addTo(query *fact.PodQuery) {
	query.Stats, query.Shed = p.wantsStats(), p.IsShed()
	// Every pod has mounts and no process for a moment, as it starts and as it ends.
	query.Keepers = !p.mountedSince.IsZero() && (p.Spec == nil || p.Terminating()) &&
		(p.env.Once || p.env.Now.Sub(p.mountedSince) >= p.env.Graces.Settle)
	for _, c := range p.Containers {
		c.addTo(query)
	}
	p.askOfFlow(query)
	p.askOfPlaces(&query.Loose)
	for _, container := range p.ContainerSpecs() {
		query.Mounts = append(query.Mounts, container.Mounts...)
	}
}

func (p *Pod) attachSpec() {
	old := p.Spec
	p.Spec = p.env.Cluster.Specs[p.UID]
	if p.Spec != nil {
		p.Namespace, p.Name, p.workload = p.Spec.Namespace, p.Spec.Name, p.Spec.Workload
	}
	// A container that starts or ends shows here sooner than in a census.
	same := func(a, b fact.ContainerSpec) bool { return a.ID == b.ID && a.Running == b.Running }
	if old == nil || p.Spec == nil || !slices.EqualFunc(old.Containers, p.Spec.Containers, same) ||
		!slices.Equal(old.Follow, p.Spec.Follow) {
		p.env.WantLook(p.UID)
	}
	p.recompare(false)
}

// recompare follows a change in the API. live is set if the change happened just now.
func (p *Pod) recompare(live bool) {
	for _, v := range p.Volumes {
		v.want(live)
	}
	for _, c := range p.Containers {
		c.noteEnvironment()
		c.noteInstance()
	}
	p.noteInitEnvironments()
}

func (p *Pod) applyScan(scan *fact.PodScan) {
	p.SeenAt, p.Modified, p.HasLogs, p.Blocker = scan.At, scan.Modified, scan.HasLogs, scan.Blocker
	if p.mountedSince = cmp.Or(p.mountedSince, scan.At); p.Blocker == nil || p.Blocker.Cause != api.StillMounted {
		p.mountedSince = time.Time{}
	}
	p.Namespace, p.Name = cmp.Or(p.Namespace, scan.Namespace), cmp.Or(p.Name, scan.Name)
	for i := range scan.Volumes {
		if v := p.volume(scan.Volumes[i].Name, scan.Volumes[i].Type); v != nil {
			v.Place = nil // a driver may turn to the atomic writer
			v.applyScan(&scan.Volumes[i], scan.At)
		}
	}
	p.noteSecrets(scan)
	p.applyPlaces(scan)
	p.noteLooseSecrets(scan)
	p.withholdNames(scan)
	p.applyContainers(scan)
	maps.DeleteFunc(p.Volumes, func(name string, v *Volume) bool {
		if v.Place != nil ||
			slices.ContainsFunc(scan.Volumes, func(found fact.VolumeScan) bool { return found.Name == name }) {
			return false
		}
		// A failed write tears the volume down under its containers, and the retry brings it back.
		v.Present, v.Fault = false, ""
		gone := v.Failure == nil && v.touchedAt.Before(scan.At) && (len(p.Containers) == 0 || v.Content == nil)
		if gone {
			v.retire()
		}
		return gone
	})
	for _, v := range p.Volumes {
		v.noteMounted()
	}
	p.noteHook(scan)
	// What is asked of a container depends on what the scan before found of it.
	for _, c := range p.Containers {
		if c.FoundAt.Equal(scan.At) && p.env.Traced && p.wantsStats() || c.needsVariables() {
			p.env.WantLook(p.UID)
		}
	}
}

func (p *Pod) applyContainers(scan *fact.PodScan) {
	before := p.Containers
	p.Containers = make(map[string]*Container, len(scan.Containers))
	running := false
	for i := range scan.Containers {
		found := &scan.Containers[i]
		c := before[found.ID]
		if c == nil || c.First != found.First {
			c = &Container{pod: p, ID: found.ID, First: found.First, StartedAt: found.StartedAt}
			p.env.Coverage.Admit(c.ID, c.StartedAt)
			p.env.Coverage.Admit(p.UID, c.StartedAt)
			c.Tree = p.Flow.Tree(c.ID)
			if gap, missed := p.env.Coverage.Missed(
				fact.Writes,
				c.ID,
				c.StartedAt,
				p.env.Now,
			); missed &&
				gap.Cause == coverage.Lost {
				p.Flow.Forgetful = true
			}
			p.env.Revision++
		}
		p.Containers[c.ID] = c
		c.applyScan(found)
		running = running || !c.Infra
	}
	p.noteEnds(before, scan.At)
	if !running {
		p.RunningSince = time.Time{}
	} else if p.RunningSince.IsZero() {
		p.RunningSince, p.HasRun = scan.At, true
	}
}

// volume returns a volume, adding it if it is new. It is nil if the pod has too
// many, or one of that name with another type.
func (p *Pod) volume(name string, kind layout.VolumeType) *Volume {
	v := p.Volumes[name]
	if v == nil && len(p.Volumes) < maxVolumes {
		v = &Volume{pod: p, Name: strings.Clone(name), Type: kind}
		p.Volumes[v.Name] = v
	}
	if v == nil || v.Type != kind {
		return nil
	}
	return v
}

func (p *Pod) volumeAt(root fact.Inode) *Volume {
	for _, v := range p.Volumes {
		if v.Root == root {
			return v
		}
	}
	return nil
}

func (p *Pod) latest(volume string) string {
	if v := p.Volumes[volume]; v != nil {
		return v.Latest
	}
	return ""
}

func (p *Pod) applyPathCall(call fact.PathCall) {
	path := call.Path
	top, _, _ := strings.Cut(path.Inside, "/")
	visible := path.Inside == "" || path.Type != "" && (!layout.IsGeneration(top) || top == p.latest(path.Volume))
	if call.Errno == 0 && call.Step != fact.Readlink && visible {
		p.env.WantLook(p.UID)
	}
	if !path.Type.BuiltIn() &&
		(path.Type == "" || p.Volumes[path.Volume] == nil || p.Volumes[path.Volume].Place != nil) {
		return
	}
	if v := p.volume(path.Volume, path.Type); v != nil {
		v.applyCall(call, top)
	}
}
