package model

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/pkg/api"
)

// Container is one running instance of a container. All that it did ends with it.
type Container struct {
	ID        string         `json:"id"`
	Name      string         `json:"name,omitempty"`
	First     fact.ProcessID `json:"first"`
	StartedAt time.Time      `json:"startedAt"`
	Mounts    []fact.Mount   `json:"mounts,omitempty"`
	// Nested are the mounts inside its volumes that it has been seen to have.
	Nested []fact.Nested `json:"nested,omitempty"`
	// Processes are its live processes, by PID.
	Processes map[int]*Process `json:"processes,omitempty"`
	// Uses is what it has done with each volume, by the volume's name.
	Uses map[string]*Use `json:"uses,omitempty"`
	// CopyReaders have opened other containers' copies. Their reads are keyed by copyID.
	CopyReaders Readers `json:"copyReaders,omitempty"`
	// Env holds the keys of each object in its environment as they were at its start.
	Env map[string]map[string]digest.Sum `json:"env,omitempty"`
	// EnvWitnessed lists the objects in Env that are known to have had those keys before it started.
	EnvWitnessed map[string]bool `json:"envWitnessed,omitempty"`

	// EnvKeys has, for an object that is not watched, the keys that it is known to have taken as variables.
	EnvKeys map[string][]string `json:"envKeys,omitempty"`
	// PodVersion is the pod's resourceVersion when the agent first saw the container running there.
	PodVersion string `json:"podVersion,omitempty"`
	// FoundAt is the first scan, by this agent or an earlier one, that found it.
	FoundAt time.Time `json:"foundAt,omitzero"`

	// Variables is nil until a scan has looked. See fact.ContainerScan.
	Variables map[string]digest.Pair `json:"-"`
	Storage   []fact.Origin          `json:"-"`
	Infra     bool                   `json:"-"`
	Sandbox   bool                   `json:"-"`
	Unread    string                 `json:"-"`
	Refusal   *Refusal               `json:"-"`

	pod     *Pod
	daemons []daemon
	// exitedAt is set if its first process's exit made an event.
	exitedAt time.Time
	// instance is its place among the runs of its name, from 1, or 0 until the API has named it.
	instance int
	// someGone spares each run of the rules a pass over every process.
	someGone bool
}

