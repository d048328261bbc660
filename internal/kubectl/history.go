package kubectl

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
	"github.com/mountsight/mountsight/internal/view/workload"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/pkg/client"
)

// sameChange is how far apart the kubelets can take one edit.
const sameChange = 5 * time.Minute

type nodeRecord struct {
	Node string `json:"node"`
	api.Record
}

func (r nodeRecord) at() time.Time {
	if r.Rollout != nil {
		return r.Rollout.StartedAt
	}
	return r.EndedAt
}

// surveyPod asks one pod's node about all of its volumes, or every node about a pod that is gone.
func surveyPod(ctx context.Context, c *agentClient, t ref) (report, error) {
	past := &client.Filter{Namespace: t.namespace, Pod: t.name}
	pod, err := c.core.Pods(t.namespace).Get(ctx, t.name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		r, askErr := surveyPods(ctx, c, t, podsByNode{}, question{past: past}, true)
		if askErr == nil && len(r.History) == 0 && len(r.UnknownNodes) == 0 {
			askErr = fmt.Errorf("get %s in namespace %s: %w, and no agent remembers it", t.target, t.namespace, err)
		}
		return r, askErr
	case err != nil:
		return report{}, fmt.Errorf("get %s in namespace %s: %w", t.target, t.namespace, err)
	}
	// A StatefulSet gives the name to one pod after another, on any node.
	reused := targetOf(workload.Of(pod)).kind == statefulSetKind
	if pod.Spec.NodeName == "" && !reused {
		return report{}, fmt.Errorf("%s is not scheduled, so no agent knows of it", t.target)
	}
	pods := podsByNode{}
	if pod.Spec.NodeName != "" {
		pods.add(pod)
	}
	q := question{filter: client.Filter{PodUID: directoryUID(pod)}, volumes: true, past: past}
	return surveyPods(ctx, c, t, pods, q, reused)
}

// surveyWorkload asks every node, since its earlier pods can have run on any.
func surveyWorkload(ctx context.Context, c *agentClient, t ref, selector string) (report, error) {
	pods := podsByNode{}
	err := c.eachLivePod(ctx, t.namespace, metav1.ListOptions{LabelSelector: selector}, func(pod *corev1.Pod) {
		if workload.Of(pod) == t.String() && pod.Spec.NodeName != "" {
			pods.add(pod)
		}
	})
	if err != nil {
		return report{}, err
	}
	inNamespace := client.Filter{Namespace: t.namespace}
	r, err := surveyPods(ctx, c, t, pods, question{filter: inNamespace, past: &inNamespace, workload: t.String()}, true)
	if err == nil && len(pods)+len(r.History)+len(r.UnknownNodes) == 0 {
		_, err = getRollout(ctx, c.cluster, t)
	}
	r.Rows = slices.DeleteFunc(r.Rows, func(r row) bool {
		_, stopped := r.Hops.Stop(api.HopRead)
		return layout.IsServiceAccountVolume(r.Volume) && !stopped
	})
	return r, err
}

// surveyPods has a row for each container and volume. With everywhere, the other nodes are asked for their history.
func surveyPods(
	ctx context.Context,
	c *agentClient,
	t ref,
	pods podsByNode,
	q question,
	everywhere bool,
) (report, error) {
	r, answers, uids := report{Namespace: t.namespace, gone: len(pods) == 0}, map[string]answer{}, map[string]bool{}
	if everywhere {
		nodes, err := c.agentNodes(ctx)
		if err != nil {
			return r, err
		}
		others := slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return pods[node] != nil })
		if answers, err = c.askNodes(ctx, others, question{past: q.past, workload: q.workload}); err != nil {
			return r, err
		} else if len(nodes)+len(pods) == 0 {
			answers["*"] = answer{err: errNoAgent}
		}
	}
	q.findings = true
	err := c.askAbout(ctx, pods, q, func(node string, pods []*corev1.Pod, a answer) {
		answers[node] = a.brief()
		byPod := a.byPod()
		for _, pod := range pods {
			own, uid := a, directoryUID(pod)
			if own.deliveries = byPod[uid]; t.kind != podKind {
				own.deliveries = append(own.deliveries, unanswered(pod, own)...)
			}
			r.Rows, uids[uid] = append(r.Rows, podRows(pod, own.deliveries)...), true
		}
		if q.volumes {
			r.Volumes = a.volumes
		}
	})
	slices.SortStableFunc(r.Rows, func(a, b row) int { return cmp.Compare(a.Pod, b.Pod) })
	r.addAnswers(answers, func(f nodeFinding) bool {
		return uids[f.PodUID] || slices.ContainsFunc(r.Rows, func(r row) bool { return r.explains(f) })
	})
	for _, node := range slices.Sorted(maps.Keys(answers)) {
		for _, record := range answers[node].history {
			r.History = append(r.History, nodeRecord{node, record})
		}
	}
	slices.SortStableFunc(r.History, func(a, b nodeRecord) int { return a.at().Compare(b.at()) })
	addWrites(ctx, c, t.namespace, r.History)
	return r, err
}

// addWrites names the last edit of each object that the agents do not watch, if the caller may read it.
// It belongs to each volume's first rollout after it.
func addWrites(ctx context.Context, c *agentClient, namespace string, history []nodeRecord) {
	writes, given := map[string]api.Write{}, map[[2]string]bool{}
	for _, r := range history {
		if r.Rollout == nil || len(r.Rollout.Objects) != 1 || r.Rollout.Objects[0].UID != "" {
			continue
		}
		object := r.Rollout.Objects[0].Object
		if _, asked := writes[object]; !asked {
			meta, _, _ := c.getData(ctx, ref{namespace, targetOf(object)}) // without it no writer is named
			writes[object] = workload.DataWrite(object, meta)
		}
		write, volume := writes[object], [2]string{r.PodUID, r.Volume}
		if waited := r.Rollout.SwappedAt.Sub(write.At); write.Manager != "" && waited >= 0 && waited < sameChange &&
			!given[volume] {
			r.Rollout.Writes, given[volume] = []api.Write{write}, true
		}
	}
}
