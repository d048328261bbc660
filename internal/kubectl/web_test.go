package kubectl

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/pkg/api"
)

const webPath = "/apis/apps/v1/namespaces/shop/deployments/web"

// addWebPod adds a pod of deployment/web, on a node of its own, and returns its agent's answer about it.
func (c *testCluster) addWebPod(name, revision string, read api.Hop) (*corev1.Pod, *api.Delivery) {
	pod := appPod(name, "node-"+name)
	pod.Labels = map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: revision}
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web-" + revision, Controller: new(true)}}
	deliveries := []api.Delivery{appDelivery(name, hopOK, read)}
	c.addNode(pod.Spec.NodeName, answer{deliveries: deliveries})
	c.pods = append(c.pods, pod)
	return pod, &deliveries[0]
}

func (c *testCluster) addWeb(status appsv1.DeploymentStatus) *appsv1.Deployment {
	web := &appsv1.Deployment{Status: status}
	web.Spec.Template.Spec = appPod("", "").Spec
	c.others[webPath] = web
	return web
}

var (
	rolledOut  = appsv1.DeploymentStatus{Replicas: 1, UpdatedReplicas: 1}
	rollingOut = appsv1.DeploymentStatus{Replicas: 2, UpdatedReplicas: 1}
	hopStale   = api.Hop{State: api.Failed, Reason: "main (pid 7) has not opened the new app.yaml", Stuck: true}
)
