//go:build linux

package main

import (
	"net/http"
	"net/http/httputil"
	"net/url"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/portforward"
	"github.com/mountsight/mountsight/test/sim"
)

const (
	nodeName   = "demo"
	namespace  = "shop"
	volumeName = "config"
	key        = "app.conf"
	// inEnvironment is the mode of a container that takes the key as a variable, and mounts nothing.
	inEnvironment = "env"
	variable      = "CONFIG"
)

// workload is a Deployment with one pod, which uses the ConfigMap or Secret of the same name.
type workload struct {
	name string
	// mode is how the test application follows its file, or inEnvironment.
	mode  string
	kind  sim.VolumeType
	files sim.Files

	pod       *sim.Pod
	podInAPI  *corev1.Pod
	volume    *sim.Volume
	container *sim.Container
}

func meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name), CreationTimestamp: metav1.Now()}
}

// announceAgent lets the plugin find the agent as it does in a cluster: by its pod, through a port-forward.
func (d *demo) announceAgent() {
	d.api.record(watch.Added, nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName}})
	pod := &corev1.Pod{ObjectMeta: meta("agent")}
	pod.Namespace, pod.Labels = "mountsight", map[string]string{"app.kubernetes.io/name": "mountsight"}
	pod.Spec.NodeName, pod.Status.Phase = nodeName, corev1.PodRunning
	d.api.record(watch.Added, pods, pod)

	agent := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: d.agent.APIAddress})
	d.api.HandleFunc("POST /api/v1/namespaces/mountsight/pods/agent/portforward",
		func(w http.ResponseWriter, r *http.Request) {
			portforward.Serve(w, r, func(_ string, w http.ResponseWriter, r *http.Request) error {
				agent.ServeHTTP(w, r)
				return nil
			})
		})
}

func (d *demo) deploy(name, mode string, kind sim.VolumeType) *workload {
	w := &workload{name: name, mode: mode, kind: kind}
	d.store(w, before)
	d.startPod(w)
	deployment := &appsv1.Deployment{ObjectMeta: meta(name)}
	deployment.Spec.Template.Spec = w.podInAPI.Spec
	deployment.Status = appsv1.DeploymentStatus{Replicas: 1, UpdatedReplicas: 1, AvailableReplicas: 1}
	d.api.record(watch.Added, deployments, deployment)
	// The only patch that the demo meets is a rollout restart.
	d.api.HandleFunc("PATCH /apis/apps/v1/namespaces/"+namespace+"/deployments/"+name,
		func(response http.ResponseWriter, _ *http.Request) {
			d.do(func() { d.replacePod(w) })
			reply(response, deployment)
		})
	return w
}

// store changes the object in the API. The agent may not read Secrets, so those are left out.
func (d *demo) store(w *workload, files sim.Files) {
	if w.files = files; w.kind == sim.ConfigMap {
		d.api.record(watch.Modified, configMaps, &corev1.ConfigMap{ObjectMeta: meta(w.name), Data: files})
	}
}

func (d *demo) replacePod(w *workload) {
	old := *w
	d.startPod(w)
	d.api.record(watch.Deleted, pods, old.podInAPI)
	old.pod.Delete(d)
}

// startPod returns once the agent knows of any volume in the pod's container.
func (d *demo) startPod(w *workload) {
	revision := rand.String(8)
	name := w.name + "-" + revision + "-" + rand.String(5)
	w.pod = d.node.AddPodWith(d, sim.PodSpec{Namespace: namespace, Name: name})
	if w.mode == inEnvironment {
		w.container = w.pod.Start(d, sim.ContainerSpec{
			Command: append(
				[]string{"env", variable + "=" + w.files[key]},
				sim.Shell("echo ready; exec sleep 3600")...),
		})
		w.container.WaitLine(d, "ready")
	} else {
		w.volume = w.pod.AddVolume(d, w.kind, volumeName, w.files)
		w.container = w.pod.Start(d,
			sim.ContainerSpec{Command: sim.App(w.mode, "/config/"+key), Mounts: []sim.Mount{w.volume.At("/config")}})
		d.agent.WaitHop(d, w.pod.Name, volumeName, api.HopContainer, api.OK)
	}
	w.podInAPI = w.describePod(revision)
	d.api.record(watch.Added, pods, w.podInAPI)
}

// change edits a ConfigMap, and has the kubelet write it.
func (d *demo) change(w *workload, files sim.Files) {
	d.store(w, files)
	if w.volume != nil {
		w.volume.Update(d, files)
		d.agent.WaitGeneration(d, w.pod.Name, volumeName, w.volume.Generation(d))
	}
}

func (w *workload) spec() corev1.PodSpec {
	spec := corev1.PodSpec{NodeName: nodeName, Containers: []corev1.Container{{Name: w.container.Name}}}
	app, ref := &spec.Containers[0], corev1.LocalObjectReference{Name: w.name}
	if w.mode == inEnvironment {
		from := &corev1.ConfigMapKeySelector{LocalObjectReference: ref, Key: key}
		app.Env = []corev1.EnvVar{{Name: variable, ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: from}}}
		return spec
	}
	source := corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: w.name}}
	if w.kind == sim.ConfigMap {
		source = corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: ref}}
	}
	spec.Volumes = []corev1.Volume{{Name: volumeName, VolumeSource: source}}
	app.VolumeMounts = []corev1.VolumeMount{{Name: volumeName, MountPath: "/config"}}
	return spec
}

func (w *workload) describePod(revision string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: meta(w.pod.Name),
		Spec:       w.spec(),
		Status: corev1.PodStatus{
			Phase:      corev1.PodRunning,
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			ContainerStatuses: []corev1.ContainerStatus{{
				Name: w.container.Name, ContainerID: "containerd://" + w.container.ID, Ready: true,
				State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}},
			}},
		},
	}
	pod.UID, pod.Labels = types.UID(w.pod.UID), map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: revision}
	pod.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: w.name + "-" + revision, Controller: new(true)},
	}
	return pod
}
