package kube

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

const (
	listTimeout = 30 * time.Second
	// A watch lasts between this and twice this, so that nodes do not renew in step.
	watchTimeout = 10 * time.Minute
	// renewal is how long a watch that has ended may take to be replaced before that is a problem.
	renewal = 3 * time.Second
	// longestPause bounds the wait after a missing permission or a Retry-After. The reflector's pauses come on top.
	longestPause = 4 * time.Minute
)

// feed is one list and watch.
type feed struct {
	client                        *rest.RESTClient
	resource, namespace, selector string

	listed  func([]runtime.Object)
	changed func(object runtime.Object, deleted bool)
	// state is told "" when the feed is current, and otherwise why it is not.
	state func(problem string)

	// whole makes the watch one on the metadata of all in the namespace. The list keeps
	// its selector: it is made only for the version to watch from, which listedAt is told.
	whole    bool
	listedAt func(version string)
	// forbidden, if set, is called in place of state when a permission is missing.
	forbidden func()
}

// metadataOnly asks for objects without their data.
const metadataOnly = runtime.ContentTypeProtobuf + ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1," +
	runtime.ContentTypeJSON + ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1"

// follow runs until ctx ends.
func (c *Client) follow(ctx context.Context, f feed) {
	source := &follower{Client: c, feed: f, problem: "no answer yet"}
	defer source.stopRenewal()
	lister := &cache.ListWatch{ListWithContextFunc: source.list, WatchFuncWithContext: source.watch}
	cache.NewReflectorWithOptions(plainLists{lister}, nil, passOn(f), cache.ReflectorOptions{
		Name: f.resource, MinWatchTimeout: watchTimeout,
	}).RunWithContext(ctx)
}

// plainLists turns off streamed lists, for which the reflector would keep whole Secrets for a while.
type plainLists struct{ *cache.ListWatch }

func (plainLists) IsWatchListSemanticsUnSupported() bool { return true }

// passOn is a reflector's store that keeps nothing. client-go's interface has no types.
type passOn feed

func (f passOn) Add(object any) error    { f.changed(object.(runtime.Object), false); return nil }
func (f passOn) Update(object any) error { return f.Add(object) }
func (f passOn) Delete(object any) error { f.changed(object.(runtime.Object), true); return nil }
func (passOn) Resync() error             { return nil }

func (f passOn) Replace(items []any, version string) error {
	if f.whole {
		f.listedAt(version)
		return nil
	}
	objects := make([]runtime.Object, len(items))
	for i, item := range items {
		objects[i] = item.(runtime.Object)
	}
	f.listed(objects)
	return nil
}

// follower makes a reflector's requests, and learns from them what a reflector does not tell: whether it is in touch.
type follower struct {
	*Client
	feed
	forbiddenPause time.Duration

	mu      sync.Mutex
	problem string
	// overdue runs from the end of one watch to the start of the next.
	overdue *time.Timer
}

func (c *Client) request(f feed, options metav1.ListOptions) *rest.Request {
	request := f.client.Get().NamespaceIfScoped(f.namespace, f.namespace != "").Resource(f.resource)
	if f.whole && options.Watch {
		request.SetHeader("Accept", metadataOnly)
	} else {
		options.FieldSelector = f.selector
	}
	return request.VersionedParams(&options, c.parameters)
}

func (f *follower) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	options.Limit = 0 // a limit would send the request past the API server's cache
	list, err := f.request(f.feed, options).MaxRetries(0).Timeout(listTimeout).Do(ctx).Get()
	return list, f.note(ctx, "list", err)
}

var errCutShort = errors.New("the API server closed the watch at once")

func (f *follower) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	// The server should end it sooner, but a connection can die unnoticed.
	watching, cancel := context.WithTimeout(ctx, 2*watchTimeout+listTimeout)
	unanswered := time.AfterFunc(listTimeout, cancel)
	watcher, err := f.request(f.feed, options).MaxRetries(0).Watch(watching)
	unanswered.Stop()
	// client-go answers a broken connection with a stand-in that is already closed.
	if _, open := watcher.(*watch.StreamWatcher); err == nil && !open {
		err = errCutShort
	}
	if err != nil {
		cancel()
		return nil, f.note(ctx, "watch", err)
	}
	f.forbiddenPause = 0
	f.stopRenewal()
	f.set("")
	return ending{watcher, func() { cancel(); f.awaitRenewal() }}, nil
}

// note reports a failed request, and holds up the next if it was forbidden or told to wait.
// client-go's own retries would run into the request's timeout, and the reflector would then list again.
func (f *follower) note(ctx context.Context, verb string, err error) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	f.stopRenewal()
	if f.forbidden != nil && apierrors.IsForbidden(err) {
		f.forbidden()
		return err
	}
	f.set(f.explain(verb, f.resource, err))
	pause := retryAfter(err)
	if apierrors.IsForbidden(err) {
		pause = f.forbiddenPause/2 + rand.N(f.forbiddenPause+1)
		f.forbiddenPause = min(2*f.forbiddenPause+time.Second/2, longestPause)
	}
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
	return err
}

func retryAfter(err error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return min(time.Duration(seconds)*time.Second, longestPause)
}

func (f *follower) set(problem string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.setLocked(problem)
}

func (f *follower) setLocked(problem string) {
	if problem != f.problem {
		f.problem = problem
		f.state(problem)
	}
}

func (f *follower) awaitRenewal() {
	f.stopRenewal()
	f.mu.Lock()
	defer f.mu.Unlock()
	var timer *time.Timer
	timer = time.AfterFunc(renewal, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.overdue == timer {
			f.setLocked("the watch has ended, and no new one has begun")
		}
	})
	f.overdue = timer
}

func (f *follower) stopRenewal() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.overdue != nil {
		f.overdue.Stop()
		f.overdue = nil
	}
}

// ending is a watch that says when the reflector has done with it.
type ending struct {
	watch.Interface
	ended func()
}

func (e ending) Stop() {
	e.Interface.Stop()
	e.ended()
}
