package tracer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
)

const (
	maxDraining = 256
	// afterSwap is how soon a swap is followed by CaughtUp, without which it does not count as read.
	afterSwap = 20 * time.Millisecond
)

// Batch is a run of facts. A checkpoint that holds them, and all before them, goes as far as Mark.
type Batch struct {
	Facts []fact.Fact
	Mark  fact.Mark
}

// Run reports facts until ctx ends or the tracer is closed, beginning with those that the last agent did not
// save. Routine events wait in the ring for up to interval, after which it reports losses and CaughtUp.
func (t *Tracer) Run(ctx context.Context, interval time.Duration, report func(Batch)) (err error) {
	due := time.Now()
	for ctx.Err() == nil && err == nil {
		t.ring.setDeadline(due)
		t.ring.await(func() bool { return len(t.draining) > 0 || t.unread() })
		draining, now := len(t.draining), t.config.Clock.Now()
		catchUp := draining > 0 || !time.Now().Before(due)
		if catchUp {
			due = time.Now().Add(interval)
		}
		err = t.reportWritten(catchUp, now, func(batch Batch) {
			if slices.ContainsFunc(batch.Facts, isSwap) {
				due = clock.Earlier(due, time.Now().Add(afterSwap))
			}
			report(batch)
		})
		for ; draining > 0; draining-- {
			close(<-t.draining)
		}
	}
	if err == nil || errors.Is(err, os.ErrClosed) {
		return nil
	}
	return fmt.Errorf("read BPF events: %w", err)
}

func isSwap(f fact.Fact) bool {
	call, ok := f.(fact.PathCall)
	return ok && call.Step == fact.Rename
}

func (t *Tracer) unread() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.closed || t.mark.Position < t.ring.written()
}

// reportWritten reports what is in the ring now, however fast more comes.
func (t *Tracer) reportWritten(catchUp bool, now time.Time, report func(Batch)) error {
	for end := uint64(0); ; {
		var batch Batch
		err := t.locked(func() (err error) {
			if end == 0 {
				end = t.ring.written()
			}
			if batch.Facts, err = t.readChunk(); err == nil && catchUp && t.mark.Position >= end {
				batch.Facts, err = t.catchUp(batch.Facts, now)
			}
			batch.Mark = t.mark
			return err
		})
		if err != nil {
			return err
		} else if len(batch.Facts) > 0 {
			report(batch)
		}
		if batch.Mark.Position >= end {
			return nil
		}
	}
}

// locked keeps Close from releasing the ring and the programs under work.
func (t *Tracer) locked(work func() error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return os.ErrClosed
	}
	return work()
}

func (t *Tracer) readChunk() (facts []fact.Fact, err error) {
	from, released := t.mark.Position, t.ring.released()
	var chunk []byte
	if from < released {
		chunk, err = t.journal.read(from, released)
	} else {
		chunk, err = t.peek()
	}
	if err != nil {
		return nil, err
	}
	for record := range records(chunk) {
		if f := t.decode(record); f != nil && !isSelfTest(f) {
			facts = append(facts, f)
		}
	}
	t.mark.Position += uint64(len(chunk))
	t.ring.release(max(released, t.mark.Position))
	return facts, t.journal.bound(t.mark.Position)
}

// peek returns the ring's oldest records, once the journal has them.
func (t *Tracer) peek() ([]byte, error) {
	chunk := t.ring.peek()
	if len(chunk) == 0 && t.ring.released() < t.ring.written() {
		time.Sleep(50 * time.Microsecond) // a program is writing the next, and may need this CPU to finish
	}
	return chunk, t.journal.append(t.ring.released(), chunk)
}

// setAside moves what is in the ring now to the journal, and shows each record on the way.
func (t *Tracer) setAside(show func(record []byte)) error {
	for end := t.ring.written(); t.ring.released() < end; {
		chunk, err := t.peek()
		if err != nil {
			return err
		}
		for record := range records(chunk) {
			show(record)
		}
		t.ring.release(t.ring.released() + uint64(len(chunk)))
	}
	return nil
}

func (t *Tracer) catchUp(facts []fact.Fact, now time.Time) ([]fact.Fact, error) {
	losses, err := t.losses.take(t.config.Clock, t.journal)
	for _, lost := range append(t.unreported, losses...) {
		facts = append(facts, lost)
	}
	t.unreported, t.mark.At = nil, t.config.Clock.Now()
	return append(facts, fact.CaughtUp{At: now}), err
}

// Drain returns once Run has reported every event so far, or when ctx ends.
func (t *Tracer) Drain(ctx context.Context) {
	done := make(chan struct{})
	select {
	case t.draining <- done:
		t.ring.setDeadline(time.Now())
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}
