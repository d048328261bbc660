package kube

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

const (
	firstBackoff = time.Second
	lastBackoff  = 30 * time.Second
	// A missing permission is not a passing fault, and thousands of nodes ask.
	lastForbiddenBackoff = 5 * time.Minute
	listTimeout          = 30 * time.Second
	// A watch lasts between this and twice this, so that nodes do not renew in step.
	watchTimeout = 10 * time.Minute
)

// feed is one list and watch. client-go's reflector would do the same, but it
// keeps the objects and does not say when it is out of touch.
type feed struct {
	client                        *rest.RESTClient
	resource, namespace, selector string

	listed  func([]runtime.Object)
	changed func(object runtime.Object, deleted bool)
	// state is told "" when the feed is current, and otherwise why it is not.
	state func(problem string)
}

var errCutShort = errors.New("the API server closed the watch at once")

// follow runs until ctx ends.
func (c *Client) follow(ctx context.Context, f feed) {
	backoff := firstBackoff
	for {
		began, verb := time.Now(), "list"
		version, err := c.list(ctx, f)
		for current := false; err == nil; current = true {
			verb = "watch"
			version, err = c.watch(ctx, f, version, !current)
		}
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > lastBackoff+listTimeout {
			backoff = firstBackoff
		}
		// An old resourceVersion is routine, and the next list follows at once.
		if !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) || backoff > firstBackoff {
			f.state(c.explain(verb, f.resource, err))
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(backoff/2 + rand.N(backoff)):
		}
		backoff = min(2*backoff, lastForbiddenBackoff)
		if !apierrors.IsForbidden(err) {
			backoff = min(backoff, lastBackoff)
		}
	}
}

func (c *Client) request(f feed, options metav1.ListOptions) *rest.Request {
	options.FieldSelector = f.selector
	return f.client.Get().NamespaceIfScoped(f.namespace, f.namespace != "").Resource(f.resource).
		VersionedParams(&options, c.parameters).MaxRetries(0)
}

func (c *Client) list(ctx context.Context, f feed) (version string, err error) {
	// Version "0" is served from the API server's cache, as it is for the kubelet.
	list, err := c.request(f, metav1.ListOptions{ResourceVersion: "0"}).Timeout(listTimeout).Do(ctx).Get()
	if err != nil {
		return "", err
	}
	items, err := meta.ExtractList(list)
	if err != nil {
		return "", err
	}
	f.listed(items)
	return meta.NewAccessor().ResourceVersion(list)
}

// watch returns the version to go on from, when the server ends the watch.
func (c *Client) watch(ctx context.Context, f feed, version string, announce bool) (string, error) {
	timeout := watchTimeout + rand.N(watchTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout+listTimeout)
	defer cancel()
	began := time.Now()
	options := metav1.ListOptions{
		Watch:               true,
		ResourceVersion:     version,
		AllowWatchBookmarks: true,
		TimeoutSeconds:      new(int64(timeout.Seconds())),
	}
	unanswered := time.AfterFunc(listTimeout, cancel)
	watcher, err := c.request(f, options).Watch(ctx)
	if unanswered.Stop(); err != nil {
		return "", err
	}
	defer watcher.Stop()
	// client-go answers a broken connection with a stand-in that is already closed.
	if _, open := watcher.(*watch.StreamWatcher); !open {
		return "", errCutShort
	}
	if announce {
		f.state("")
	}
	for event := range watcher.ResultChan() {
		if event.Type == watch.Error {
			return "", apierrors.FromObject(event.Object)
		}
		version, err = meta.NewAccessor().ResourceVersion(event.Object)
		if err != nil {
			return "", err
		}
		if event.Type != watch.Bookmark {
			f.changed(event.Object, event.Type == watch.Deleted)
		}
	}
	if time.Since(began) < time.Second {
		return "", errCutShort
	}
	return version, ctx.Err()
}
