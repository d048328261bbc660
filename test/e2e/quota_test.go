//go:build e2e

package e2e

import (
	"flag"
	"os/exec"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/lab"
)

var quotaGuest = flag.Bool("quota-guest", false, "this is the throw-away guest of make e2e-quota")

// TestKubeletRefusesQuota needs a guest: it formats a disk, and the kubelet
// writes /etc/projects.
func TestKubeletRefusesQuota(t *testing.T) {
	if !*quotaGuest {
		t.Skip("run it with make e2e-quota")
	}
	mount := exec.Command("sh", "-ec",
		`mkfs.xfs -q "${SCRATCH:?run this under vmrun}"; mount -o prjquota "$SCRATCH" /mnt`)
	if out, err := mount.CombinedOutput(); err != nil {
		t.Fatalf("preparing XFS with project quotas: %v: %s", err, out)
	}
	t.Setenv("TMPDIR", "/mnt")
	node := ownNode(t, lab.Config{Version: oldKubernetes, Env: []string{
		"LAB_KUBELET_ARGS=--feature-gates=LocalStorageCapacityIsolationFSQuotaMonitoring=true",
		// The rest trims the cluster to what emulation can carry.
		"LAB_APISERVER_ARGS=--watch-cache=false --enable-priority-and-fairness=false --feature-gates=OpenAPIV3=false " +
			"--disable-admission-plugins=TaintNodesByCondition",
		"LAB_CONTROLLERS=serviceaccount,root-ca-cert-publisher",
		"LAB_SYNC=10s", "LAB_TIMEOUT=900", "LAB_POLL=8",
	}})
	graces := []string{"--grace.sync=1m", "--grace.orphan=5m", "--grace.reload=5m"}
	s := observe(t, node, withAPI(t, node).With(graces...)).scene(t)
	offline := observe(t, node, withoutAPI(node).With(graces...))

	// The control shows the same ConfigMap, but on a tmpfs, which gets no quota.
	pod := configMapPod("stuck", app("idle"))
	addVolume(
		pod,
		"control",
		corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
			{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: ref(pod.Name)}},
		}}},
	)
	s.deploy(pod)
	s.Apply(configMap(pod.Name, data{"key": "new"}))
	refused := s.expect(match{Reason: api.QuotaOwnerConflict, Cause: api.KubeletRefused, Severity: api.Warning, Pod: pod.Name, Volume: "config"})[0]
	requireContains(t, refused.Message, "requesting quota on existing directory")
	requireContains(t, refused.Remedy, "1.25.9")
	s.agent.WaitHop(t, pod.Name, "control", api.HopDisk, api.OK)
	s.requireSees(pod, "cat "+keyFile+" /control/key", "oldnew")
	s.agent.WaitMetricAbove(t, 0, "mountsight_quota_operations_total", "result=ok")
	stalled := offline.expect(t, match{}, match{Reason: api.SyncStalled, Pod: pod.Name, Volume: "config", Mentions: "quota"})[0]

	t.Logf("the container reads old from the ConfigMap volume and new from the control; /etc/projects holds %s",
		node.Run(t, "cat", "/etc/projects"))
	t.Logf("with the API: %s/%s: %s\nremedy: %s", refused.Reason, refused.Cause, refused.Message, refused.Remedy)
	t.Logf("without it: %s/%s: %s\nremedy: %s", stalled.Reason, stalled.Cause, stalled.Message, stalled.Remedy)

	s.DeletePods()
	s.agent.expect(t, match{})
	offline.expect(t, match{})
}
