// Package events posts findings as Events on their pods.
package events

import (
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

const (
	// repeatAfter is inside the hour for which the API server keeps an Event.
	repeatAfter = 30 * time.Minute
	perSecond   = 0.2
	burst       = 20
	maxMessage  = 1024
)

// Poster rations Events: one for each finding every half hour, and for the node
// a burst and then one every five seconds. Offer is for one goroutine.
type Poster struct {
	node    string
	limiter flowcontrol.PassiveRateLimiter
	queue   chan *corev1.Event
	// posted is bounded by the rate times repeatAfter.
	posted map[subject]time.Time
}

type subject struct {
	pod, container, volume string
	reason                 api.Reason
}

// New returns a poster for one node.
func New(node string) *Poster {
	return &Poster{
		node: node, limiter: flowcontrol.NewTokenBucketPassiveRateLimiter(perSecond, burst),
		queue: make(chan *corev1.Event, burst), posted: map[subject]time.Time{},
	}
}

// Offer posts a finding that holds, unless it was posted lately or must wait its turn.
func (p *Poster) Offer(f api.Finding, pod *fact.PodSpec, now time.Time) {
	key := subject{pod.UID, f.Container, f.Volume, f.Reason}
	if last, ok := p.posted[key]; f.Severity == api.Info || ok && now.Sub(last) < repeatAfter ||
		len(p.queue) == burst ||
		!p.limiter.TryAccept() {
		return
	}
	maps.DeleteFunc(p.posted, func(_ subject, last time.Time) bool { return now.Sub(last) >= repeatAfter })
	p.posted[key] = now
	message := string(f.Cause)
	if f.Container != "" {
		message += ", container " + f.Container
	}
	if f.Volume != "" {
		message += ", volume " + f.Volume
	}
	message = text.Printable(message + ": " + f.Message + " " + f.Remedy)
	p.queue <- &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: pod.Name + ".", Namespace: pod.Namespace},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: types.UID(pod.UID)},
		Type:           corev1.EventTypeWarning, Reason: string(f.Reason), Message: message[:min(len(message), maxMessage)],
		Source:         corev1.EventSource{Component: "mountsight", Host: p.node},
		FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(), Count: 1,
	}
}

// Run hands the Events to create, until ctx ends.
func (p *Poster) Run(ctx context.Context, create func(context.Context, *corev1.Event)) {
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-p.queue:
			create(ctx, event)
		}
	}
}
