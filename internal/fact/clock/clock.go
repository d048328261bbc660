// Package clock gives the agent one timeline that the kernel's timestamps share
// and that a step of the wall clock does not move.
package clock

import (
	"time"

	"golang.org/x/sys/unix"
)

// Clock tells steady time: CLOCK_MONOTONIC added to a fixed epoch. It agrees
// with the wall clock until that is stepped. It is safe for concurrent use.
type Clock struct {
	epoch  time.Time
	wall   func() time.Time
	base   time.Time
	uptime time.Duration // at base
}

// New returns a clock that agrees with wall now.
func New(wall func() time.Time) *Clock {
	c := &Clock{wall: wall, base: time.Now(), uptime: kernelTime(unix.CLOCK_MONOTONIC)}
	c.epoch = wall().Round(0).Add(-c.uptime).UTC()
	return c
}

// Resume returns a clock on the timeline of an earlier run in this boot.
func (c *Clock) Resume(epoch time.Time) *Clock {
	resumed := *c
	resumed.epoch = epoch
	return &resumed
}

// Epoch is the steady time at which the kernel's clock read zero.
func (c *Clock) Epoch() time.Time { return c.epoch }

// Now returns the steady time.
func (c *Clock) Now() time.Time { return c.epoch.Add(c.uptime + time.Since(c.base)) }

// FromKernel converts a CLOCK_MONOTONIC reading.
func (c *Clock) FromKernel(nanoseconds uint64) time.Time {
	return c.epoch.Add(time.Duration(nanoseconds))
}

// FromBoot converts a CLOCK_BOOTTIME reading, such as a process's start.
func (c *Clock) FromBoot(since time.Duration) time.Time {
	return c.Now().Add(since - kernelTime(unix.CLOCK_BOOTTIME))
}

// FromWall converts a past wall time, such as a file's. It is never in the future.
func (c *Clock) FromWall(t time.Time) time.Time {
	if t, now := t.Add(-c.Skew()).UTC(), c.Now(); t.Before(now) {
		return t
	}
	return c.Now()
}

// Skew is what to add to a steady time to get wall time. It is whole seconds,
// so that converted times stay the same from one call to the next.
func (c *Clock) Skew() time.Duration {
	return c.wall().Round(0).Sub(c.Now()).Round(time.Second)
}

func kernelTime(id int32) time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(id, &now) // fails only for an unknown clock
	return time.Duration(now.Nano())
}

// Later returns the latest of the times.
func Later(t time.Time, others ...time.Time) time.Time {
	for _, other := range others {
		if other.After(t) {
			t = other
		}
	}
	return t
}

// Earlier returns the earlier of two times.
func Earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