// Use is what one container has done with one volume.
type Use struct {
	Readers  Readers          `json:"readers,omitempty"`
	Watchers map[int]*Watcher `json:"watchers,omitempty"`
	// WatchedBy has the processes that have had a watch on each key or directory; "" is the volume.
	WatchedBy map[string][]api.Process `json:"watchedBy,omitempty"`

	// FileStats are its stat calls on what a swap changes, and LinkStats those on the keys' own links.
	FileStats Stats `json:"fileStats,omitzero"`
	LinkStats Stats `json:"linkStats,omitzero"`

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

// HasOpened says whether one of its processes holds a key of a volume, or with "" any, or a copy.
func (c *Container) HasOpened(volume, key string) bool {
	if use := c.Uses[volume]; use != nil {
		for _, reader := range use.Readers {
			if reader.Reads[key] != nil || key == "" && len(reader.Reads) > 0 {
				return true
			}
		}
	}
	return c.CopyReaders.count() > 0
}

func (c *Container) use(v *Volume) *Use {
	if c.Uses[v.Name] == nil {
		put(&c.Uses, v.Name, &Use{})
	}
	return c.Uses[v.Name]
}

// eachReaders visits the readers of each volume, and with a nil volume those of copies.
func (c *Container) eachReaders(visit func(*Volume, *Readers)) {
	for name, use := range c.Uses {
		if v := c.pod.Volumes[name]; v != nil {
			visit(v, &use.Readers)
		}
	}
	visit(nil, &c.CopyReaders)
}

// ReaderPIDs lists the processes that have read a volume or a copy.
func (c *Container) ReaderPIDs() (pids []int) {
	c.eachReaders(func(_ *Volume, readers *Readers) { pids = slices.AppendSeq(pids, maps.Keys(*readers)) })
	return pids
}

func (c *Container) addTo(query *fact.PodQuery) {
	query.PIDs = append(append(query.PIDs, c.First.PID), c.ReaderPIDs()...)
	for _, p := range c.Processes {
		if !p.sought {
			query.PIDs, p.sought = append(query.PIDs, p.PID), true
		}
	}
	if c.needsVariables() {
		query.Variables = append(query.Variables, c.ID)
	}
	for _, m := range c.Mounts {
		query.Mounts = append(query.Mounts, fact.MountHint{Container: c.ID, Path: m.Path, Volume: m.Volume})
	}
	for _, use := range c.Uses {
		query.PIDs = slices.AppendSeq(query.PIDs, maps.Keys(use.Watchers))
	}
	c.eachReaders(func(_ *Volume, readers *Readers) {
		for _, reader := range *readers {
			for _, read := range reader.Reads {
				query.Counters = append(query.Counters, read.counters...)
			}
		}
	})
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
	c.Infra, c.Sandbox = found.Infra, found.Sandbox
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
	c.applyCensus(found, scan.At)
	for _, v := range c.pod.Volumes {
		c.applyHeldFiles(v, found)
		if found.Unread == "" {
			c.applyWatches(v, found, scan.At)
		}
	}
	c.eachReaders(func(v *Volume, readers *Readers) {
		for _, reader := range *readers {
			for key, read := range reader.Reads {
				if read.countRepeats(scan.Repeats) {
					c.pod.env.Revision++
				}
				if v != nil {
					c.reconcile(v, reader, key)
				}
			}
		}
	})
	c.checkRefusal(found, scan)
}

// mayMistake says whether a call's process could be the real first one: a scan
// of a container that is still being made can pick another.
func (c *Container) mayMistake(by fact.Caller) bool {
	const starting = 2 * time.Second
	return by.Top != c.First && c.pod.SeenAt.Sub(c.StartedAt) < starting
}

// apply returns false if the call is about a volume that is not known.
func (c *Container) apply(call fact.ContainerCall) bool {
	var v *Volume
	switch call := call.(type) {
	case fact.Opened:
		v = c.volumeOf(call.Volume, call.Generation)
		if v != nil {
			c.applyOpen(v, call)
		}
		return v != nil
	case fact.Listed:
		v = c.volumeOf(call.Volume, call.Generation)
		if v != nil {
			c.applyListing(v, call)
		}
		// A log shipper lists the volumes of every pod, and no scan would find them in its own.
		return v != nil || !c.pod.hasUnscannedVolume()
	case fact.Statted:
		if v := c.pod.volumeAt(call.Volume); v != nil {
			c.applyStat(v, call)
		}
	case fact.OpenDenied:
		v = c.volumeOf(call.Volume, "")
		if v != nil {
			c.applyDenial(v, call)
		}
		return v != nil
	case fact.WatchAdded:
		v = c.volumeOf(call.Volume, call.Watch.Generation)
		if v != nil {
			c.applyWatchAdded(v, call)
		}
		return v != nil
	case fact.CopyOpened:
		c.applyCopyOpen(call)
	case fact.Execed:
		c.applyExec(call)
	case fact.Exited:
		c.applyExit(call)
	case fact.WatchRemoved:
		c.applyWatchRemoved(call)
	case fact.WatchRefused:
		c.applyWatchRefused(call)
	case fact.WatchGranted:
		c.applyWatchGranted(call)
	}
	return true
}

func (p *Pod) hasUnscannedVolume() bool {
	for _, v := range p.Volumes {
		if v.root == (fact.Inode{}) {
			return true
		}
	}
	return false
}

// volumeOf finds a volume of the container's own pod. Those of other pods, which
// a log shipper can reach, are none of its business.
func (c *Container) volumeOf(root fact.Inode, generation string) *Volume {
	if v := c.pod.volumeAt(root); v != nil {
		return v
	}
	for _, m := range c.Mounts {
		if m.View != nil && generation != "" && m.View.Generation == generation {
			return c.pod.Volumes[m.Volume]
		}
	}
	return nil
}

// doubt takes in a gap in the container's events.
func (c *Container) doubt(gap coverage.Gap) {
	if gap.Streams&fact.Opens == 0 {
		return
	}
	c.eachReaders(func(_ *Volume, readers *Readers) {
		for _, reader := range *readers {
			for _, read := range reader.Reads {
				read.interrupt(gap.From)
			}
		}
	})
	c.pod.env.Revision++
}

// drop owns up to an open that a full table could not take.
func (c *Container) drop(at time.Time) {
	gap := coverage.Gap{From: at, To: at, Streams: fact.Opens, Cause: coverage.Lost}
	c.pod.env.Observer.Dropped(DroppedByModel, 1)
	c.pod.env.Coverage.Lose(c.ID, gap)
}
