package kube

import (
	"context"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model/accept"
)

// watchNamespaces keeps one watch open for each namespace that has a pod on the node.
func (p *podFollower) watchNamespaces(ctx context.Context) {
	used := map[string]bool{}
	for _, spec := range p.pods {
		used[spec.Namespace] = true
	}
	for name, stop := range p.namespaces {
		if !used[name] {
			stop()
			delete(p.namespaces, name)
		}
	}
	for name := range used {
		if p.namespaces[name] == nil {
			ctx, stop := context.WithCancel(ctx)
			p.namespaces[name] = stop
			p.running.Go(func() { p.follow(ctx, p.namespaceFeed(ctx, name)) })
		}
	}
}

// namespaceFeed leaves the last annotation standing while the API is away.
func (p *podFollower) namespaceFeed(ctx context.Context, name string) feed {
	var answered atomic.Bool
	f := single(func(object runtime.Object, _ bool) {
		found := fact.Namespace{Name: name}
		if namespace, ok := object.(*corev1.Namespace); ok {
			found.Ignore = accept.Of(namespace.Annotations)
		}
		if answered.Store(true); ctx.Err() == nil {
			p.report(found)
		}
	})
	f.client, f.resource, f.selector = p.core, "namespaces", named(name)
	f.state = func(string) {
		if !answered.Swap(true) {
			p.report(fact.Namespace{Name: name})
		}
	}
	return f
}
