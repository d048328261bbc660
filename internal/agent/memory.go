package agent

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// outsideGo is what else the cgroup is charged for: the BPF maps, and the program's own pages.
	outsideGo = 48 << 20
	// The model may take this many percent of the rest. Garbage, scans and answers need the remainder.
	livePercent = 50
	// memoryCheckGap is shorter than any burst of events takes to fill that remainder.
	memoryCheckGap = 50 * time.Millisecond
	// A collection starts once there is leastGarbage, or in a large heap garbagePercent of it.
	// One percentage for all would cost a small node CPU, or a large one memory.
	leastGarbage, garbagePercent = 3 << 20, 15
)

// memory keeps the heap within the agent's limit.
type memory struct {
	budget    int
	checkedAt time.Time
	// staleUntil is the first collection whose count of live bytes leaves out what was last shed.
	staleUntil uint64
	// pacedAt is the collection after which the next was last paced.
	pacedAt uint64
	// started is set once what only starting needed has been released.
	started bool
	samples [3]metrics.Sample
}

func newMemory(limit int64) *memory {
	forGo := max(limit-outsideGo, limit/2)
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(forGo)
	}
	return &memory{
		budget: int(forGo * livePercent / 100),
		samples: [3]metrics.Sample{
			{Name: "/gc/heap/live:bytes"}, {Name: "/gc/cycles/total:gc-cycles"}, {Name: "/gc/scan/stack:bytes"},
		},
	}
}

// keepBudget sheds the costliest pods while the heap is over its budget, and takes them back once there is room.
func (l *loop) keepBudget() {
	m, now := l.memory, l.node.Now
	if m == nil || now.Sub(m.checkedAt) < memoryCheckGap {
		return
	}
	m.checkedAt = now
	if !m.started && l.NotReady() == "" && l.node.Cluster.Answered() {
		m.started = true
		go func() { debug.FreeOSMemory(); releaseProgram() }()
	}
	metrics.Read(m.samples[:])
	live, cycles := int(m.samples[0].Value.Uint64()), m.samples[1].Value.Uint64()
	if cycles != m.pacedAt && os.Getenv("GOGC") == "" {
		m.pacedAt = cycles
		debug.SetGCPercent(
			max(garbagePercent, 100*leastGarbage/max(live+int(m.samples[2].Value.Uint64()), leastGarbage)),
		)
	}
	if cycles < m.staleUntil {
		return
	}
	if live <= m.budget {
		if pod := l.engine.Resume(m.budget*2/3 - live); pod != nil {
			l.Log.Info("following a pod again", "pod", pod.Title())
			m.staleUntil = cycles + 2
		}
		return
	}
	for _, pod := range l.engine.Shed(live - m.budget*9/10) {
		l.Log.Warn("short of memory, so this pod's hops are unknown: raise resources.limits.memory",
			"pod", pod.Title(), "bytes", pod.Bytes, "budget", m.budget)
	}
	// The collection that is under way may have counted them already.
	m.staleUntil, l.rulesAt = cycles+2, now
}
