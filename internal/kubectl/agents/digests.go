package agents

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/release"
	"github.com/mountsight/mountsight/pkg/api"
)

// An agent that does not watch an object asks for its digests. The plugin reads each
// with the caller's own rights, and sends its digests only to a pod that could read
// the values anyway: the DaemonSet's, on a node whose pods use that object.

// checkAgent says why an agent may not be sent digests, or is nil.
func (c *Client) checkAgent(ctx context.Context, a agent) error {
	if a.daemonSet == nil {
		return errors.New("the agent is no DaemonSet's pod with hostPID")
	}
	set, err := c.Apps.DaemonSets(a.namespace).Get(ctx, a.daemonSet.Name, metav1.GetOptions{})
	switch {
	case err != nil:
		return fmt.Errorf("get daemonset/%s in namespace %s: %w", a.daemonSet.Name, a.namespace, err)
	case set.UID != a.daemonSet.UID || set.Spec.Template.Labels[agentLabelKey] != agentLabelValue:
		return fmt.Errorf("the agent is not a pod of the installed daemonset/%s", set.Name)
	default:
		return nil
	}
}

// memo does each piece of work once, for any number of goroutines.
type memo[Key comparable, Value cluster.Object | struct{}] struct {
	mu      sync.Mutex
	results map[Key]func() (Value, error)
}

func (m *memo[Key, Value]) get(key Key, work func() (Value, error)) (Value, error) {
	m.mu.Lock()
	if m.results == nil {
		m.results = map[Key]func() (Value, error){}
	}
	if m.results[key] == nil {
		m.results[key] = sync.OnceValues(work)
	}
	result := m.results[key]
	m.mu.Unlock()
	return result()
}

// round is one round of questions about deliveries.
type round struct {
	*Client
	Question
	// known are objects that have been read already.
	known   []cluster.Object
	objects memo[cluster.Ref, cluster.Object]
	checked memo[string, struct{}]
}

// AskDeliveries asks each of these pods' nodes for deliveries, and again with digests where
// its agent wants them. visit gets one node at a time, and then any pods without a node.
func (c *Client) AskDeliveries(
	ctx context.Context, pods cluster.PodsByNode, q Question, visit func(node string, pods []*corev1.Pod, a Answer),
	known ...cluster.Object,
) error {
	q.deliveries = true
	in := &round{Client: c, Question: q, known: known}
	err := c.eachAgent(ctx, pods.Nodes(),
		func(node string, a agent) Answer {
			return in.askWithDigests(ctx, a, func() []*corev1.Pod { return pods.On(node) })
		},
		func(node string, a Answer) { visit(node, pods.On(node), a) })
	if len(pods[""]) > 0 {
		visit("", pods.On(""), Answer{})
	}
	return err
}

func (in *round) askWithDigests(ctx context.Context, a agent, pods func() []*corev1.Pod) Answer {
	said := in.ask(ctx, a, in.Question, api.DigestList{})
	if !slices.ContainsFunc(said.Deliveries, wantsDigests) {
		return said
	}
	_, refusal := in.checked.get(fmt.Sprint(a.namespace, a.daemonSet),
		func() (struct{}, error) { return struct{}{}, in.checkAgent(ctx, a) })
	var digests api.DigestList
	unread := map[cluster.Ref]error{}
	for r := range wantedObjects(pods(), said.Deliveries) {
		if refusal != nil {
			break
		}
		o, err := in.objects.get(r, func() (cluster.Object, error) { return in.read(ctx, r) })
		if unread[r] = err; err == nil {
			digests.Items = append(digests.Items, o.Digests)
		}
	}
	if len(digests.Items) > 0 {
		said = in.ask(ctx, a, in.Question, digests)
	}
	for i := range said.Deliveries {
		d := &said.Deliveries[i]
		explainUncompared(d, errors.Join(refusal, unread[cluster.RefOf(d.Namespace, d.Object)]))
	}
	return said
}

func wantsDigests(d api.Delivery) bool { return d.WantsDigests }

// read gives an object that does not exist as one without a UID.
func (in *round) read(ctx context.Context, r cluster.Ref) (cluster.Object, error) {
	if at := slices.IndexFunc(in.known, func(o cluster.Object) bool { return o.Ref == r }); at >= 0 {
		return in.known[at], nil
	}
	o, err := in.GetObject(ctx, r)
	if apierrors.IsNotFound(err) {
		o.Ref, o.Digests.Namespace, o.Digests.Object, err = r, r.Namespace, r.String(), nil
	}
	return o, err
}

// wantedObjects goes by the specs of the node's own pods, so that an agent cannot ask for any other.
func wantedObjects(pods []*corev1.Pod, deliveries []api.Delivery) map[cluster.Ref]bool {
	byUID := map[string]*corev1.Pod{}
	for _, pod := range pods {
		byUID[cluster.DirectoryUID(pod)] = pod
	}
	wanted := map[cluster.Ref]bool{}
	for _, d := range deliveries {
		if pod := byUID[d.PodUID]; d.WantsDigests && pod != nil {
			for _, t := range objectsBehind(pod, d) {
				wanted[cluster.Ref{Namespace: pod.Namespace, Target: t}] = true
			}
		}
	}
	return wanted
}

// objectsBehind includes those that share a projected volume, without which its files cannot be told apart.
func objectsBehind(pod *corev1.Pod, d api.Delivery) (objects []cluster.Target) {
	t := cluster.TargetOf(d.Object)
	for _, u := range release.UsesOf(pod, t) {
		if u.Volume == nil {
			objects = append(objects, t)
			objects = append(objects, mayOverride(pod, u.Container, t)...)
			continue
		}
		for _, s := range release.VolumeSources(*u.Volume) {
			objects = append(objects, s.Target)
		}
	}
	return objects
}

func explainUncompared(d *api.Delivery, why error) {
	first := &d.Hops.Disk
	if d.Env {
		first = &d.Hops.Container
	}
	if why != nil && d.WantsDigests && first.State == api.Unknown {
		first.Reason = "not compared, as no digests were sent: " + why.Error()
	}
}

// mayOverride lists a container's other envFrom objects of the same kind, whose keys can hide this one's.
func mayOverride(pod *corev1.Pod, container string, t cluster.Target) (objects []cluster.Target) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, from := range c.EnvFrom {
			switch {
			case c.Name != container:
			case from.SecretRef != nil && t.Kind == cluster.Secret:
				objects = append(objects, cluster.Target{Kind: t.Kind, Name: from.SecretRef.Name})
			case from.ConfigMapRef != nil && t.Kind == cluster.ConfigMap:
				objects = append(objects, cluster.Target{Kind: t.Kind, Name: from.ConfigMapRef.Name})
			}
		}
	}
	return objects
}
