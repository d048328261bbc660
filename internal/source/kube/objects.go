package kube

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/view/workload"
)

const (
	// maxObjects bounds the watches on ConfigMaps and Secrets, whatever the memory.
	maxObjects = 8192
	// A watch takes about a third of memoryPerWatch.
	memoryPerWatch = 128 << 10
	// Objects of more than smallObject keys share maxLargeKeys, of which a namespace can have a quarter.
	smallObject      = 64
	maxLargeKeys     = 1 << 17
	maxNamespaceKeys = maxLargeKeys / 4
)

var tooManyKeys = fmt.Sprintf("the large objects of its namespace have over %d keys, or the node's over %d",
	maxNamespaceKeys, maxLargeKeys)

func (c *Client) mostObjects() int {
	return int(min(cmp.Or(c.MemoryLimit/memoryPerWatch, maxObjects), maxObjects))
}

// watchObjects keeps one watch open for each object that the node's pods use, as far as there is room.
func (p *podFollower) watchObjects(ctx context.Context) {
	used := map[fact.Ref]bool{}
	for _, spec := range p.pods {
		for _, ref := range spec.Watched(p.Watching) {
			used[ref] = true
		}
	}
	refused := excess(used, p.mostObjects())
	for ref, stop := range p.objects {
		if !used[ref] || refused[ref] {
			stop()
			delete(p.objects, ref)
		}
	}
	for ref := range used {
		if refused[ref] && !p.refused[ref] {
			problem := fmt.Sprintf("the agent's memory allows %d watches, and this namespace has its share of them",
				p.mostObjects())
			p.report(fact.WatchState{Resource: fact.Objects, Ref: ref, Problem: problem, Refused: true})
		} else if !refused[ref] && p.objects[ref] == nil {
			ctx, stop := context.WithCancel(ctx)
			p.objects[ref] = stop
			p.running.Go(func() { p.follow(ctx, p.objectFeed(ctx, ref)) })
		}
	}
	p.refused = refused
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

func (p *podFollower) objectFeed(ctx context.Context, ref fact.Ref) feed {
	report := func(f fact.Fact) {
		if ctx.Err() == nil {
			p.report(f)
		}
	}
	share := &keyShare{of: &p.largeKeys, namespace: ref.Namespace}
	context.AfterFunc(ctx, func() { share.resize(ctx, 0) })
	var refused atomic.Bool
	var writer lastWriter
	f := single(func(object runtime.Object, live bool) {
		version := p.versionOf(ref, object, live)
		if !share.resize(ctx, len(version.Keys)) {
			refused.Store(true)
			report(fact.WatchState{Resource: fact.Objects, Ref: ref, Problem: tooManyKeys, Refused: true})
			return
		}
		version.Write = writer.of(version)
		report(version)
		if refused.Swap(false) {
			report(fact.WatchState{Resource: fact.Objects, Ref: ref})
		}
	})
	f.client, f.resource, f.namespace, f.selector = p.core, ref.Kind+"s", ref.Namespace, named(ref.Name)
	f.state = func(problem string) {
		if !refused.Load() {
			report(fact.WatchState{Resource: fact.Objects, Ref: ref, Problem: problem})
		}
	}
	return f
}

// versionOf digests an object, which is nil if it does not exist.
func (c *Client) versionOf(ref fact.Ref, object runtime.Object, live bool) *fact.Object {
	version := &fact.Object{Ref: ref, At: c.Clock.Now(), Live: live}
	switch object := object.(type) {
	case *corev1.ConfigMap:
		c.describe(version, object.ObjectMeta, object.Immutable, object.BinaryData)
		version.Binary = make(map[string]bool, len(object.BinaryData))
		for key := range object.BinaryData {
			version.Binary[key] = true
		}
		for key, value := range object.Data {
			version.Keys[key] = c.Key.Of([]byte(value))
		}
	case *corev1.Secret:
		c.describe(version, object.ObjectMeta, object.Immutable, object.Data)
	}
	return version
}

func (c *Client) describe(version *fact.Object, meta metav1.ObjectMeta, immutable *bool, data map[string][]byte) {
	version.UID, version.ResourceVersion, version.Immutable = string(meta.UID), meta.ResourceVersion, isTrue(immutable)
	version.Keys, version.WrittenAt = map[string]digest.Sum{}, workload.WrittenAt(meta)
	version.Write, version.DataWrittenAt = workload.DataWrite(version.Ref.String(), meta), workload.DataWrittenAt(meta)
	for key, value := range data {
		version.Keys[key] = c.Key.Of(value)
		clear(value)
	}
}

// largeKeys counts the keys of the large objects that are watched.
type largeKeys struct {
	mu          sync.Mutex
	total       int
	byNamespace map[string]int
}

// keyShare is one object's part of them.
type keyShare struct {
	of        *largeKeys
	namespace string
	held      int
}

// resize says whether this many keys fit. A share that does not fit, or whose watch has ended, holds none.
func (s *keyShare) resize(watch context.Context, keys int) (fits bool) {
	all := s.of
	all.mu.Lock()
	defer all.mu.Unlock()
	total, inNamespace := all.total-s.held, all.byNamespace[s.namespace]-s.held
	small := keys <= smallObject
	fits = small || total+keys <= maxLargeKeys && inNamespace+keys <= maxNamespaceKeys
	if s.held = keys; small || !fits || watch.Err() != nil {
		s.held = 0
	}
	all.total, all.byNamespace[s.namespace] = total+s.held, inNamespace+s.held
	if all.byNamespace[s.namespace] == 0 {
		delete(all.byNamespace, s.namespace)
	}
	return fits
}
