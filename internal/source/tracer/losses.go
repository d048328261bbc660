package tracer

import (
	"cmp"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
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

// lossCounts are the kernel's counts as they were when last read.
type lossCounts struct {
	at           time.Time
	node         [bpfClassCLASS_COUNT]uint64
	inContainers [bpfClassCLASS_COUNT]uint64
	skipped      map[string]uint64
	// spared counts the opens that a spare took, and surplus the latest of them that no skip accounts for.
	spared, surplus uint64
}

// status says whether the ring is empty, and what has been lost since the last call.
// It must not touch the ring or the programs once Close has released them.
func (t *Tracer) status(now time.Time) (drained bool, losses []fact.Lost) {
	t.closing.Lock()
	defer t.closing.Unlock()
	if t.closed {
		return false, nil
	}
	drained = t.reader.AvailableBytes() == 0
	losses = t.containerLosses()
	if lost := t.nodeLoss(); lost.Count > 0 {
		losses = append(losses, lost)
	}
	for i := range losses {
		losses[i].Via, losses[i].From, losses[i].At = cmp.Or(losses[i].Via, fact.BPF), t.counts.at, t.config.Clock.Now()
	}
	t.counts.at = now
	return drained, losses
}

// containerLosses empties the kernel's list of the containers that have lost events.
func (t *Tracer) containerLosses() (losses []fact.Lost) {
	before := t.counts.inContainers
	err := t.collection.Variables[bpfVarDroppedInContainers].Get(&t.counts.inContainers)
	if err != nil || t.counts.inContainers == before {
		return nil
	}
	var keys []bpfLossKey
	var key bpfLossKey
	var cgroup [256]byte
	table := t.collection.Maps[bpfMapLosses]
	for entries := table.Iterate(); entries.Next(&key, &cgroup); {
		keys = append(keys, key)
		if container := layout.ContainerID(cString(cgroup[:])); container != "" {
			losses = append(losses, fact.Lost{Container: container, Streams: streams[bpfClass(key.Class)]})
		}
	}
	for _, key := range keys {
		_ = table.Delete(key) // one that stays is only reported again
	}
	// The kernel counts those of all containers together.
	for class, stream := range streams {
		lost := fact.Lost{Count: t.counts.inContainers[class] - before[class]}
		if stream&(fact.Opens|fact.Watches) == 0 {
			lost.Via = fact.Busy
		}
		if lost.Count > 0 {
			losses = append(losses, lost)
		}
	}
	return losses
}

// nodeLoss covers the events that cannot be put down to one container.
func (t *Tracer) nodeLoss() (lost fact.Lost) {
	before := t.counts.node
	if err := t.collection.Variables[bpfVarDropped].Get(&t.counts.node); err != nil {
		return lost
	}
	for class, stream := range streams {
		if count := t.counts.node[class] - before[class]; count > 0 {
			lost.Count += count
			lost.Streams |= stream
		}
	}
	// Whose calls these were cannot be known. Those of other programs are nearly all of no concern.
	for name, skipped := range t.unhandled() {
		if streams := streamsOf(name); skipped > 0 && streams != 0 {
			lost.Count += skipped
			lost.Streams |= streams
		}
	}
	return lost
}

// unhandled counts, by program, the calls that the kernel has newly skipped because the program
// was already running on the CPU, less those that a spare took. Opens count together.
func (t *Tracer) unhandled() map[string]uint64 {
	skipped, spared := map[string]uint64{}, t.counts.spared
	for name, total := range t.skipped() {
		skipped[name] = total - min(total, t.counts.skipped[name])
		t.counts.skipped[name] += skipped[name]
	}
	if err := t.collection.Variables[bpfVarSpared].Get(&t.counts.spared); err != nil {
		return skipped
	}
	spared = t.counts.spared - spared
	credit := spared + t.counts.surplus
	taken := min(credit, skipped[bpfProgExitOpenat])
	skipped[bpfProgExitOpenat] -= taken
	// The skip of a call that was spared just now is counted next time. An older surplus would hide a loss.
	t.counts.surplus = min(credit-taken, spared)
	return skipped
}

func (t *Tracer) skipped() map[string]uint64 {
	skipped := map[string]uint64{}
	for name, program := range t.collection.Programs {
		stats, err := program.Stats()
		if err != nil || stats.RecursionMisses == 0 || strings.HasSuffix(name, spareSuffix) {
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
