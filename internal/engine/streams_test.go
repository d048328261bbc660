package engine_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/pkg/api"
)

// channel mistreats events. It drops them as the kernel does, owning up later.
type channel struct {
	*enginetest.World
	random          *rand.Rand
	drop, duplicate float64
	reorder         bool
	queue           []fact.Fact
	lost            map[fact.Source]time.Time
}

func (c *channel) send(f fact.Fact) {
	if _, tick := f.(fact.CaughtUp); tick {
		return // the streams are not complete until the history ends
	}
	if c.random.Float64() < c.drop {
		c.lost[f.Source()] = cmp.Or(c.lost[f.Source()], c.Node.Now.Add(-time.Second))
		return
	}
	c.queue = append(c.queue, f)
	if c.random.Float64() < c.duplicate {
		c.queue = append(c.queue, f)
	}
}

// flush delivers some of what is queued. The two streams always race each other.
func (c *channel) flush(all bool) {
	for len(c.queue) > 0 && (all || c.random.IntN(8) > 0) {
		at := c.random.IntN(len(c.queue))
		if source := c.queue[at].Source(); c.reorder {
			at = min(at, c.random.IntN(4))
		} else {
			at = slices.IndexFunc(c.queue, func(f fact.Fact) bool { return f.Source() == source })
		}
		f := c.queue[at]
		c.queue = slices.Delete(c.queue, at, at+1)
		c.Deliver(f)
	}
	for source := range c.lost {
		if len(c.queue) == 0 {
			streams := map[fact.Source]fact.Streams{fact.BPF: fact.AllStreams}[source]
			c.Deliver(fact.Lost{Via: source, From: c.lost[source], At: c.Now(), Count: 1, Streams: streams})
			delete(c.lost, source)
		}
	}
}

func TestNeverClaimsMoreThanTheTruth(t *testing.T) {
	claims := map[string]int{}
	for seed := range uint64(1500) {
		if err := playHistory(seed, claims); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
	// Saying "unknown" to everything would pass too.
	for _, claim := range []string{"ok", "unused", "failed", "WatchLost"} {
		if claims[claim] < 50 {
			t.Errorf("only %d claims of %s were checked", claims[claim], claim)
		}
	}
}

func playHistory(seed uint64, claims map[string]int) error {
	random, w := rand.New(rand.NewPCG(seed, 0)), enginetest.New()
	pod := w.AddPod("web")
	content := func() enginetest.Files {
		return enginetest.Files{"a": fmt.Sprint(random.IntN(3)), "b": fmt.Sprint(random.IntN(2))}
	}
	v := pod.AddVolume("conf", content())
	w.Look()
	ch := &channel{World: w, random: random, lost: map[fact.Source]time.Time{}, reorder: seed&4 != 0}
	ch.drop, ch.duplicate = float64(seed&1)*0.1, float64(seed&2)*0.1
	w.Send = ch.send

	c, swaps := pod.Start("app"), 0
	var history []string
	restartedAfterSwap := false
	for range 5 + random.IntN(25) {
		key := []string{"a", "b"}[random.IntN(2)]
		action := []string{"swap", "swap", "read", "read", "read", "watch", "unwatch", "watch directory", "restart", "look", "look", "wait"}[random.IntN(12)]
		history = append(history, action+" "+key)
		switch action {
		case "swap":
			v.Write(content())
			swaps++
		case "read":
			c.Read(v, key)
		case "watch":
			c.Watch(v, key)
		case "watch directory":
			c.Watch(v, "")
		case "unwatch":
			c.Unwatch()
		case "restart":
			c.Stop()
			c, restartedAfterSwap = pod.Start("app"), swaps > 0
		case "look":
			w.Look()
		case "wait":
			ch.flush(true)
			w.Wait(3 * time.Second)
		}
		ch.flush(false)
	}
	ch.flush(true)
	w.Send = w.Deliver
	w.Wait(6 * time.Minute)

	if intact := ch.drop == 0 && !ch.reorder; w.Swaps > swaps || intact && w.Swaps != swaps {
		return fmt.Errorf("counted %d swaps of %d", w.Swaps, swaps)
	}
	if err := checkClaims(w, v, c, restartedAfterSwap, claims); err != nil {
		return fmt.Errorf("%w, after: %s", err, strings.Join(history, ", "))
	}
	return nil
}

func checkClaims(
	w *enginetest.World, v *enginetest.Volume, c *enginetest.Container, restartedAfterSwap bool, claims map[string]int,
) error {
	snapshot := w.Snapshot()
	if got := snapshot.Volumes[0].Generation; got != v.Content.Generation {
		return fmt.Errorf("generation %s, not %s", got, v.Content.Generation)
	}
	for _, key := range snapshot.Volumes[0].Keys {
		read, hasRead := c.LastRead[key.Name]
		state := key.Containers[0].Read.State
		claims[string(state)]++
		current := hasRead && read[1] == v.Files[key.Name]
		if state == api.OK && hasRead && !current || state == api.Unused && hasRead ||
			state == api.Failed && (!hasRead || read[0] == v.Content.Generation) {
			return fmt.Errorf("read hop of %s is %s; it read %v and the disk has %s", key.Name, state, read,
				v.Files[key.Name])
		}
	}
	for _, f := range snapshot.Findings {
		claims[string(f.Reason)]++
		deaf := c.LostWatch && len(c.Watches) == 0
		possible := map[api.Reason]bool{
			api.ReloadMissed:      true,
			api.WatchLost:         f.Severity == api.Info || deaf,
			api.RestartedOnUpdate: restartedAfterSwap,
		}
		if !possible[f.Reason] {
			return fmt.Errorf("false %s: %s", f.Reason, f.Message)
		}
	}
	return nil
}

func TestNothingOutlivesItsPod(t *testing.T) {
	w := enginetest.New(enginetest.WithAPI)
	pod := w.AddPod("web")
	v := pod.AddVolume("conf", enginetest.Files{"k": "1"})
	c := pod.Start("app")
	pod.Declare()
	c.Watch(v, "k")
	c.Read(v, "k")
	w.Look()
	if sizes := w.Node.Sizes(); sizes["reads"] != 1 || sizes["watchers"] != 1 || sizes["objects"] != 1 {
		t.Fatalf("sizes while it runs: %v", sizes)
	}
	w.Pods = nil
	w.Send(fact.PodSpecs{Listed: true})
	w.Look()
	v.Call(fact.Rmdir, "", 0) // events that come after the scan
	c.Watch(v, "")
	w.Wait(time.Minute)
	for kind, size := range w.Node.Sizes() {
		if size != 0 {
			t.Errorf("%d %s are left", size, kind)
		}
	}
}
