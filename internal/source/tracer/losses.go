package tracer

import (
	"cmp"
	"strings"
	"time"

	"github.com/cilium/ebpf"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/layout"
)

var streams = map[bpfClass]fact.Streams{
	bpfClassCLASS_KUBELET: fact.KubeletCalls, bpfClassCLASS_OPEN: fact.Opens,
	bpfClassCLASS_WATCH: fact.Watches, bpfClassCLASS_COPY: fact.Copies, bpfClassCLASS_WRITE: fact.Writes,
	bpfClassCLASS_PROCESS: fact.Processes, bpfClassCLASS_LOOKUP: fact.Lookups,
	bpfClassCLASS_LOOSE: fact.LooseOpens,
}

// spareSuffix ends the name of a program that takes the calls which the kernel skips in another.
const spareSuffix = "_spare"

// lossCounts are the kernel's counts as they were when last read, at At.
type lossCounts struct {
	At                 time.Time
	Node, InContainers [bpfClassCLASS_COUNT]uint64
	Skipped            map[string]uint64
	// Spared counts the opens that a spare took, and Surplus the latest of them that no skip accounts for.
	Spared, Surplus uint64
}

// lossReader finds what one set of programs has lost.
type lossReader struct {
	programSet
	lossCounts
	// table lists the containers that have lost events.
	table *ebpf.Map
}

// newLossReader leaves out what the programs have skipped so far, which is before they report.
func newLossReader(programs programSet, table *ebpf.Map, now time.Time) lossReader {
	counts := lossCounts{At: now, Skipped: programs.skipped(), Spared: programs.counts(bpfVarSpared)[0]}
	return lossReader{programs, counts, table}
}

// take returns what has been lost since the last call. The journal has it before the kernel forgets it.
func (r *lossReader) take(steady *clock.Clock, j *journal) ([]fact.Lost, error) {
	from := r.At
	r.At = steady.Now()
	losses, listed := r.containerLosses()
	if lost := r.nodeLoss(); lost.Count > 0 {
		losses = append(losses, lost)
	}
	date := func() {
		for i := range losses {
			losses[i].Via, losses[i].From, losses[i].At = cmp.Or(losses[i].Via, fact.BPF), from, steady.Now()
		}
	}
	date()
	err := j.noteLosses(r.lossCounts, losses)
	for _, key := range listed {
		_ = r.table.Delete(key) // one that stays is only reported again
	}
	date() // an entry stands for every loss until it is deleted
	return losses, err
}

func (r *lossReader) containerLosses() (losses []fact.Lost, listed []bpfLossKey) {
	before := r.InContainers
	if r.InContainers = r.counts(bpfVarDroppedInContainers); r.InContainers == before {
		return nil, nil
	}
	var key bpfLossKey
	var cgroup [256]byte
	for entries := r.table.Iterate(); entries.Next(&key, &cgroup); {
		listed = append(listed, key)
		if container := layout.ContainerID(cString(cgroup[:])); container != "" {
			losses = append(losses, fact.Lost{Container: container, Streams: streams[bpfClass(key.Class)]})
		}
	}
	// The kernel counts those of all containers together.
	for class, stream := range streams {
		lost := fact.Lost{Count: r.InContainers[class] - before[class]}
		if stream&(fact.Opens|fact.Watches) == 0 {
			lost.Via = fact.Busy
		}
		if lost.Count > 0 {
			losses = append(losses, lost)
		}
	}
	return losses, listed
}

// nodeLoss covers the events that cannot be put down to one container.
func (r *lossReader) nodeLoss() (lost fact.Lost) {
	before := r.Node
	r.Node = r.counts(bpfVarDropped)
	for class, stream := range streams {
		if count := r.Node[class] - before[class]; count > 0 {
			lost.Count += count
			lost.Streams |= stream
		}
	}
	// Whose calls these were cannot be known. Those of other programs are nearly all of no concern.
	for name, skipped := range r.unhandled() {
		if streams := streamsOf(name); skipped > 0 && streams != 0 {
			lost.Count += skipped
			lost.Streams |= streams
		}
	}
	return lost
}

// unhandled counts, by program, the calls that the kernel has newly skipped because the program
// was already running on the CPU, less those that a spare took. Opens count together.
func (r *lossReader) unhandled() map[string]uint64 {
	skipped, before, spared := map[string]uint64{}, r.Skipped, r.Spared
	r.Skipped, r.Spared = r.skipped(), r.counts(bpfVarSpared)[0]
	for name, total := range r.Skipped {
		skipped[name] = total - min(total, before[name])
	}
	spared = r.Spared - spared
	credit := spared + r.Surplus
	taken := min(credit, skipped[bpfProgExitOpenat])
	skipped[bpfProgExitOpenat] -= taken
	// The skip of a call that was spared just now is counted next time. An older surplus would hide a loss.
	r.Surplus = min(credit-taken, spared)
	return skipped
}

func (s programSet) skipped() map[string]uint64 {
	skipped := map[string]uint64{}
	for name, program := range s.programs {
		if strings.HasSuffix(name, spareSuffix) || streamsOf(name) == 0 {
			continue
		}
		stats, err := program.Stats()
		if err != nil || stats.RecursionMisses == 0 {
			continue
		} else if strings.HasPrefix(name, "exit_open") {
			name = bpfProgExitOpenat
		}
		skipped[name] += stats.RecursionMisses
	}
	return skipped
}

// streamsOf says which of a container's events a program reports.
func streamsOf(program string) fact.Streams {
	switch {
	case program == bpfProgSysExit:
		return fact.ContainerCalls
	case strings.HasPrefix(program, "exit_open"), program == bpfProgRingComplete:
		return fact.Opens | fact.Copies | fact.Writes | fact.Lookups
	case strings.HasPrefix(program, "process_"):
		return fact.Processes
	case strings.Contains(program, "stat"), strings.Contains(program, "access"), strings.Contains(program, "getdents"):
		return fact.Lookups
	case strings.HasPrefix(program, "exit_inotify"):
		return fact.Watches
	default:
		return 0
	}
}
