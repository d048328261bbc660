package kube

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/mountsight/mountsight/internal/fact"
)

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
		objects:    newWatches(c, report, &running),
		namespaces: map[string]context.CancelFunc{},
	}
	c.follow(ctx, pods.feed(ctx))
	running.Wait()
}

func named(name string) string { return fields.OneTermEqualSelector("metadata.name", name).String() }

// podFollower starts and stops the watches that the node's pods need.
type podFollower struct {
	*Client
	report     func(fact.Fact)
	running    *sync.WaitGroup
	pods       map[string]*fact.PodSpec // by UID
	objects    *watches
	namespaces map[string]context.CancelFunc
	down       bool
}

func (p *podFollower) watchObjects(ctx context.Context) {
	used := map[fact.Ref]bool{}
	for _, spec := range p.pods {
		for _, ref := range spec.Watched(p.Watching) {
			used[ref] = true
		}
	}
	p.objects.use(ctx, used)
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
