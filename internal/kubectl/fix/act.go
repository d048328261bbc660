package fix

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/view/remedy"
	"github.com/mountsight/mountsight/internal/view/workload"
)

const pause = 500 * time.Millisecond

// rollOut does what kubectl rollout restart does.
func (r *Runner) rollOut(ctx context.Context, w remedy.Workload) error {
	t := cluster.TargetOf(w.Name)
	patch := fmt.Sprintf(`{"spec":{"template":{"metadata":{"annotations":{%q:%q}}}}}`,
		"kubectl.kubernetes.io/restartedAt", time.Now().Format(time.RFC3339Nano))
	err := r.Client.Apps.RESTClient().Patch(types.StrategicMergePatchType).Namespace(w.Namespace).
		Resource(string(t.Kind)+"s").Name(t.Name).Param("fieldManager", "kubectl-rollout").
		Body([]byte(patch)).Do(ctx).Error()
	if err != nil {
		return fmt.Errorf("patch %s in namespace %s: %w", w.Name, w.Namespace, err)
	}
	return nil
}

// reload runs a container's command. Its output is dropped, since it may quote the configuration.
func (r *Runner) reload(ctx context.Context, namespace string, n remedy.Need) error {
	options := &corev1.PodExecOptions{Container: n.Container, Command: n.Pod.Reloads[n.Container]}
	options.Stdout, options.Stderr = true, true
	address := r.Client.Core.RESTClient().Post().Namespace(namespace).Resource("pods").Name(n.Pod.Name).
		SubResource("exec").VersionedParams(options, scheme.ParameterCodec).URL()
	webSocket, errA := remotecommand.NewWebSocketExecutor(r.Client.Config, http.MethodGet, address.String())
	spdy, errB := remotecommand.NewSPDYExecutor(r.Client.Config, http.MethodPost, address)
	executor, errC := remotecommand.NewFallbackExecutor(webSocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
	if err := errors.Join(errA, errB, errC); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	err := executor.StreamWithContext(limited, remotecommand.StreamOptions{Stdout: io.Discard, Stderr: io.Discard})
	place := n.Pod.Name + "/" + n.Container
	if exit, ended := errors.AsType[exec.CodeExitError](err); ended {
		return failed("the reload command of %s exited with %d", place, exit.Code)
	} else if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return failed("the reload command of %s did not end within %s", place, r.Timeout)
	} else if err != nil {
		return fmt.Errorf("exec in %s: %w", place, err)
	}
	return nil
}

// readiness has each live pod of a workload, by UID. A terminating one is not ready.
func (r *Runner) readiness(ctx context.Context, w remedy.Workload) (map[string]bool, error) {
	ready := map[string]bool{}
	return ready, r.Client.EachLivePod(ctx, w.Namespace, metav1.ListOptions{}, func(pod *corev1.Pod) {
		if workload.Of(pod) == w.Name {
			ready[string(pod.UID)] = pod.DeletionTimestamp == nil &&
				slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
					return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
				})
		}
	})
}

// evictAll replaces one pod at a time, and first those that are not ready anyway.
func (r *Runner) evictAll(ctx context.Context, w remedy.Workload, step remedy.Step, confirm func() error) error {
	ready, err := r.readiness(ctx, w)
	if err != nil {
		return err
	}
	var queue []*remedy.Pod
	for _, wasReady := range []bool{false, true} {
		for _, n := range step.Needs {
			if ready[n.Pod.UID] == wasReady && !slices.Contains(queue, n.Pod) {
				queue = append(queue, n.Pod)
			}
		}
	}
	// An interrupted run can have left a pod on its way out, so the others are awaited before the first too.
	count, err := r.awaitOthers(ctx, w, queue, "", 0)
	for ; err == nil && len(queue) > 0; queue = queue[1:] {
		if err = r.evict(ctx, w.Namespace, queue[0]); err == nil {
			count, err = r.awaitOthers(ctx, w, queue[1:], queue[0].UID, count)
		}
		if err == nil {
			err = confirm()
		}
	}
	return err
}

// awaitOthers waits until a pod has gone, and the workload has as many as before, all ready but for those in the queue.
func (r *Runner) awaitOthers(
	ctx context.Context, w remedy.Workload, queue []*remedy.Pod, gone string, before int,
) (count int, err error) {
	err = r.await(ctx, func() (string, error) {
		ready, err := r.readiness(ctx, w)
		if _, there := ready[gone]; there || len(ready) < before {
			return "the evicted pod of " + w.Name + " has not been replaced", err
		}
		count = len(ready)
		for uid, isReady := range ready {
			if !isReady && !slices.ContainsFunc(queue, func(pod *remedy.Pod) bool { return pod.UID == uid }) {
				return "a pod of " + w.Name + " is not ready", err
			}
		}
		return "", err
	})
	return count, err
}

func (r *Runner) evict(ctx context.Context, namespace string, pod *remedy.Pod) error {
	r.say("evicting pod " + pod.Name)
	eviction := &policyv1.Eviction{
		TypeMeta:   metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: pod.Name},
		// A StatefulSet gives the name to the next pod.
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(pod.UID)},
	}
	return r.await(ctx, func() (string, error) {
		// The client would itself wait out each refusal for a budget, in silence.
		err := r.Client.Core.RESTClient().Post().Namespace(namespace).Resource("pods").Name(pod.Name).
			SubResource("eviction").MaxRetries(0).Body(eviction).Do(ctx).Error()
		switch {
		case apierrors.IsTooManyRequests(err):
			return "a disruption budget does not allow the eviction of pod " + pod.Name, nil
		case err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err):
			return "", nil
		default:
			return "", fmt.Errorf("evict pod %s in namespace %s: %w", pod.Name, namespace, err)
		}
	})
}

// await polls until nothing is in the way, for at most the timeout.
func (r *Runner) await(ctx context.Context, inTheWay func() (string, error)) error {
	for start, said := time.Now(), ""; ; {
		why, err := inTheWay()
		switch {
		case err != nil || why == "":
			return err
		case time.Since(start) >= r.Timeout:
			return failed("after %s, %s", r.Timeout, why)
		case why != said:
			said = why
			r.say("waiting: " + why)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}
