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
	round      int
	processes  map[int]entry
	pods       map[string]map[int]string // container IDs by PID
	touched    map[string]bool
	// last spares the parsing, as neighbouring PIDs tend to share a container.
	last struct{ cgroups, pod, container string }
}

type entry struct {
	pod  string
	seen int
	// settled is set once no second look is owed.
	settled bool
}

// NewCensus returns an empty census.
func NewCensus(fs FS) *Census {
	return &Census{
		fs:         fs,
		cgroupBase: fs.cgroupBase(),
		processes:  map[int]entry{},
		pods:       map[string]map[int]string{},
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
		if !ok || !known.settled && known.pod == "" || (pid+c.round)%recheckShare == 0 {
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

func (c *Census) move(pid int, pod, container string) {
	known := c.processes[pid]
	if known.pod == pod && c.pods[pod][pid] == container {
		return
	}
	if known.pod != "" {
		old := c.pods[known.pod][pid]
		delete(c.pods[known.pod], pid)
		c.touchIfAbsent(known.pod, old)
		if len(c.pods[known.pod]) == 0 {
			delete(c.pods, known.pod)
		}
	}
	if pod != "" {
		c.touchIfAbsent(pod, container)
		if c.pods[pod] == nil {
			c.pods[pod] = map[int]string{}
		}
		c.pods[pod][pid] = container
	}
	known.pod = pod
	c.processes[pid] = known
}

// touchIfAbsent notes a container that begins or ends. Its other processes come
// and go all the time.
func (c *Census) touchIfAbsent(pod, container string) {
	for _, id := range c.pods[pod] {
		if id == container {
			return
		}
	}
	c.touched[pod] = true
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
	for _, pid := range slices.Sorted(maps.Keys(c.pods[pod])) {
		containers[c.pods[pod][pid]] = append(containers[c.pods[pod][pid]], pid)
	}
	return containers
}

// Pods lists the pods that had a process at the last look.
func (c *Census) Pods() []string { return slices.Collect(maps.Keys(c.pods)) }

// PodOf returns the pod that a process was last seen in, or "".
func (c *Census) PodOf(pid int) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.processes[pid].pod
}
