package kube

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/mountsight/mountsight/internal/digest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/workload"
)

const (
	// maxObjects bounds the watches on ConfigMaps and Secrets.
	maxObjects = 8192
	// Objects of more than smallObject keys share maxLargeKeys between them.
	smallObject  = 64
	maxLargeKeys = 1 << 17
)

var tooManyKeys = fmt.Sprintf("the node's large objects have over %d keys together", maxLargeKeys)

// Run reports facts until ctx ends. report is called from many goroutines.
func (c *Client) Run(ctx context.Context, report func(fact.Fact)) {
	var running sync.WaitGroup
	running.Go(func() { c.follow(ctx, c.csiNodeFeed(report)) })
	running.Go(func() { c.fetchMountErrors(ctx, report) })
	pods := &podFollower{
		Client:     c,
		report:     report,
		running:    &running,
		pods:       map[string]*fact.PodSpec{},
		objects:    map[fact.Ref]context.CancelFunc{},
		namespaces: map[string]context.CancelFunc{},
	}
	c.follow(ctx, pods.feed(ctx))
	running.Wait()
}

func named(name string) string { return fields.OneTermEqualSelector("metadata.name", name).String() }

// podFollower keeps one watch open for each object that the node's pods use.
type podFollower struct {
	*Client
	report     func(fact.Fact)
	running    *sync.WaitGroup
	pods       map[string]*fact.PodSpec // by UID
	objects    map[fact.Ref]context.CancelFunc
	namespaces map[string]context.CancelFunc
	down       bool
	largeKeys  atomic.Int64
}

func (p *podFollower) feed(ctx context.Context) feed {
	update := func(specs fact.PodSpecs, objects []runtime.Object, deleted bool) {
		for _, object := range objects {
			pod, ok := object.(*corev1.Pod)
			if !ok {
				continue
			}
			if spec := SpecOf(pod); deleted {
				delete(p.pods, spec.UID)
				specs.Deleted = append(specs.Deleted, spec)
			} else {
				p.pods[spec.UID] = spec
				specs.Present = append(specs.Present, spec)
			}
		}
		p.report(specs)
		p.watchObjects(ctx)
		p.watchNamespaces(ctx)
	}
	return feed{
		client:   p.core,
		resource: "pods",
		selector: fields.OneTermEqualSelector("spec.nodeName", p.Node).String(),
		listed: func(objects []runtime.Object) {
			clear(p.pods)
			update(fact.PodSpecs{Listed: true}, objects, false)
		},
		changed: func(object runtime.Object, deleted bool) { update(fact.PodSpecs{}, []runtime.Object{object}, deleted) },
		state: func(problem string) {
			if problem != "" && !p.down {
				p.Log.Warn("no watch on the Kubernetes API, so disk hops are unknown until it is back", "error",
					problem)
			} else if problem == "" {
				p.Log.Info("watching the Kubernetes API", "node", p.Node, "pods", len(p.pods))
			}
			p.down = problem != ""
			p.report(fact.WatchState{Resource: fact.Pods, Problem: problem})
		},
	}
}

func (p *podFollower) watchObjects(ctx context.Context) {
	used := map[fact.Ref]bool{}
	for _, spec := range p.pods {
		for _, ref := range spec.Watched(p.Watching) {
			used[ref] = true
		}
	}
	for ref, stop := range p.objects {
		if !used[ref] {
			stop()
			delete(p.objects, ref)
		}
	}
	for ref := range used {
		if p.objects[ref] != nil {
			continue
		}
		if len(p.objects) >= maxObjects {
			p.report(
				fact.WatchState{
					Resource: fact.Objects,
					Ref:      ref,
					Problem:  fmt.Sprintf("the node's pods use over %d objects", maxObjects),
				},
			)
			continue
		}
		ctx, stop := context.WithCancel(ctx)
		p.objects[ref] = stop
		p.running.Go(func() { p.follow(ctx, p.objectFeed(ctx, ref)) })
	}
}

func (p *podFollower) objectFeed(ctx context.Context, ref fact.Ref) feed {
	report := func(f fact.Fact) {
		if ctx.Err() == nil {
			p.report(f)
		}
	}
	state := func(problem string) { report(fact.WatchState{Resource: fact.Objects, Ref: ref, Problem: problem}) }
	var held atomic.Int64
	var refused atomic.Bool
	var writer lastWriter
	context.AfterFunc(ctx, func() { p.largeKeys.Add(-held.Swap(0)) })
	f := single(func(object runtime.Object, live bool) {
		version := &fact.Object{Ref: ref, At: p.Clock.Now(), Live: live}
		switch object := object.(type) {
		case *corev1.ConfigMap:
			p.describe(version, object.ObjectMeta, object.Immutable, object.BinaryData)
			for key, value := range object.Data {
				version.Keys[key] = p.Key.Of([]byte(value))
			}
		case *corev1.Secret:
			p.describe(version, object.ObjectMeta, object.Immutable, object.Data)
		}
		if ctx.Err() != nil {
			return
		} else if !p.makeRoom(&held, len(version.Keys)) {
			refused.Store(true)
			state(tooManyKeys)
			return
		}
		version.Write = writer.of(version)
		report(version)
		if refused.Swap(false) {
			state("")
		}
	})
	f.client, f.resource, f.namespace, f.selector = p.core, ref.Kind+"s", ref.Namespace, named(ref.Name)
	f.state = func(problem string) {
		if problem != "" || !refused.Load() {
			state(problem)
		}
	}
	return f
}

// makeRoom changes an object's share of maxLargeKeys, and says whether the new one fits.
func (p *podFollower) makeRoom(held *atomic.Int64, keys int) bool {
	wanted := int64(keys)
	if keys <= smallObject {
		wanted = 0
	}
	if p.largeKeys.Add(wanted-held.Swap(wanted)) <= maxLargeKeys || wanted == 0 {
		return true
	}
	p.largeKeys.Add(-held.Swap(0))
	return false
}

// single makes a feed of one named object, which is nil while it does not exist.
func single(seen func(object runtime.Object, live bool)) feed {
	return feed{
		listed: func(objects []runtime.Object) { seen(append(objects, nil)[0], false) },
		changed: func(object runtime.Object, deleted bool) {
			if deleted {
				object = nil
			}
			seen(object, true)
		},
	}
}

func (c *Client) describe(version *fact.Object, meta metav1.ObjectMeta, immutable *bool, data map[string][]byte) {
	version.UID, version.ResourceVersion, version.Immutable = string(meta.UID), meta.ResourceVersion, isTrue(immutable)
	version.Keys, version.WrittenAt = map[string]digest.Sum{}, workload.WrittenAt(meta)
	version.Write = workload.DataWrite(version.Ref.String(), meta)
	for key, value := range data {
		version.Keys[key] = c.Key.Of(value)
		clear(value)
	}
}

func (c *Client) csiNodeFeed(report func(fact.Fact)) feed {
	f := single(func(object runtime.Object, _ bool) {
		drivers := map[string]fact.DriverInfo{}
		if node, ok := object.(*storagev1.CSINode); ok {
			for _, driver := range node.Spec.Drivers {
				info := fact.DriverInfo{NodeID: driver.NodeID}
				if driver.Allocatable != nil && driver.Allocatable.Count != nil {
					info.Limit = int64(*driver.Allocatable.Count)
				}
				drivers[driver.Name] = info
			}
		}
		report(fact.CSINode{Drivers: drivers})
	})
	f.client, f.resource, f.selector = c.storage, "csinodes", named(c.Node)
	f.state = func(problem string) { report(fact.WatchState{Resource: fact.CSINodes, Problem: problem}) }
	return f
}
