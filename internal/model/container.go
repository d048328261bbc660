package model

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/model/process"
	"github.com/mountsight/mountsight/pkg/api"
)

// Container is one running instance of a container. All that it did ends with it.
type Container struct {
	ID        string
	Name      string
	First     fact.ProcessID
	StartedAt time.Time
	Mounts    []fact.Mount
	// Nested are the mounts inside its volumes that it has been seen to have.
	Nested []fact.Nested
	// Tree has its live processes, and what each holds. It is never nil.
	Tree *process.Tree
	// Uses is what it has done with each volume, by the volume's name.
	Uses map[string]*Use
	// Rests is by process.
	Rests map[fact.ProcessID]Rest
	// Env holds the keys of each object in its environment as they were at its start.
	Env map[string]map[string]digest.Sum
	// EnvWitnessed lists the objects in Env that are known to have had those keys before it started.
	EnvWitnessed map[string]bool

	// EnvKeys has, for an object that is not watched, the keys that it is known to have taken as variables.
	EnvKeys map[string][]string
	// PodVersion is the pod's resourceVersion when the agent first saw the container running there.
	PodVersion string
	// PodVersionLate is set if the pod had by then been written for other reasons than that start.
	PodVersionLate bool
	// FoundAt is the first scan, by this agent or an earlier one, that found it.
	FoundAt time.Time

	// Variables is nil until a scan has looked. See fact.ContainerScan.
	Variables map[string]digest.Pair
	Storage   []fact.Storage
	Infra     bool
	Sandbox   bool
	Unread    string
	Refusal   *Refusal

	pod *Pod
	// exitedAt is set if its first process's exit made an event.
	exitedAt time.Time
	// restored is set while only a checkpoint says that it runs.
	restored bool
	// instance is its place among the runs of its name, from 1, or 0 until the API has named it.
	instance int
}

// Use is what one container has done with one volume, apart from reading it.
type Use struct {
	Watchers map[int]*Watcher
	// WatchedBy has the processes that have had a watch on each key or directory; "" is the volume.
	WatchedBy map[string][]api.Process

	// FileStats are its stat calls on what a swap changes, and LinkStats those on the keys' own links.
	FileStats Stats
	LinkStats Stats
	// Failures has the last failed open of each key that is on disk.
	Failures map[string]OpenFailure
	// Unprompted is the last process, and its parent, to read a change of which no watch and no operator had told it.
	Unprompted [2]int

	// unwatchedAt is the last generation that arrived while it had no live watch.
	unwatchedAt string
}

// Title names the container, by its short ID if need be.
func (c *Container) Title() string { return cmp.Or(c.Name, shortID(c.ID)) }

func shortID(id string) string { return id[:min(12, len(id))] }

// Spec finds the container in its pod's spec, or returns nil.
func (c *Container) Spec() *fact.ContainerSpec { return c.pod.specOf(c.ID, c.Name) }

func (p *Pod) specOf(id, name string) *fact.ContainerSpec {
	specs := p.ContainerSpecs()
	for i := range specs {
		if specs[i].ID == id || name != "" && specs[i].Name == name {
			return &specs[i]
		}
	}
	return nil
}

// HasOpened says whether one of its processes holds a key of a volume, or with "" any.
func (c *Container) HasOpened(volume, key string) bool {
	for _, p := range c.Tree.Processes {
		for slot := range p.Has.Glance() {
			if slot.Volume == volume && (key == "" || slot.Key == key) && !c.Tree.IsOutsider(p) {
				return true
			}
		}
	}
	return false
}

func (c *Container) use(v *Volume) *Use {
	if c.Uses[v.Name] == nil {
		put(&c.Uses, v.Name, &Use{})
	}
	return c.Uses[v.Name]
}

func (c *Container) addTo(query *fact.PodQuery) {
	query.PIDs = append(query.PIDs, c.First.PID)
	if c.needsVariables() {
		put(&query.Variables, c.ID, c.Spec().Cuts())
	}
	for _, m := range c.Mounts {
		if !m.Loose {
			query.Mounts = append(query.Mounts, fact.MountHint{Container: c.ID, Path: m.Path, Volume: m.Volume})
		}
	}
	for _, use := range c.Uses {
		query.PIDs = slices.AppendSeq(query.PIDs, maps.Keys(use.Watchers))
	}
	query.Counters = append(query.Counters, c.Tree.Counters()...)
	if r := c.Refusal; r != nil {
		query.PIDs = append(query.PIDs, r.Process.PID)
		query.Refused = r.Process.PID
		if r.Exited {
			query.Refused = c.First.PID
		}
	}
}

func (c *Container) applyScan(found *fact.ContainerScan) {
	c.Name, c.Unread = cmp.Or(found.Name, c.Name), found.Unread
	c.Infra, c.Sandbox, c.restored = found.Infra, found.Sandbox, false
	if found.Unread == "" || found.Mounts != nil {
		c.Mounts, c.Storage = c.withLostMounts(found), found.Storage
	}
	if found.Variables != nil {
		c.Variables = found.Variables
	}
	c.FoundAt = cmp.Or(c.FoundAt, c.pod.SeenAt)
	c.noteEnvironment()
	c.noteInstance()
}

// applyProcesses takes in what a scan found of the container's processes.
func (c *Container) applyProcesses(found *fact.ContainerScan, scan *fact.PodScan) {
	maps.DeleteFunc(c.Uses, func(name string, _ *Use) bool { return c.pod.Volumes[name] == nil })
	if found.Unread == "" {
		c.Tree.ApplyScan(found, scan.At, c.pod.env.Now)
		c.expireProcesses()
		c.noteRests(found, scan.At)
	}
	c.Tree.Recount(scan.Repeats)
	for _, v := range c.pod.Volumes {
		c.applyHeldFiles(v, found)
		if found.Unread == "" {
			c.applyWatches(v, found, scan.At)
		}
	}
	c.checkRefusal(found, scan)
}

// expireProcesses ends those that have gone, once any exit event would have arrived.
func (c *Container) expireProcesses() {
	if c.pod.Awaits() {
		return // their last calls may be among those
	}
	env, until := c.pod.env, c.pod.env.Coverage.Until
	if !env.Traced {
		until = env.Now.Add(time.Nanosecond)
	}
	c.Tree.Expire(until, func(p *process.Process) bool {
		_, missed := env.Coverage.Missed(fact.Opens, c.ID, p.ScannedAt, env.Now)
		return missed
	})
	for _, use := range c.Uses {
		maps.DeleteFunc(use.Watchers, func(pid int, _ *Watcher) bool { return c.Tree.Processes[pid] == nil })
	}
}

// isOutsider tells the calls of what kubectl exec or a probe started.
func (c *Container) isOutsider(by fact.Caller) bool {
	p := c.Tree.Caller(by)
	return p == nil || c.Tree.IsOutsider(p)
}
