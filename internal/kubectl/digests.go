package kubectl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/pkg/api"
)

// An agent that may not read Secrets asks for their digests. The plugin reads each
// with the caller's own rights, and sends its digests only to a pod that could read
// the values anyway: the DaemonSet's, on a node whose pods use that Secret.

func daemonSetOf(pod *corev1.Pod) *metav1.OwnerReference {
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "DaemonSet" && pod.Spec.HostPID {
		return owner
	}
	return nil
}

// checkAgent says why an agent may not be sent digests, or is nil.
func (c *cluster) checkAgent(ctx context.Context, a agent) error {
	if a.daemonSet == nil {
		return errors.New("the agent is no DaemonSet's pod with hostPID")
	}
	set, err := c.apps.DaemonSets(a.namespace).Get(ctx, a.daemonSet.Name, metav1.GetOptions{})
	switch {
	case err != nil:
		return fmt.Errorf("get daemonset/%s in namespace %s: %w", a.daemonSet.Name, a.namespace, err)
	case set.UID != a.daemonSet.UID || set.Spec.Template.Labels[agentLabelKey] != agentLabelValue:
		return fmt.Errorf("the agent is not a pod of the installed daemonset/%s", set.Name)
	default:
		return nil
	}
}

// askAbout asks the nodes of these pods for deliveries, and then again with digests
// wherever an agent wants them. known are objects that have been read already.
func (c *cluster) askAbout(
	ctx context.Context, pods []*corev1.Pod, q question, known ...object,
) (map[string]answer, error) {
	q.deliveries = true
	answers, err := c.askNodes(ctx, nodesOf(pods), q)
	if err != nil {
		return nil, err
	}
	wanted, refusals := wantedSecrets(pods, answers), map[string]error{}
	agents, checked := map[string]agent{}, map[string]error{}
	for node := range wanted {
		a := answers[node].agent
		id := fmt.Sprint(a.namespace, a.daemonSet)
		if _, done := checked[id]; !done {
			checked[id] = c.checkAgent(ctx, a)
		}
		if refusals[node] = checked[id]; checked[id] != nil {
			delete(wanted, node)
		}
	}
	secrets, unread := c.readSecrets(ctx, wanted, known)
	q.digests = map[string]api.DigestList{}
	for node, refs := range wanted {
		for r := range refs {
			if secret, read := secrets[r]; read {
				agents[node] = answers[node].agent
				q.digests[node] = api.DigestList{Items: append(q.digests[node].Items, secret.digests)}
			}
		}
	}
	maps.Copy(answers, c.askAgents(ctx, agents, slices.Collect(maps.Keys(agents)), q))
	for node, a := range answers {
		for i := range a.deliveries {
			d := &a.deliveries[i]
			explainUncompared(d, errors.Join(refusals[node], unread[ref{d.Namespace, targetOf(d.Object)}]))
		}
	}
	return answers, nil
}

// wantedSecrets goes by the pods' own specs, so that an agent cannot ask for any other.
func wantedSecrets(pods []*corev1.Pod, answers map[string]answer) map[string]map[ref]bool {
	byUID := map[string]*corev1.Pod{}
	for _, pod := range pods {
		byUID[directoryUID(pod)] = pod
	}
	wanted := map[string]map[ref]bool{}
	for node, a := range answers {
		for _, d := range a.deliveries {
			pod := byUID[d.PodUID]
			if !d.WantsDigests || pod == nil || pod.Spec.NodeName != node {
				continue
			}
			for _, secret := range secretsBehind(pod, d) {
				if wanted[node] == nil {
					wanted[node] = map[ref]bool{}
				}
				wanted[node][ref{pod.Namespace, secret}] = true
			}
		}
	}
	return wanted
}

// secretsBehind includes those that share a projected volume, without which its files cannot be told apart.
func secretsBehind(pod *corev1.Pod, d api.Delivery) (secrets []target) {
	t := targetOf(d.Object)
	for _, u := range usesOf(pod, t) {
		sources := []source{{target: t}}
		if u.volume != nil {
			sources = volumeSources(*u.volume)
		}
		for _, s := range sources {
			if s.kind == secretKind {
				secrets = append(secrets, s.target)
			}
		}
	}
	return secrets
}

func (c *cluster) readSecrets(
	ctx context.Context, wanted map[string]map[ref]bool, known []object,
) (secrets map[ref]object, unread map[ref]error) {
	missing := map[ref]bool{}
	for _, refs := range wanted {
		maps.Copy(missing, refs)
	}
	secrets, unread = map[ref]object{}, map[ref]error{}
	for _, o := range known {
		secrets[o.ref] = o
		delete(missing, o.ref)
	}
	var mu sync.Mutex
	var reads errgroup.Group
	reads.SetLimit(maxParallelAsks)
	for r := range missing {
		reads.Go(func() error {
			secret, err := c.getObject(ctx, r)
			mu.Lock()
			defer mu.Unlock()
			if apierrors.IsNotFound(err) {
				secrets[r] = object{
					r,
					api.Digests{Namespace: r.namespace, ObjectVersion: api.ObjectVersion{Object: r.String()}},
				}
			} else if err != nil {
				unread[r] = err
			} else {
				secrets[r] = secret
			}
			return nil
		})
	}
	_ = reads.Wait() // each error is its Secret's reason
	return secrets, unread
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
