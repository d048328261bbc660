package kube

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/mountsight/mountsight/internal/fact"
)

// A shared watch may bring one event a minute for each object in use, which is what their own
// watches would bring in bookmarks. A release may add spareEvents, and two edits of each.
const (
	spareEvents = 100
	// eventBytes of another object's metadata count as one more event.
	eventBytes = 4 << 10
)

const configMaps = fact.ConfigMap + "s"

// sharedWatch follows the metadata of a namespace's ConfigMaps, and fetches those in use when they change.
// It never lists the namespace, so the number of objects there costs nothing.
type sharedWatch struct {
	*Client
	ctx       context.Context
	stop      context.CancelFunc
	namespace string
	// giveUp ends the watch, and asks for watches by name.
	giveUp    func(why string)
	allowance *rate.Limiter
	wake      chan struct{}

	mu      sync.Mutex
	members map[string]*member
	// version is how far the watch has got, or "" before its list.
	version string
	// up is set while the watch is open. Otherwise problem says why, if that is known yet.
	up      bool
	problem string
	turns   int
}

// member is an object in use.
type member struct {
	*object
	// has is the API's version as of which the object is known, and needs the one as of which it must be.
	has, needs string
	// turn is its place in the queue of fetches, or 0.
	turn int
	// edits have been heard of since it was last known, the last at editedAt.
	edits    int
	editedAt time.Time
	// failure is that of its last fetch, and said what was last reported of its state.
	failure string
	said    *string
}

func newSharedWatch(ctx context.Context, c *Client, namespace string, giveUp func(why string)) *sharedWatch {
	s := &sharedWatch{Client: c, namespace: namespace, wake: make(chan struct{}, 1), members: map[string]*member{}}
	s.ctx, s.stop = context.WithCancel(ctx)
	var once sync.Once
	s.giveUp = func(why string) {
		once.Do(func() { giveUp(why) })
		<-s.ctx.Done()
	}
	return s
}

// use sets the objects, by name. There is at least one.
func (s *sharedWatch) use(objects map[string]*object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.members, func(name string, m *member) bool { return objects[name] != m.object })
	for name, o := range objects {
		if s.members[name] == nil {
			s.members[name] = &member{object: o}
			s.need(s.members[name])
			s.publish(s.members[name])
		}
	}
	perSecond, burst := rate.Limit(len(objects))/60, spareEvents+2*len(objects)
	if s.allowance == nil {
		s.allowance = rate.NewLimiter(perSecond, burst)
	}
	s.allowance.SetLimit(perSecond)
	s.allowance.SetBurst(burst)
}

func (s *sharedWatch) run() {
	s.mu.Lock()
	first := slices.Min(slices.Collect(maps.Keys(s.members)))
	s.mu.Unlock()
	var fetcher sync.WaitGroup
	fetcher.Go(s.fetchAll)
	s.follow(s.ctx, feed{
		client: s.core, resource: configMaps, namespace: s.namespace, selector: named(first), whole: true,
		listedAt: s.listedAt, state: s.setState, forbidden: s.forbidden,
		changed: func(object runtime.Object, deleted bool) {
			if meta, ok := object.(*metav1.PartialObjectMetadata); ok && !s.changed(meta, deleted) {
				s.giveUp("they change too often")
			}
		},
	})
	fetcher.Wait()
}

// forbidden leaves it to the watches by name, which a role may allow, to say what is missing.
func (s *sharedWatch) forbidden() { s.giveUp("the API forbids a request") }

// listedAt begins anew: any object may have changed unseen.
func (s *sharedWatch) listedAt(version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version = version
	for name, m := range s.members {
		// A fetch that is under way is for the old member, and is dropped.
		s.members[name] = &member{object: m.object, said: m.said}
		s.need(s.members[name])
	}
}

func (s *sharedWatch) setState(problem string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.up, s.problem = problem == "", problem
	for _, m := range s.members {
		s.publish(m)
	}
}

// changed says whether the watch is still within its allowance.
func (s *sharedWatch) changed(meta *metav1.PartialObjectMetadata, deleted bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version = meta.ResourceVersion
	m := s.members[meta.Name]
	switch {
	case m == nil:
		return s.allowance.AllowN(time.Now(), 1+meta.Size()/eventBytes)
	case reaches(m.has, s.version):
	case deleted:
		m.needs = s.version
		s.take(m, s.versionOf(m.ref, nil, m.turn == 0), s.version)
	default:
		m.edits, m.editedAt = m.edits+1, s.Clock.Now()
		s.need(m)
	}
	return s.allowance.Allow()
}

