// Package agents finds the agents of a cluster, and asks them through port-forward.
package agents

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/view/text"
)

const (
	agentLabelKey, agentLabelValue = "app.kubernetes.io/name", "mountsight"
	// Label selects the agents' pods.
	Label          = agentLabelKey + "=" + agentLabelValue
	apiPortName    = "api"
	defaultAPIPort = 9754
)

var (
	// ErrNoAgent is the answer for a node without one.
	ErrNoAgent = errors.New("no running pod there has the label " + Label)
	// ErrTooOld is the answer of an agent that lacks one of the routes.
	ErrTooOld = errors.New("upgrade the agents: this one is too old for the plugin")
)

// Client reaches the agents of a cluster. It is for one goroutine.
type Client struct {
	*cluster.Cluster
	// AgentNamespace is "" if the agents are to be looked for in all.
	AgentNamespace string
	Progress       io.Writer
	// Plain leaves the flags of "wait" out of the answers' words.
	Plain bool
	// found are by node, and nil until they have been listed.
	found map[string]agent
}

// agent is where one node's answers come from.
type agent struct {
	namespace, pod string
	port           int32
	// daemonSet is its pod's controller, if that is a DaemonSet and the pod shares the node's processes.
	daemonSet *metav1.OwnerReference
	// down says why its container is not running, or is "".
	down string
}

// Nodes names the nodes that have a running agent.
func (c *Client) Nodes(ctx context.Context) ([]string, error) {
	found, err := c.findAgents(ctx)
	return slices.Sorted(maps.Keys(found)), err
}

// findAgents returns the running agents by node. It lists them again only after one has failed to answer.
func (c *Client) findAgents(ctx context.Context) (map[string]agent, error) {
	if c.found != nil {
		return c.found, nil
	}
	options := metav1.ListOptions{LabelSelector: Label}
	agents := map[string]agent{}
	namespaces := map[string]bool{}
	err := c.EachLivePod(ctx, c.AgentNamespace, options, func(pod *corev1.Pod) {
		if pod.Status.Phase != corev1.PodRunning {
			return
		}
		namespaces[pod.Namespace] = true
		a := agent{pod.Namespace, pod.Name, apiPort(pod), daemonSetOf(pod), whyDown(pod)}
		if other, have := agents[pod.Spec.NodeName]; !have || other.down != "" ||
			pod.DeletionTimestamp == nil && a.down == "" {
			agents[pod.Spec.NodeName] = a
		}
	})
	switch {
	case apierrors.IsForbidden(err) && c.AgentNamespace == "":
		return nil, fmt.Errorf("find the agents: name their namespace with --agent-namespace: %w", err)
	case err != nil:
		return nil, fmt.Errorf("find the agents: %w", err)
	case len(namespaces) > 1:
		// Anyone can put the label on a pod, so do not guess which to believe.
		return nil, fmt.Errorf("pods in several namespaces (%s) have the label %s: choose one with --agent-namespace",
			text.List(slices.Sorted(maps.Keys(namespaces))), Label)
	}
	c.found = agents
	return agents, nil
}

// IsDown begins the reason for an agent whose container keeps ending.
const IsDown = "its container is not running: "

// whyDown looks at the agent's own container, which is the first.
func whyDown(pod *corev1.Pod) string {
	for _, status := range pod.Status.ContainerStatuses {
		switch state := status.State; {
		case status.Name != pod.Spec.Containers[0].Name:
		case state.Waiting != nil:
			return IsDown + state.Waiting.Reason
		case state.Terminated != nil && status.RestartCount > 0:
			return IsDown + "CrashLoopBackOff" // the kubelet shows the exit until it next tries
		case state.Terminated != nil:
			return IsDown + state.Terminated.Reason
		}
	}
	return ""
}

func apiPort(pod *corev1.Pod) int32 {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.Name == apiPortName {
				return port.ContainerPort
			}
		}
	}
	return defaultAPIPort
}

func daemonSetOf(pod *corev1.Pod) *metav1.OwnerReference {
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "DaemonSet" && pod.Spec.HostPID {
		return owner
	}
	return nil
}
