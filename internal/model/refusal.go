package model

import (
	"slices"
	"syscall"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/pkg/api"
)

// Refusal is a watch or an instance that the kernel would not give a container.
type Refusal struct {
	Process   api.Process
	Instance  bool
	Since, At time.Time
	Exited    bool
	Holders   *fact.Holders

	// othersGranted is set if another of its processes has had a watch since.
	othersGranted bool
}

func (c *Container) applyWatchRefused(refused fact.WatchRefused) {
	for name, use := range c.Uses {
		w, v := use.Watchers[refused.Process.PID], c.pod.Volumes[name]
		if w == nil || v == nil || w.Armed(v) {
			continue
		}
		again := func(watch Watch) bool { return refused.Instance || namesKey(refused.Path, watch.Key) }
		if w.Loss != nil && again(Watch{Watch: w.Loss.Watch}) || slices.ContainsFunc(w.Watches, again) {
			w.RearmErrno = ErrnoName(refused.Errno)
			c.pod.env.Observer.Rearmed(RearmFailed)
			c.pod.env.Revision++
		}
	}
	if c.isOutsider(refused.Caller) || !refused.Instance && refused.Errno != syscall.ENOSPC {
		return
	}
	if c.Refusal == nil {
		c.Refusal = &Refusal{Since: refused.At}
		c.pod.env.WantLook(c.pod.UID)
	}
	r := c.Refusal
	r.Process, r.Instance, r.At, r.Exited, r.othersGranted = refused.Process, refused.Instance, refused.At, false, false
}

func (c *Container) applyWatchGranted(granted fact.WatchGranted) {
	if r := c.Refusal; r == nil || c.isOutsider(granted.Caller) {
		return
	} else if r.Process.PID == granted.Process.PID {
		c.Refusal = nil
	} else {
		r.othersGranted = true
	}
}

// checkRefusal ends a refusal whose process has gone, once its successor has
// done better or has had time to be refused in turn.
func (c *Container) checkRefusal(found *fact.ContainerScan, scan *fact.PodScan) {
	r := c.Refusal
	if r == nil || scan.At.Before(r.At) {
		return
	}
	if scan.Holders != nil {
		r.Holders = scan.Holders
	}
	r.Exited = !slices.ContainsFunc(found.Processes, func(p fact.ProcessScan) bool { return p.PID == r.Process.PID })
	env := c.pod.env
	superseded := r.Exited && (r.othersGranted || env.Now.Sub(r.At) > max(env.Graces.Reload, time.Minute))
	if superseded || r.At.Before(env.Coverage.CompleteSince(fact.Watches, c.ID)) {
		c.Refusal = nil
	}
}
