package proc

import (
	"maps"
	"slices"
	"sync"

	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/source/spread"
)

// recheckShare spreads a fresh look at every process over this many censuses,
// which finds reused PIDs and processes that were moved.
const recheckShare = 64

// Census knows which container each process is in. It reads a process's cgroup
// when it is new, and once more in case the runtime had not yet placed it.
// Place, PodOf and Containers may be called concurrently, but not beside other methods.
type Census struct {
	// Placer, if set, says which pod and container a process is in, in place of its cgroup.
	Placer func(pid int) (pod, container string)

	fs         FS
	cgroupBase string
	mu         sync.Mutex
	round      int32
	processes  map[int]entry
	pods       map[string][]*members
	touched    map[string]bool
	// last spares the parsing, as neighbouring PIDs tend to share a container.
	last struct{ cgroups, pod, container string }
}

type entry struct {
	// in is nil for a process of the host.
	in   *members
	seen int32
	// settled is set once no second look is owed.
	settled bool
}

// members are one container's processes, lowest PID first.
type members struct {
	pod, container string
	pids           []int
}

func (e entry) place() (pod, container string) {
	if e.in == nil {
		return "", ""
	}
	return e.in.pod, e.in.container
}

// NewCensus returns an empty census.
func NewCensus(fs FS) *Census {
	return &Census{
		fs:         fs,
		cgroupBase: fs.cgroupBase(),
		processes:  map[int]entry{},
		pods:       map[string][]*members{},
		touched:    map[string]bool{},
	}
}

// Refresh takes the census.
func (c *Census) Refresh() error {
	pids, err := c.fs.PIDs()
	if err != nil {
		return err
	}
	c.round++
	var due []int
	for _, pid := range pids {
		known, ok := c.processes[pid]
		if !ok || !known.settled && known.in == nil || (pid+int(c.round))%recheckShare == 0 {
			due = append(due, pid)
		}
		known.seen, known.settled = c.round, ok
		c.processes[pid] = known
	}
	spread.Each(len(due), c.round == 1, func(i int) { c.Place(due[i]) })
	for pid, known := range c.processes {
		if known.seen != c.round {
			c.move(pid, "", "")
			delete(c.processes, pid)
		}
	}
	return nil
}

// Place reads one process's cgroup now. It returns its pod and container, if any.
func (c *Census) Place(pid int) (pod, container string) {
	if c.Placer != nil {
		pod, container = c.Placer(pid)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.move(pid, pod, container)
		return pod, container
	}
	cgroups, _ := readSmall(c.fs.Path(pid, "cgroup")) // a process that is gone is in no pod
	c.mu.Lock()
	defer c.mu.Unlock()
	last := &c.last
	if last.cgroups != string(cgroups) {
		last.cgroups = string(cgroups)
		last.pod, last.container, _ = layout.ParseCgroups(withBase(last.cgroups, c.cgroupBase))
	}
	c.move(pid, last.pod, last.container)
	return last.pod, last.container
}

// move touches a pod when a container begins or ends. Its other processes come and go all the time.
func (c *Census) move(pid int, pod, container string) {
	known := c.processes[pid]
	if oldPod, oldContainer := known.place(); oldPod == pod && oldContainer == container {
		return
	}
	if old := known.in; old != nil {
		at, _ := slices.BinarySearch(old.pids, pid)
		if old.pids = slices.Delete(old.pids, at, at+1); len(old.pids) == 0 {
			c.remove(old)
		}
	}
	if known.in = nil; pod != "" {
		known.in = c.membersOf(pod, container)
		at, _ := slices.BinarySearch(known.in.pids, pid)
		known.in.pids = slices.Insert(known.in.pids, at, pid)
	}
	c.processes[pid] = known
}

func (c *Census) membersOf(pod, container string) *members {
	if at := slices.IndexFunc(c.pods[pod], func(m *members) bool { return m.container == container }); at >= 0 {
		return c.pods[pod][at]
	}
	begun := &members{pod: pod, container: container}
	c.pods[pod], c.touched[pod] = append(c.pods[pod], begun), true
	return begun
}

func (c *Census) remove(ended *members) {
	pod := ended.pod
	c.pods[pod], c.touched[pod] = slices.DeleteFunc(c.pods[pod], func(m *members) bool { return m == ended }), true
	if len(c.pods[pod]) == 0 {
		delete(c.pods, pod)
	}
}

// TakeTouched returns the pods in which a container began or ended since the last call.
func (c *Census) TakeTouched() []string {
	pods := slices.Collect(maps.Keys(c.touched))
	clear(c.touched)
	return pods
}

// Containers returns the PIDs in each of a pod's containers, lowest first.
func (c *Census) Containers(pod string) map[string][]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	containers := map[string][]int{}
	for _, m := range c.pods[pod] {
		containers[m.container] = slices.Clone(m.pids)
	}
	return containers
}

// Pods lists the pods that had a process at the last look.
func (c *Census) Pods() []string { return slices.Collect(maps.Keys(c.pods)) }

// PodOf returns the pod that a process was last seen in, or "".
func (c *Census) PodOf(pid int) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	pod, _ := c.processes[pid].place()
	return pod
}
