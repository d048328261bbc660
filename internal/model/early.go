package model

import (
	"time"

	"github.com/mountsight/mountsight/internal/fact"
)

const (
	maxEarlyContainers = 1024
	maxEarlyEach       = 8192
	maxEarly           = 16384
	// fairShare calls are kept of a container even when others have filled the queue.
	fairShare = 16
	keepEarly = 30 * time.Second
)

// earlyCalls keeps, in order, the calls that came before the model knew their pod.
type earlyCalls struct {
	calls map[string][]fact.ContainerCall
	count int
}

func (e *earlyCalls) holds(container string) bool { return len(e.calls[container]) > 0 }

// add says whether the call is the first from its topmost process, and whether there was room for it.
func (e *earlyCalls) add(call fact.ContainerCall) (first, kept bool) {
	by := call.By()
	calls := e.calls[by.Container]
	if len(calls) == 0 && len(e.calls) >= maxEarlyContainers ||
		len(calls) >= maxEarlyEach || len(calls) >= fairShare && e.count >= maxEarly {
		return false, false
	}
	e.calls[by.Container] = append(calls, call)
	e.count++
	return len(calls) == 0 || calls[len(calls)-1].By().Top != by.Top, true
}

func (e *earlyCalls) take(container string) []fact.ContainerCall {
	calls := e.calls[container]
	delete(e.calls, container)
	e.count -= len(calls)
	return calls
}

// expire gives up on containers that no scan has found. Most have ended or are in
// no pod, so their calls do not count as dropped, but one may yet turn up.
func (e *earlyCalls) expire(now time.Time) (losses []fact.Lost) {
	for container, calls := range e.calls {
		if now.Sub(calls[0].By().At) > keepEarly {
			lost := lossOf(calls[0].By(), calls[len(calls)-1].By())
			lost.Count = 0
			losses = append(losses, lost)
			e.take(container)
		}
	}
	return losses
}

// lossOf describes a run of one container's calls that the model gave up.
func lossOf(first, last fact.Caller) fact.Lost {
	return fact.Lost{
		Via: DroppedByModel, From: first.At, At: last.At, Count: 1,
		Streams: fact.ContainerCalls, Container: first.Container,
	}
}
