package fake

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/pkg/api"
)

// WebPath is where the API has deployment/web.
const WebPath = "/apis/apps/v1/namespaces/shop/deployments/web"

// AddWebPod adds a pod of deployment/web, on a node of its own, and returns its agent's answer about it.
func (c *Cluster) AddWebPod(name, revision string, read api.Hop) (*corev1.Pod, *api.Delivery) {
	pod := Pod(name, "node-"+name)
	pod.Labels = map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: revision}
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web-" + revision, Controller: new(true)}}
	deliveries := []api.Delivery{Delivery(name, OK, read)}
	c.AddNode(pod.Spec.NodeName, agents.Answer{Deliveries: deliveries})
	c.Pods = append(c.Pods, pod)
	return pod, &deliveries[0]
}

// AddWeb adds deployment/web, without pods.
func (c *Cluster) AddWeb(status appsv1.DeploymentStatus) *appsv1.Deployment {
	web := &appsv1.Deployment{Status: status}
	web.Spec.Template.Spec = Pod("", "").Spec
	c.Others[WebPath] = web
	return web
}

// States of deployment/web, and a hop that only new pods can mend.
var (
	RolledOut  = appsv1.DeploymentStatus{Replicas: 1, UpdatedReplicas: 1, AvailableReplicas: 1}
	RollingOut = appsv1.DeploymentStatus{Replicas: 2, UpdatedReplicas: 1}
	Stale      = api.Hop{State: api.Failed, Reason: "main (pid 7) has not opened the new app.yaml", Stuck: true}
)
