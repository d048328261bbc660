package tracer

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/test/agenttest"
)

// openOnFirstCPU opens an unrelated file until stop is set. An urgent thread naps
// between opens, and so keeps interrupting the others.
func openOnFirstCPU(t *testing.T, urgent bool, stop *atomic.Bool) {
	runtime.LockOSThread() // never unlocked, so that the thread ends with its settings
	var first unix.CPUSet
	first.Set(0)
	err := unix.SchedSetaffinity(0, &first)
	if err == nil && urgent {
		err = unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: 1}, 0)
	}
	for err == nil && !stop.Load() {
		var fd int
		if fd, err = unix.Open("/dev/null", unix.O_RDONLY, 0); err == nil {
			unix.Close(fd)
		}
		if urgent {
			_ = unix.Nanosleep(&unix.Timespec{Nsec: 1e6}, nil) // a signal only shortens the nap
		}
	}
	if err != nil {
		t.Error(err)
	}
}

// testPreempted makes the kernel really skip the program for opens.
func (r *rig) testPreempted(t *testing.T) {
	if r.kind != Fentry || os.Getenv("MOUNTSIGHT_PREEMPTIBLE") == "" {
		t.Skip("only a fexit program is preempted, and make test-kernels has a kernel that does it")
	}
	const enough = 20
	r.take(t)
	before := r.own.skipped()[bpfProgExitOpenat]
	var stop atomic.Bool
	var threads sync.WaitGroup
	defer stop.Store(true)
	for _, urgent := range []bool{false, true} {
		threads.Go(func() { openOnFirstCPU(t, urgent, &stop) })
	}
	agenttest.Eventually(t, func() error {
		if skipped := r.own.skipped()[bpfProgExitOpenat] - before; skipped < enough {
			return fmt.Errorf("the kernel has skipped %d opens", skipped)
		}
		return nil
	})
	stop.Store(true)
	threads.Wait()
	var lost uint64
	for _, loss := range only[fact.Lost](r.take(t)) {
		lost += loss.Count
	}
	// A call is lost only if the spare was skipped on the thread's call before, or on this one too.
	skipped := r.own.skipped()[bpfProgExitOpenat] - before
	t.Logf("the kernel skipped %d opens, and %d were lost", skipped, lost)
	if lost*2 > skipped {
		t.Error("the spare did not take them")
	}
}
