// Package tracer loads the BPF programs and turns their events into facts.
package tracer

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/features"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/source/proc"
)

// Kind is a way to attach, as --tracer names it.
type Kind string

// Kinds, best first.
const (
	Auto       Kind = "auto"
	Fentry     Kind = "fentry"
	Tracepoint Kind = "tracepoint"
	None       Kind = "none"
)

// Candidates lists the ways to try for a choice, in order.
func (k Kind) Candidates() []Kind {
	switch {
	case k == None:
		return nil
	case k != Auto:
		return []Kind{k}
	case DetachesSafely():
		return []Kind{Fentry, Tracepoint}
	default:
		return []Kind{Tracepoint}
	}
}

// DetachesSafely is false before Linux 6.9, where detaching a fentry program can
// deadlock with a PID namespace that is ending, and so hang the node's pods.
func DetachesSafely() bool {
	version, err := features.LinuxVersionCode()
	return err == nil && version >= 6<<16|9<<8
}

// Config says where the agent stands.
type Config struct {
	Clock *clock.Clock
	// Proc shows the processes that are reported.
	Proc proc.FS
	// Device finds the filesystem on a block device, or returns 0.
	Device func(path string) fact.Dev
	// SpeaksFor says whether a caller's calls on a volume of this type are its real writer's.
	SpeaksFor func(Caller, layout.VolumeType) bool
	// Handover is nil for an agent that saves no checkpoint.
	Handover *Handover
}

// Caller is a process that made a call on what looks like a path under the pods directory.
type Caller struct {
	PID            int
	MountNamespace uint32
	// Pod is the UID in its cgroup, if it has one.
	Pod string
	// PodsDir is how the call's path named that directory. It is "" if the kernel
	// found the directory by its inode, which needs no further check.
	PodsDir string
}

// Tracer is a set of attached programs. Run may be called once. It, Repeats
// and the Follow methods may run beside any other.
type Tracer struct {
	// draining has the callers of Drain that are waiting.
	draining chan chan struct{}
	kind     Kind
	config   Config
	// pid is the agent's own, as Proc shows it.
	pid        int
	collection *ebpf.Collection
	own        programSet
	formats    formats
	links      []descriptor
	ring       *ring
	fresh      error

	// mu guards the rest, and the ring's memory.
	mu      sync.Mutex
	closed  bool
	journal *journal
	// mark is how far Run has reported.
	mark   fact.Mark
	losses lossReader
	// unreported are the losses from before this agent.
	unreported []fact.Lost
	lastNames  cgroupNames
}

// descriptor is a link. The library's interface does not show that each has one.
type descriptor interface {
	FD() int
	Close() error
}

// Open attaches the Fentry or Tracepoint programs, and proves that they report.
// Unless they take over from the last agent's, they observe no directory until SetRoot names one.
func Open(kind Kind, config Config) (*Tracer, error) {
	t := &Tracer{draining: make(chan chan struct{}, maxDraining), kind: kind, config: config}
	last, err := t.load()
	if last != nil {
		defer last.close()
	}
	if err == nil {
		err = t.begin(last)
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// begin makes the programs report, after those of last if there is one.
func (t *Tracer) begin(last *predecessor) (err error) {
	if t.ring, err = openRing(t.collection.Maps[bpfMapEvents]); err != nil {
		return err
	}
	t.losses = newLossReader(t.own, t.collection.Maps[bpfMapLosses], t.config.Clock.Now())
	if last != nil {
		err = t.takeOver(last)
	} else {
		t.own.set(bpfVarReporting, []byte{1})
	}
	if err == nil {
		err = t.selfTest()
	}
	if err == nil && last == nil {
		t.mark.Position = t.ring.released() // what came before predates the first scan
		if t.config.Handover != nil {
			t.journal, err = newJournal(t.mark.Position)
		}
	}
	if err != nil || t.journal == nil {
		return err
	}
	t.mark.Recording, t.journal.Counts = t.journal.Recording, t.losses.lossCounts
	return t.journal.writeIndex()
}

// Close ends Run. It detaches the programs, unless a keeper holds them.
func (t *Tracer) Close() {
	if t.ring != nil {
		t.ring.file.Close() // Run may be waiting on it, and needs mu to stop
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return
	}
	t.closed = true
	if t.own.memory != nil {
		t.own.set(bpfVarAgentPid, make([]byte, 4))
	}
	detach(t.links)
	if t.ring != nil {
		t.ring.close()
	}
	if t.journal != nil {
		t.journal.file.Close()
	}
	if t.collection != nil {
		t.collection.Close()
	}
}

// detach closes links together, since each fexit link waits for an RCU grace period.
func detach(links []descriptor) {
	var detaching sync.WaitGroup
	for _, attached := range links {
		detaching.Go(func() { attached.Close() })
	}
	detaching.Wait()
}

// selfTestPod is no pod's UID.
const selfTestPod = ".mountsight-self-test"

// selfTest makes a heartbeat under a directory that does not exist.
func (t *Tracer) selfTest() error {
	const pods = "/" + selfTestPod
	roots, key := t.collection.Maps[bpfMapRoots], rootKey(pods)
	if err := roots.Put(key, key.Bits/8); err != nil {
		return fmt.Errorf("self-test: %w", err)
	}
	_, _ = os.Readlink(pods + "/" + selfTestPod + "/" + layout.DataLink) // only the call matters
	arrived := false
	err := errors.Join(roots.Delete(key), t.setAside(func(record []byte) {
		e, ok := parseEvent(record)
		arrived = arrived || ok && e.Op == bpfOpOP_READLINK && int(e.Pid) == t.pid
	}))
	if err != nil {
		return fmt.Errorf("self-test: %w", err)
	} else if !arrived {
		return errors.New("the programs attached, but the self-test event did not arrive: " +
			"check that --path.procfs is a /proc that shows this process")
	}
	return nil
}

func isSelfTest(f fact.Fact) bool {
	call, ok := f.(fact.PathCall)
	return ok && call.Path.Pod == selfTestPod
}

func rootKey(pods string) bpfRoot {
	var key bpfRoot
	key.Bits = 8 * uint32(copy(key.Path[:], pods+"/"))
	return key
}

func cString(raw []byte) string {
	name, _, _ := bytes.Cut(raw, []byte{0})
	return string(name)
}

// Kind says how the tracer is attached.
func (t *Tracer) Kind() Kind { return t.kind }

// SeesRings says whether opens through io_uring are reported.
func (t *Tracer) SeesRings() bool { return t.collection.Programs[bpfProgRingComplete] != nil }
