//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/pkg/api"
)

func TestEachUpdateIsOneSwapAndOneTrace(t *testing.T) {
	node := sharedNode(t)
	collector := startCollector(t, node)
	for protocol := range otlpEndpoints {
		t.Run(strings.ReplaceAll(protocol, "/", "-"), func(t *testing.T) {
			s := observe(t, node, tracing(withoutAPI(node), protocol)).scene(t)
			projected := corev1.VolumeSource{
				Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
					{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: ref("source")}},
				}},
			}
			downward := corev1.VolumeSource{
				DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{
					{Path: "key", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['key']"}},
				}},
			}
			// Each pod is named after its volume's type.
			pods := []*corev1.Pod{
				podWith("configmap", fromConfigMap("source"), app("rearm")),
				podWith("secret", fromSecret("source"), app("rearm")),
				podWith("projected", projected, app("rearm")),
				podWith("downwardapi", downward, app("rearm")),
			}
			s.Apply(configMap("source", data{"key": "old"}), secret("source", data{"key": "old"}))
			s.Start(pods...)
			for _, pod := range pods {
				s.awaitHop(pod, api.HopRead, api.OK)
			}

			edited := time.Now()
			s.Apply(configMap("source", data{"key": "new"}), secret("source", data{"key": "new"}))
			node.Run(t, "kubectl", "-n", s.Name, "label", "pod", "downwardapi", "key=new")
			for _, pod := range pods {
				s.awaitLog(pod, `"new"`)
			}
			read := time.Now()
			for _, pod := range pods {
				volume := s.agent.awaitSyncAfter(t, pod.Name, "config", read)
				swaps := s.agent.Metric(t, "mountsight_swaps_total", "volume_type="+pod.Name)
				if swaps != 1 || len(volume.Rollouts) != 1 {
					t.Fatalf("%s: want one swap and one rollout, have %v and %+v", pod.Name, swaps, volume.Rollouts)
				}
				requireTrace(t, collector, pod, volume, edited, read)
			}
			s.agent.WaitMetric(t, float64(len(pods)), "mountsight_watch_rearms_total", "result=ok")
			s.expect()
		})
	}
}

func requireTrace(t *testing.T, c collector, pod *corev1.Pod, volume api.Volume, from, to time.Time) {
	t.Helper()
	traceID := volume.Rollouts[0].TraceID
	root := c.await(t, traceID, "rollout")
	for name, want := range map[string]string{
		"k8s.namespace.name": pod.Namespace, "k8s.pod.name": pod.Name, "k8s.pod.uid": string(pod.UID),
		"k8s.volume.name": "config", "mountsight.generation": volume.Generation,
	} {
		if got := root.Attributes[name]; got != want {
			t.Errorf("%s: the rollout's %s is %q, want %q", pod.Name, name, got, want)
		}
	}
	for _, name := range []string{"write", "rearm", "read"} {
		child := c.await(t, traceID, name)
		if child.ParentID != root.SpanID || child.Failed || child.Start.Before(from) || child.End.After(to) {
			t.Errorf("%s: want a successful child of %s between %v and %v, have %+v", pod.Name, root.SpanID, from, to,
				child)
		}
		if name == "write" && len(child.Events) == 0 {
			t.Errorf("%s: the write span has no steps", pod.Name)
		}
	}
}
