package enginetest

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model"
)

var sortedKeys = model.SortedKeys[string]

// Container is a running container. Its first process is called app.
type Container struct {
	fact.ContainerScan
	*Process
	// Live has all its processes, oldest first.
	Live []*Process
	// LostWatch is set once a swap has ended one of its watches.
	LostWatch bool

	pod     *Pod
	repeats map[fact.Counter]*fact.Repeats
}

// Start runs a container that mounts every volume and the pod's emptyDir. Its PID
// is always the same, so a restart reuses it.
func (p *Pod) Start(name string) *Container {
	w := p.w
	c := &Container{pod: p, repeats: map[fact.Counter]*fact.Repeats{}}
	c.ID, c.Name = fmt.Sprintf("%064x", w.next()), name
	w.next() // the stored checkpoints were made with these serial numbers
	c.Process = c.spawn(100+len(p.Containers), "app", nil)
	c.First, c.StartedAt = c.id, c.startedAt
	for _, v := range p.Volumes {
		c.Mounts = append(c.Mounts, fact.Mount{Volume: v.Name, Path: "/" + v.Name})
	}
	c.Storage = []fact.Storage{{Origin: fact.Origin{Dev: Dev, Path: p.emptyDir()}, Point: "/shared"}}
	p.Containers = append(p.Containers, c)
	c.execAs("app")
	return c
}

// Stop ends it.
func (c *Container) Stop() {
	c.pod.Containers = slices.DeleteFunc(c.pod.Containers, func(other *Container) bool { return other == c })
}

// Visit starts a process as kubectl exec or a probe does.
func (c *Container) Visit(name string) *Process {
	c.pod.pids++
	p := c.spawn(1000+c.pod.pids, name, nil)
	p.execAs(name)
	return p
}

func (c *Container) send(f fact.Fact) {
	if c.pod.w.Node.Traced {
		c.pod.w.Send(f)
	}
}

// Hold opens a key and keeps it open, which keeps watches on it alive.
func (p *Process) Hold(v *Volume, key string) {
	p.Read(v, key)
	p.Held = append(p.Held, fact.HeldFile{Volume: v.Name, Generation: v.Content.Generation, Key: key})
}

// Watch sets a watch for every event on a key or, with no key, on the volume.
func (p *Process) Watch(v *Volume, key string, change ...func(*fact.Watch)) {
	watch := fact.Watch{
		FD: 3, WD: p.c.pod.w.next(), Mask: unix.IN_ALL_EVENTS, Inode: v.Root, Target: fact.OnVolume, Volume: v.Name,
	}
	if key != "" {
		watch.Target, watch.Generation, watch.Key = fact.OnGeneration, v.Content.Generation, key
		watch.Inode.Number = v.Content.Files[key].Inode
	}
	for _, f := range change {
		f(&watch)
	}
	p.Watches, p.instances = append(p.Watches, watch), []int{watch.FD}
	p.c.send(fact.WatchAdded{Caller: p.Caller(), Volume: v.Root, Watch: watch})
}

// Unwatch removes all its watches.
func (p *Process) Unwatch() {
	for _, watch := range p.Watches {
		p.c.send(fact.WatchRemoved{Caller: p.Caller(), FD: watch.FD, WD: watch.WD})
	}
	p.Watches = nil
}

func (c *Container) swapped(v *Volume) {
	for _, p := range c.Live {
		p.Watches = slices.DeleteFunc(p.Watches, func(watch fact.Watch) bool {
			held := func(file fact.HeldFile) bool { return file.Generation == watch.Generation && file.Key == watch.Key }
			ends := watch.Volume == v.Name && watch.Target == fact.OnGeneration && !slices.ContainsFunc(p.Held, held)
			c.LostWatch = c.LostWatch || ends
			return ends
		})
	}
}

func (c *Container) scan(pod *fact.PodScan) fact.ContainerScan {
	scan := c.ContainerScan
	scan.Mounts = slices.Clone(c.Mounts)
	for _, p := range c.Live {
		by := p.identify()
		scan.Processes = append(scan.Processes, fact.ProcessScan{
			Process:    by.Process,
			Start:      by.Start,
			StartedAt:  p.startedAt,
			Parent:     by.Parent.PID,
			Outsider:   by.Top != c.First,
			UnseenRing: p.UnseenRing, Script: p.Script,
			Execed: p.execs > 0, Activity: p.Activity, Instances: p.instances, Intake: p.intake,
			Watches: slices.Clone(p.Watches),
			Held:    p.Held,
		})
	}
	for counter, repeats := range c.repeats {
		pod.Repeats[counter] = *repeats
	}
	return scan
}