// reaches says whether one version is known to be no older than another.
func reaches(version, other string) bool {
	order, err := resourceversion.CompareResourceVersion(version, other)
	return version == other || err == nil && order > 0
}

// need asks for an object as of where the watch is.
func (s *sharedWatch) need(m *member) {
	m.outdated(s.ctx)
	if m.needs = s.version; m.turn == 0 {
		s.turns++
		m.turn = s.turns
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// take reports an object as it was at a version of the API.
func (s *sharedWatch) take(m *member, found *fact.Object, asOf string) {
	m.has, m.failure, m.turn = asOf, "", 0
	if found.Outdated = !reaches(asOf, m.needs); found.Outdated {
		s.need(m)
	} else {
		m.edits = 0
	}
	m.found(s.ctx, found)
	s.publish(m)
}

// publish reports a change of an object's state. A problem ends only once the object has been fetched.
func (s *sharedWatch) publish(m *member) {
	problem := cmp.Or(s.problem, m.failure)
	if problem == "" && (!s.up || m.turn != 0) || m.said != nil && *m.said == problem {
		return
	}
	m.said = &problem
	m.state(s.ctx, problem)
}

// next picks the object to fetch, and the version that it needs. An edit goes before those that are only new.
func (s *sharedWatch) next() (next *member, needs string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	place := func(m *member) int {
		if m.edits > 0 && m.failure == "" {
			return m.turn - s.turns
		}
		return m.turn
	}
	for _, m := range s.members {
		if m.turn != 0 && m.needs != "" && (next == nil || place(m) < place(next)) {
			next, needs = m, m.needs
		}
	}
	return next, needs
}

func (s *sharedWatch) fetchAll() {
	// These are the pauses of client-go's watches.
	first := wait.Backoff{
		Duration: 800 * time.Millisecond,
		Factor:   2,
		Jitter:   1,
		Steps:    math.MaxInt,
		Cap:      30 * time.Second,
	}
	for backoff := first; s.ctx.Err() == nil; {
		var retry <-chan time.Time
		wake := s.wake
		if m, needs := s.next(); m != nil {
			err := s.fetch(m, needs)
			if err == nil {
				backoff = first
				continue
			} else if apierrors.IsForbidden(err) {
				s.forbidden()
			}
			wake, retry = nil, time.After(max(backoff.Step(), retryAfter(err)))
		}
		select {
		case <-s.ctx.Done():
		case <-wake:
		case <-retry:
		}
	}
}

// fetch lists by name. Unlike a get, that needs no further permission, and says as of when an object is absent.
func (s *sharedWatch) fetch(m *member, needs string) error {
	var list corev1.ConfigMapList
	ask := func(options metav1.ListOptions) error {
		f := feed{client: s.core, resource: configMaps, namespace: s.namespace, selector: named(m.ref.Name)}
		return s.request(f, options).MaxRetries(0).Timeout(listTimeout).Do(s.ctx).Into(&list)
	}
	err := ask(
		metav1.ListOptions{ResourceVersion: needs, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan},
	)
	if apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) {
		err = ask(metav1.ListOptions{}) // this API server's cache is behind another's
	}
	var object runtime.Object
	if len(list.Items) > 0 {
		object = &list.Items[0]
	}
	found := s.versionOf(m.ref, object, false)

	s.mu.Lock()
	defer s.mu.Unlock()
	switch asOf := list.ResourceVersion; {
	case s.members[m.ref.Name] != m || m.turn == 0:
	case err == nil && m.has != "" && !reaches(asOf, m.has) && m.needs != needs:
		// Its deletion has been heard of meanwhile.
	case err == nil:
		// An edit can be dated only if no version was skipped.
		if found.Live = m.has != "" && m.edits == 1 && found.ResourceVersion == m.needs; found.Live {
			found.At = m.editedAt
		}
		if !reaches(asOf, needs) {
			asOf = needs // the API's word for it, where versions cannot be compared
		}
		s.take(m, found, asOf)
	case !apierrors.IsForbidden(err):
		s.turns++
		m.failure, m.turn = err.Error(), s.turns
		s.publish(m)
	}
	return err
}
