package kube

import (
	"context"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/mountsight/mountsight/internal/fact"
)

const (
	maxTroubled  = 64  // pods that wait for their events to be fetched
	maxEvents    = 500 // read for one pod
	maxEventText = 512
)

var failedVolume = regexp.MustCompile(`^MountVolume\.\w+ failed for volume "([^"]+)"`)

// AskMountErrors has Run fetch a pod's FailedMount events. It says whether there was room.
func (c *Client) AskMountErrors(pod *fact.PodSpec) bool {
	select {
	case c.troubled <- pod:
		return true
	default:
		return false
	}
}

// fetchMountErrors lists on demand: Events have no watch cache and no index by
// node, so a watch from every node would be heavy.
func (c *Client) fetchMountErrors(ctx context.Context, report func(fact.Fact)) {
	for {
		var pod *fact.PodSpec
		select {
		case <-ctx.Done():
			return
		case pod = <-c.troubled:
		}
		selector := fields.Set{"involvedObject.uid": pod.Dir, "reason": "FailedMount"}.String()
		var list corev1.EventList
		err := c.request(feed{client: c.core, resource: "events", namespace: pod.Namespace, selector: selector}, metav1.ListOptions{Limit: maxEvents}).
			Timeout(listTimeout).
			Do(ctx).
			Into(&list)
		if err != nil {
			c.Log.Debug("cannot read a pod's events", "error", c.explain("list", "events", err))
			continue
		}
		latest := map[string]fact.MountError{}
		for i := range list.Items {
			event := &list.Items[i]
			at := c.Clock.FromWall(event.LastTimestamp.Time)
			if match := failedVolume.FindStringSubmatch(event.Message); match != nil &&
				!at.Before(latest[match[1]].At) {
				latest[match[1]] = fact.MountError{At: at, Text: event.Message[:min(len(event.Message), maxEventText)]}
			}
		}
		report(fact.MountErrors{Pod: pod.Dir, Volumes: latest})
	}
}

// CreateEvent posts an Event.
func (c *Client) CreateEvent(ctx context.Context, event *corev1.Event) {
	if err := c.core.Post().
		Namespace(event.Namespace).
		Resource("events").
		Body(event).
		MaxRetries(0).
		Timeout(listTimeout).
		Do(ctx).
		Error(); err != nil {
		c.Log.Debug("cannot post an Event", "error", c.explain("create", "events", err))
	}
}
