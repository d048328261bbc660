//go:build e2e

package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/pkg/api"
)

// The kubelet syncs none of a pod's volumes while it runs one of the pod's hooks.
func TestLongHooksAreNoStall(t *testing.T) {
	node := sharedNode(t)
	agents := []*observer{observe(t, node, withAPI(t, node)), observe(t, node, withoutAPI(node))}
	s := agents[0].scene(t)
	witness := s.deploy(configMapPod("witness", app("watch-dir")))
	long := &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"sleep", "120"}}}

	stopping := configMapPod("stopping", app("watch-dir"))
	stopping.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: long}
	stopping.Spec.TerminationGracePeriodSeconds = new(int64(120))
	s.outlast(s.deploy(stopping), 0)
	node.Run(t, "kubectl", "-n", s.Name, "delete", "pod", stopping.Name, "--wait=false")

	starting := configMapPod("starting", app("watch-dir"))
	starting.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PostStart: long}
	s.Apply(configMap(starting.Name, data{"key": "old"}))
	s.Apply(starting)

	for _, agent := range agents {
		agent.WaitHop(t, starting.Name, "config", api.HopContainer, api.OK)
	}
	s.outlast(witness, graceSync+graceReload)
	for _, agent := range agents {
		seen := &scene{Namespace: s.Namespace, t: t, agent: agent}
		seen.outlast(witness, 0)
		seen.requireUnsynced(stopping, graceSync)
		seen.expect()
	}
	// Ending the containers ends their hooks, so that the pods can go.
	node.Run(t, "pkill", "-KILL", "-f", "^sleep 120$")
}
