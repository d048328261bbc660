// Package tracer loads the BPF programs and turns their events into facts.
package tracer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/features"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"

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

const maxDraining = 256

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
	links      []link.Link
	reader     *ringbuf.Reader

	closing sync.Mutex
	closed  bool

	// These belong to Run.
	counts    lossCounts
	lastNames cgroupNames
}

// Open attaches the Fentry or Tracepoint programs, and proves that they report.
// They observe no directory until SetRoot names one.
func Open(kind Kind, config Config) (*Tracer, error) {
	t := &Tracer{
		draining: make(chan chan struct{}, maxDraining),
		kind:     kind,
		config:   config,
		counts:   lossCounts{at: config.Clock.Now(), skipped: map[string]uint64{}},
	}
	err := t.load()
	if err == nil {
		t.reader, err = ringbuf.NewReader(t.collection.Maps[bpfMapEvents])
	}
	if err == nil {
		err = t.selfTest()
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close detaches the programs and ends Run.
func (t *Tracer) Close() {
	t.closing.Lock()
	defer t.closing.Unlock()
	t.closed = true
	detach(t.links)
	if t.reader != nil {
		t.reader.Close()
	}
	if t.collection != nil {
		t.collection.Close()
	}
}

// detach closes links together, since each fexit link waits for an RCU grace period.
func detach(links []link.Link) {
	var detaching sync.WaitGroup
	for _, attached := range links {
		detaching.Go(func() { attached.Close() })
	}
	detaching.Wait()
}

// selfTest makes a heartbeat under a directory that does not exist.
func (t *Tracer) selfTest() error {
	const pods = "/.mountsight-self-test"
	roots, key := t.collection.Maps[bpfMapRoots], rootKey(pods)
	if err := roots.Put(key, key.Bits/8); err != nil {
		return fmt.Errorf("self-test: %w", err)
	}
	_, _ = os.Readlink(pods + "/pod/" + layout.DataLink) // only the call matters
	if err := roots.Delete(key); err != nil {
		return fmt.Errorf("self-test: %w", err)
	}
	// The event is in the ring by now. Those before it predate the first scan.
	t.reader.SetDeadline(time.Now())
	for {
		record, err := t.reader.Read()
		if err != nil {
			return errors.New("the programs attached, but the self-test event did not arrive: " +
				"check that --path.procfs is a /proc that shows this process")
		}
		if e, ok := parseEvent(record.RawSample); ok && e.Op == bpfOpOP_READLINK && int(e.Pid) == t.pid {
			return nil
		}
	}
}

func rootKey(pods string) bpfRoot {
	var key bpfRoot
	key.Bits = 8 * uint32(copy(key.Path[:], pods+"/"))
	return key
}

// Run reports facts until ctx ends or the tracer is closed. Routine events wait
// in the ring for up to interval, after which it reports losses and CaughtUp.
func (t *Tracer) Run(ctx context.Context, interval time.Duration, report func(fact.Fact)) error {
	// No swap counts as read until the events before it are known to be complete.
	const afterSwap = 20 * time.Millisecond
	var record ringbuf.Record
	var upTo time.Time
	for wait := interval; ctx.Err() == nil; {
		deadline := time.Now().Add(wait)
		t.reader.SetDeadline(deadline)
		// A ring that is never empty would never report the deadline.
		for time.Since(deadline) < interval {
			err := t.reader.ReadInto(&record)
			if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, ringbuf.ErrFlushed) {
				break
			} else if errors.Is(err, os.ErrClosed) {
				return nil
			} else if err != nil {
				return fmt.Errorf("read BPF events: %w", err)
			}
			upTo = t.timeOf(record.RawSample)
			f := t.decode(record.RawSample)
			if f == nil {
				continue
			}
			report(f)
			if call, ok := f.(fact.PathCall); ok && call.Step == fact.Rename && time.Until(deadline) > afterSwap {
				deadline = time.Now().Add(afterSwap)
				t.reader.SetDeadline(deadline)
			}
		}
		draining, now := len(t.draining), t.config.Clock.Now()
		drained, losses := t.status(now)
		wait = afterSwap
		if drained {
			upTo, wait = now, interval
		}
		for _, lost := range losses {
			report(lost)
		}
		report(fact.CaughtUp{At: upTo})
		for ; drained && draining > 0; draining-- {
			close(<-t.draining)
		}
	}
	return nil
}

// Drain returns once Run has reported every event so far, or when ctx ends.
func (t *Tracer) Drain(ctx context.Context) {
	done := make(chan struct{})
	select {
	case t.draining <- done:
		_ = t.reader.Flush() // it fails only once the tracer is closed
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func cString(raw []byte) string {
	name, _, _ := bytes.Cut(raw, []byte{0})
	return string(name)
}

// Kind says how the tracer is attached.
func (t *Tracer) Kind() Kind { return t.kind }

// SeesRings says whether opens through io_uring are reported.
func (t *Tracer) SeesRings() bool { return t.collection.Programs[bpfProgRingComplete] != nil }
