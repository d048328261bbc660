package kube

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
)

const (
	// maxObjects bounds the ConfigMaps and Secrets that are followed, whatever the memory.
	maxObjects = 8192
	// A small object takes under a third of memoryPerObject, and a watch a third of memoryPerWatch.
	memoryPerObject = 32 << 10
	memoryPerWatch  = 128 << 10
	// A namespace stays with watches by name for between this and twice this.
	byNameFor = time.Hour
)

// watches decides how each object in use is followed. The ConfigMaps of a namespace share one watch, unless that
// is too busy or forbidden. Secrets never do: the metadata of those that the node does not use can hold their values.
type watches struct {
	*Client
	report    func(fact.Fact)
	running   *sync.WaitGroup
	largeKeys largeKeys

	mu      sync.Mutex
	used    map[fact.Ref]bool
	objects map[fact.Ref]*object
	refused map[fact.Ref]bool
	named   map[fact.Ref]context.CancelFunc
	// These two are by namespace.
	shared map[string]*sharedWatch
	byName map[string]bool
}

func newWatches(c *Client, report func(fact.Fact), running *sync.WaitGroup) *watches {
	return &watches{
		Client: c, report: report, running: running, largeKeys: largeKeys{byNamespace: map[string]int{}},
		objects: map[fact.Ref]*object{}, named: map[fact.Ref]context.CancelFunc{},
		shared: map[string]*sharedWatch{}, byName: map[string]bool{},
	}
}

// use follows these objects and no others, as far as there is room.
func (w *watches) use(ctx context.Context, used map[fact.Ref]bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.used = used
	w.arrange(ctx)
}

// giveUp has a namespace's ConfigMaps watched by name for a while.
func (w *watches) giveUp(ctx context.Context, namespace, why string) {
	w.Log.Info("watching a namespace's objects one by one", "namespace", namespace, "because", why)
	set := func(byName bool) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(w.byName, namespace); byName {
			w.byName[namespace] = true
		}
		if ctx.Err() == nil {
			w.arrange(ctx)
		}
	}
	set(true)
	select {
	case <-ctx.Done():
	case <-time.After(byNameFor + rand.N(byNameFor)):
		set(false)
	}
}

func (w *watches) isNamed(ref fact.Ref) bool {
	return ref.Kind == fact.Secret || w.byName[ref.Namespace]
}

func (w *watches) arrange(ctx context.Context) {
	w.refuse()
	for ref, stop := range w.named {
		if !w.used[ref] || w.refused[ref] || !w.isNamed(ref) {
			stop()
			delete(w.named, ref)
		}
	}
	for ref, o := range w.objects {
		if !w.used[ref] || w.refused[ref] {
			o.drop()
			delete(w.objects, ref)
		}
	}
	members := map[string]map[string]*object{}
	for ref := range w.used {
		if w.refused[ref] {
			continue
		}
		if w.objects[ref] == nil {
			w.objects[ref] = &object{watches: w, ref: ref, share: keyShare{of: &w.largeKeys, namespace: ref.Namespace}}
		}
		if !w.isNamed(ref) {
			if members[ref.Namespace] == nil {
				members[ref.Namespace] = map[string]*object{}
			}
			members[ref.Namespace][ref.Name] = w.objects[ref]
		}
	}
	w.arrangeShared(ctx, members)
	for ref, o := range w.objects {
		if w.isNamed(ref) && w.named[ref] == nil {
			ctx, stop := context.WithCancel(ctx)
			w.named[ref] = stop
			o.outdated(ctx)
			w.running.Go(func() { w.follow(ctx, o.feed(ctx)) })
		}
	}
}

func (w *watches) arrangeShared(ctx context.Context, members map[string]map[string]*object) {
	for namespace, s := range w.shared {
		if members[namespace] == nil {
			s.stop()
			delete(w.shared, namespace)
		}
	}
	for namespace, objects := range members {
		if s := w.shared[namespace]; s != nil {
			s.use(objects)
			continue
		}
		s := newSharedWatch(ctx, w.Client, namespace, func(why string) {
			w.running.Go(func() { w.giveUp(ctx, namespace, why) })
		})
		w.shared[namespace] = s
		s.use(objects)
		w.running.Go(s.run)
	}
}

// refuse picks the objects for which there is no room, and says so of each.
func (w *watches) refuse() {
	refused := map[fact.Ref]bool{}
	limit := func(among map[fact.Ref]bool, memoryForEach int64, what string) {
		room := int(min(cmp.Or(w.MemoryLimit/memoryForEach, maxObjects), maxObjects))
		for ref := range excess(among, room) {
			if refused[ref] = true; w.refused[ref] {
				continue
			}
			if o := w.objects[ref]; o != nil {
				o.drop() // so that the refusal is its last word
			}
			w.report(fact.WatchState{
				Resource: fact.Objects,
				Ref:      ref,
				Refused:  true,
				Problem: fmt.Sprintf(
					"the agent's memory allows %d %s, and this namespace has its share of them",
					room,
					what,
				),
			})
		}
	}
	limit(w.used, memoryPerObject, "objects")
	named := map[fact.Ref]bool{}
	for ref := range w.used {
		if w.isNamed(ref) && !refused[ref] {
			named[ref] = true
		}
	}
	limit(named, memoryPerWatch, "watches")
	w.refused = refused
}

// excess picks the objects that go without a watch, from the namespaces that use the most.
func excess(used map[fact.Ref]bool, room int) map[fact.Ref]bool {
	if len(used) <= room {
		return nil
	}
	refs := slices.SortedFunc(maps.Keys(used), fact.Ref.Compare)
	turn, taken := map[fact.Ref]int{}, map[string]int{}
	for _, ref := range refs {
		taken[ref.Namespace]++
		turn[ref] = taken[ref.Namespace]
	}
	slices.SortStableFunc(refs, func(a, b fact.Ref) int { return turn[a] - turn[b] })
	refused := map[fact.Ref]bool{}
	for _, ref := range refs[room:] {
		refused[ref] = true
	}
	return refused
}
