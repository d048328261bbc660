//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
)

// oldKubernetes has both the subPath orphan bug and the quota bug.
const oldKubernetes = "1.25.3"

var anyOrphan = match{Reason: api.OrphanedPod}

func TestSubPathOrphansAfterPowerCut(t *testing.T) {
	node := ownNode(t, lab.Config{Version: oldKubernetes})
	s := &scene{Namespace: node.Namespace(t), t: t}
	node.Run(t, "sh", "-c", "mkdir /var/lib/host && echo value >/var/lib/host/key")
	pods := []*corev1.Pod{configMapPod("cleaned", app("idle"))}
	for i := range 3 {
		pods = append(pods, withSubPath(podWith(fmt.Sprint("stuck-", i), fromHostPath("/var/lib/host"), app("idle"))))
	}
	s.Apply(configMap("cleaned", nil))
	s.Start(pods...)

	s.whileStopped(lab.Kubelet, func() {
		node.PowerCut(t)
		node.Run(t, "kubectl", "-n", s.Name, "delete", "pods", "--all", "--force")
	})
	agenttest.Within(t, lab.Patience, func() error {
		if _, err := os.Lstat(node.Path(t, podDir(pods[0]))); err == nil ||
			!strings.Contains(node.Log(t, lab.Kubelet), "failed to rmdir() subpath") {
			return errors.New("the kubelet has not swept its pod directories")
		}
		return nil
	})
	agents := []*observer{observe(t, node, withAPI(t, node)), observe(t, node, withoutAPI(node))}

	var want []match
	for _, pod := range pods[1:] {
		want = append(want, match{
			Reason: api.OrphanedPod, Cause: api.SubPathFile, Severity: api.Warning, PodUID: string(pod.UID),
			Mentions: path.Join(podDir(pod), "volume-subpaths/config/app/0"),
		})
	}
	agents[1].expect(t, match{}, want...)
	found := agents[0].expect(t, match{}, want...)
	_, err := exactly(agenttest.Scan(t, withAPI(t, node)), want...)
	agenttest.Must(t, err)

	// Removing the path that a finding names is all that the kubelet needs.
	for _, f := range found {
		node.Run(t, "rm", f.Path)
	}
	awaitNoPodDirs(t, node)
	for _, agent := range agents {
		agent.expect(t, match{})
	}
}

func awaitNoPodDirs(t *testing.T, node *lab.Node) {
	t.Helper()
	agenttest.Within(t, lab.Patience, func() error {
		left, err := os.ReadDir(node.Path(t, path.Join(lab.KubeletRoot, "pods")))
		if err == nil && len(left) > 0 {
			err = fmt.Errorf("the kubelet has not removed %v", left)
		}
		return err
	})
}

func TestLeftoversThatTheKubeletCannotRemove(t *testing.T) {
	node := sharedNode(t)
	s := observe(t, node, withAPI(t, node)).scene(t)
	s.startPodsThatAreNoOrphans()

	const csi, nfs, subPath = "volumes/kubernetes.io~csi/pv", "volumes/kubernetes.io~nfs/pv", "volume-subpaths/pv/app/0"
	leftovers := []struct {
		cause                  api.Cause
		blocker, plant, remove string
	}{
		{api.CSIMetadata, csi + "/vol_data.json", "mkdir -p " + csi + " && touch $0", "rm $0"},
		{api.NotEmpty, nfs, "mkdir -p $0 && echo data >$0/file", "rm $0/file"},
		{api.NotEmpty, "volumes/stray", "touch $0", "rm $0"},
		{api.NotEmpty, subPath, "mkdir -p $0 && echo data >$0/file", "rm $0/file"},
		{api.StillMounted, subPath, "mkdir -p $0 && mount -t tmpfs live $0 && echo data >$0/file", "umount $0"},
	}
	var want []match
	var repairs []func()
	for i, l := range leftovers {
		uid := fmt.Sprintf("00000000-0000-4000-8000-%012d", i)
		staged, dir := path.Join(lab.KubeletRoot, uid), path.Join(lab.KubeletRoot, "pods", uid)
		// The kubelet would sweep away a directory that is only half made.
		node.Run(t, "sh", "-ec", "mkdir -p $1/volumes; cd $1; "+l.plant+"; mv $1 $2", l.blocker, staged, dir)
		repair := sync.OnceFunc(func() { node.Run(t, "sh", "-ec", l.remove, path.Join(dir, l.blocker)) })
		defer repair()
		repairs = append(repairs, repair)
		want = append(want, match{
			Reason:   api.OrphanedPod,
			Cause:    l.cause,
			Severity: api.Warning,
			PodUID:   uid,
			Mentions: path.Join(dir, l.blocker),
		})
	}
	found := s.agent.expect(t, match{}, want...)
	requireContains(t, found[len(found)-1].Remedy, "destroy")
	// A scan counts the grace from the directory's last change, which the kubelet's first sweep makes.
	config := withAPI(t, node)
	agenttest.Eventually(t, func() error {
		_, err := exactly(agenttest.Scan(t, config).Matching(anyOrphan), want...)
		return err
	})

	for _, repair := range repairs {
		repair()
	}
	s.agent.expect(t, match{})
}

// startPodsThatAreNoOrphans leaves the directories of a completed pod, which has
// no process, and of a static pod, whose UID the API server does not know.
func (s *scene) startPodsThatAreNoOrphans() {
	completed := configMapPod("completed", shell("cat "+keyFile))
	completed.Spec.RestartPolicy = corev1.RestartPolicyNever
	s.Apply(configMap(completed.Name, data{"key": "old"}), completed)
	s.AwaitPod(completed, "complete", func() bool { return completed.Status.Phase == corev1.PodSucceeded })

	static := podWith("static", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}, app("idle"))
	static.APIVersion, static.Kind, static.Namespace = "v1", "Pod", s.Name
	manifest, err := json.Marshal(static)
	agenttest.Must(s.t, err)
	file := s.Node.Path(s.t, path.Join(lab.StaticPods, "static.json"))
	agenttest.Must(s.t, os.WriteFile(file, manifest, 0o600))
	s.t.Cleanup(func() { agenttest.Must(s.t, os.Remove(file)) })
	mirror := &corev1.Pod{ObjectMeta: named("static-" + lab.NodeName)}
	s.AwaitPod(mirror, "run", func() bool { return mirror.Status.Phase == corev1.PodRunning })
}
