package kube

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/view/workload"
)

const (
	// Objects of more than smallObject keys share maxLargeKeys, of which a namespace can have a quarter.
	smallObject      = 16
	maxLargeKeys     = 1 << 17
	maxNamespaceKeys = maxLargeKeys / 4
)

var tooManyKeys = fmt.Sprintf("the large objects of its namespace have over %d keys, or the node's over %d",
	maxNamespaceKeys, maxLargeKeys)

// object reports on one ConfigMap or Secret in use. It outlasts a change of the watch that follows it,
// so each method takes that watch's context, and does nothing once it has ended.
type object struct {
	*watches
	ref fact.Ref

	reporting sync.Mutex
	share     keyShare
	writer    lastWriter
	// current is set while the last word on it is a version that was not known to be outdated.
	current, tooLarge, dropped bool
}

func (o *object) while(watch context.Context, do func()) {
	o.reporting.Lock()
	defer o.reporting.Unlock()
	if watch.Err() == nil && !o.dropped {
		do()
	}
}

func (o *object) drop() {
	o.reporting.Lock()
	defer o.reporting.Unlock()
	o.dropped = true
	o.share.resize(0)
}

func (o *object) found(watch context.Context, version *fact.Object) {
	o.while(watch, func() {
		wasTooLarge := o.tooLarge
		if o.tooLarge = !o.share.resize(len(version.Keys)); o.tooLarge {
			o.report(fact.WatchState{Resource: fact.Objects, Ref: o.ref, Problem: tooManyKeys, Refused: true})
			return
		}
		version.Write, o.current = o.writer.of(version), !version.Outdated
		o.report(version)
		if wasTooLarge {
			o.report(fact.WatchState{Resource: fact.Objects, Ref: o.ref})
		}
	})
}

func (o *object) outdated(watch context.Context) {
	o.while(watch, func() {
		if o.current {
			o.current = false
			o.report(fact.Outdated{Ref: o.ref})
		}
	})
}

func (o *object) state(watch context.Context, problem string) {
	o.while(watch, func() {
		if !o.tooLarge {
			o.report(fact.WatchState{Resource: fact.Objects, Ref: o.ref, Problem: problem})
		}
	})
}

// feed is a watch on this object alone.
func (o *object) feed(watch context.Context) feed {
	f := single(func(found runtime.Object, live bool) { o.found(watch, o.versionOf(o.ref, found, live)) })
	f.client, f.resource, f.namespace, f.selector = o.core, o.ref.Kind+"s", o.ref.Namespace, named(o.ref.Name)
	f.state = func(problem string) { o.state(watch, problem) }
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

// resize says whether this many keys fit. A share that does not fit holds none.
func (s *keyShare) resize(keys int) (fits bool) {
	all := s.of
	all.mu.Lock()
	defer all.mu.Unlock()
	total, inNamespace := all.total-s.held, all.byNamespace[s.namespace]-s.held
	small := keys <= smallObject
	fits = small || total+keys <= maxLargeKeys && inNamespace+keys <= maxNamespaceKeys
	if s.held = keys; small || !fits {
		s.held = 0
	}
	all.total, all.byNamespace[s.namespace] = total+s.held, inNamespace+s.held
	if all.byNamespace[s.namespace] == 0 {
		delete(all.byNamespace, s.namespace)
	}
	return fits
}
