// Package spread shares a burst of system calls among a few cores.
package spread

import (
	"runtime"
	"sync"
	"sync/atomic"
)

const maxWorkers = 4

// Each calls do for every index below count, and waits. Unless hurry is set it
// does so in order, on the caller's goroutine.
func Each(count int, hurry bool, do func(i int)) {
	var next atomic.Int64
	work := func() {
		for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
			do(i)
		}
	}
	var helpers sync.WaitGroup
	for i := 1; hurry && i < min(count, maxWorkers, runtime.GOMAXPROCS(0)); i++ {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
}
