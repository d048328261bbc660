package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/release"
	"github.com/mountsight/mountsight/internal/view/workload"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/pkg/client"
)

// SameChange is how far apart the kubelets can take one edit.
const SameChange = 5 * time.Minute

// Record is a record with its node.
type Record struct {
	Node string `json:"node"`
	api.Record
}

// At is when the rollout began, or the finding ended.
func (r Record) At() time.Time {
	if r.Rollout != nil {
		return r.Rollout.StartedAt
	}
	return r.EndedAt
}

// OfPod asks one pod's node about all of its volumes, or every node about a pod that is gone.
func OfPod(ctx context.Context, c *agents.Client, t cluster.Ref) (Report, error) {
	past := &client.Filter{Namespace: t.Namespace, Pod: t.Name}
	pod, err := c.Core.Pods(t.Namespace).Get(ctx, t.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		r, askErr := ofPods(ctx, c, t, cluster.PodsByNode{}, agents.Question{Past: past}, true)
		if askErr == nil && len(r.History) == 0 && len(r.UnknownNodes) == 0 {
			askErr = fmt.Errorf("get %s in namespace %s: %w, and no agent remembers it", t.Target, t.Namespace, err)
		}
		return r, askErr
	case err != nil:
		return Report{}, fmt.Errorf("get %s in namespace %s: %w", t.Target, t.Namespace, err)
	}
	// A StatefulSet gives the name to one pod after another, on any node.
	reused := cluster.TargetOf(workload.Of(pod)).Kind == cluster.StatefulSet
	if pod.Spec.NodeName == "" && !reused {
		return Report{}, fmt.Errorf("%s is not scheduled, so no agent knows of it", t.Target)
	}
	pods := cluster.PodsByNode{}
	if pod.Spec.NodeName != "" {
		pods.Add(pod)
	}
	q := agents.Question{Filter: client.Filter{PodUID: cluster.DirectoryUID(pod)}, Volumes: true, Past: past}
	return ofPods(ctx, c, t, pods, q, reused)
}

// OfWorkload asks every node, since its earlier pods can have run on any.
func OfWorkload(ctx context.Context, c *agents.Client, t cluster.Ref, selector string) (Report, error) {
	pods := cluster.PodsByNode{}
	err := c.EachLivePod(ctx, t.Namespace, metav1.ListOptions{LabelSelector: selector}, func(pod *corev1.Pod) {
		if workload.Of(pod) == t.String() && pod.Spec.NodeName != "" {
			pods.Add(pod)
		}
	})
	if err != nil {
		return Report{}, err
	}
	inNamespace := client.Filter{Namespace: t.Namespace}
	r, err := ofPods(ctx, c, t, pods, agents.Question{Filter: inNamespace, Past: &inNamespace, Workload: t.String()},
		true)
	if err == nil && len(pods)+len(r.History)+len(r.UnknownNodes) == 0 {
		_, err = release.GetRollout(ctx, c.Cluster, t)
	}
	r.Rows = slices.DeleteFunc(r.Rows, func(r Row) bool {
		_, stopped := r.Hops.Stop(api.HopRead)
		return layout.IsServiceAccountVolume(r.Volume) && !stopped
	})
	return r, err
}

// ofPods has a row for each container and volume. With everywhere, the other nodes are asked for their history.
func ofPods(
	ctx context.Context, c *agents.Client, t cluster.Ref, pods cluster.PodsByNode, q agents.Question, everywhere bool,
) (Report, error) {
	r := Report{Namespace: t.Namespace, Gone: len(pods) == 0}
	answers, uids := map[string]agents.Answer{}, map[string]bool{}
	if everywhere {
		nodes, err := c.Nodes(ctx)
		if err != nil {
			return r, err
		}
		others := slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return pods[node] != nil })
		if answers, err = c.AskNodes(ctx, others, agents.Question{Past: q.Past, Workload: q.Workload}); err != nil {
			return r, err
		} else if len(nodes)+len(pods) == 0 {
			answers["*"] = agents.Answer{Err: agents.ErrNoAgent}
		}
	}
	q.Findings = true
	err := c.AskDeliveries(ctx, pods, q, func(node string, pods []*corev1.Pod, a agents.Answer) {
		answers[node] = a.WithoutItems()
		byPod := a.ByPod()
		for _, pod := range pods {
			own, uid := a, cluster.DirectoryUID(pod)
			if own.Deliveries = byPod[uid]; t.Kind != cluster.Pod {
				own.Deliveries = append(own.Deliveries, Unanswered(pod, own)...)
			}
			r.Rows, uids[uid] = append(r.Rows, markSpoilt(podRows(pod, own.Deliveries), pod, a)...), true
		}
		if q.Volumes {
			r.Volumes = a.Volumes
		}
	})
	slices.SortStableFunc(r.Rows, func(a, b Row) int { return cmp.Compare(a.Pod, b.Pod) })
	r.AddAnswers(answers, func(f Finding) bool {
		return uids[f.PodUID] || slices.ContainsFunc(r.Rows, func(r Row) bool { return r.Explains(f) })
	})
	for _, node := range slices.Sorted(maps.Keys(answers)) {
		for _, record := range answers[node].History {
			r.History = append(r.History, Record{node, record})
		}
	}
	slices.SortStableFunc(r.History, func(a, b Record) int { return a.At().Compare(b.At()) })
	addWrites(ctx, c, t.Namespace, r.History)
	return r, err
}

// addWrites names the last edit of each object that the agents do not watch, if the caller may read it.
// It belongs to each volume's first rollout after it.
func addWrites(ctx context.Context, c *agents.Client, namespace string, history []Record) {
	writes, given := map[string]api.Write{}, map[[2]string]bool{}
	for _, r := range history {
		if r.Rollout == nil || len(r.Rollout.Objects) != 1 || r.Rollout.Objects[0].UID != "" {
			continue
		}
		object := r.Rollout.Objects[0].Object
		if _, asked := writes[object]; !asked {
			// If it cannot be read, no writer is named.
			meta, _, _ := c.GetData(ctx, cluster.RefOf(namespace, object))
			writes[object] = workload.DataWrite(object, meta)
		}
		write, volume := writes[object], [2]string{r.PodUID, r.Volume}
		if waited := r.Rollout.SwappedAt.Sub(write.At); write.Manager != "" && waited >= 0 && waited < SameChange &&
			!given[volume] {
			r.Rollout.Writes, given[volume] = []api.Write{write}, true
		}
	}
}
