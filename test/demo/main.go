//go:build linux

// Command demo runs the real agent and plugin on a simulated node. It finds what is
// stale, shows why, and fixes it.
package main

import (
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/mountsight/mountsight/test/sim"
)

func main() {
	sim.Main(func() int {
		var r run
		r.do(func() { play(&r) })
		for _, cleanup := range slices.Backward(r.cleanups) {
			r.do(cleanup)
		}
		if r.failed {
			return 1
		}
		return 0
	})
}

// run lets the demo use the test harnesses: it is an agenttest.T.
type run struct {
	cleanups []func()
	failed   bool
}

// do calls f, which Fatalf can end early.
func (r *run) do(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}

func (r *run) Helper()          {}
func (r *run) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }
func (r *run) Failed() bool     { return r.failed }

func (r *run) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, "demo: "+format+"\n", args...) }

func (r *run) Errorf(format string, args ...any) {
	r.failed = true
	r.Logf(format, args...)
}

func (r *run) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

func (r *run) Skipf(format string, args ...any) { r.Fatalf(format, args...) }
