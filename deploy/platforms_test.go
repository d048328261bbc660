package deploy_test

import (
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/chart"
)

const appArmorAnnotation = "container.apparmor.security.beta.kubernetes.io/mountsight"

func TestDefaultsSuitSecurityModules(t *testing.T) {
	pod := agentPod(t, render(t, withImage, "--kube-version=v1.30.2-gke.1"))
	expect(t, "SELinux", pod.Spec.SecurityContext.SELinuxOptions.Type, "spc_t")
	expect(t, "AppArmor", pod.Spec.SecurityContext.AppArmorProfile.Type, corev1.AppArmorProfileTypeUnconfined)
	expect(t, "annotations", pod.Annotations, nil)

	pod = agentPod(t, render(t, withImage, "--kube-version=1.29.0"))
	expect(t, "AppArmor before 1.30", pod.Spec.SecurityContext.AppArmorProfile, nil)
	expect(t, "annotations before 1.30", pod.Annotations, map[string]string{appArmorAnnotation: "unconfined"})

	// The API server refuses a field and an annotation that disagree.
	pod = agentPod(t, render(t, withImage, `--set-json=podAnnotations={"`+appArmorAnnotation+`": "localhost/own"}`))
	expect(t, "AppArmor beside the user's annotation", pod.Spec.SecurityContext.AppArmorProfile, nil)
}

func TestRaiseMemlock(t *testing.T) {
	agent := agentPod(t, render(t, withImage, "--set=raiseMemlock=true")).Spec.Containers[0]
	expect(t, "SYS_RESOURCE", slices.Contains(agent.SecurityContext.Capabilities.Add, "SYS_RESOURCE"), true)
}

func TestPriority(t *testing.T) {
	objects := render(t, withImage)
	class := chart.Decode[schedulingv1.PriorityClass](t, objects, "PriorityClass")
	expect(t, "class", agentPod(t, objects).Spec.PriorityClassName, class.Name)
	expect(t, "preemption", *class.PreemptionPolicy, corev1.PreemptNever)

	objects = render(t, withImage, "--set=priorityClassName=system-node-critical")
	expect(t, "the user's class", agentPod(t, objects).Spec.PriorityClassName, "system-node-critical")
	expect(t, "a class beside the user's", objects["PriorityClass"], nil)
}

func TestPlatformsRender(t *testing.T) {
	files, err := filepath.Glob("platforms/*.yaml")
	agenttest.Must(t, err)
	roots := map[string]string{}
	for _, file := range files {
		pod := agentPod(t, render(t, withImage, "--values="+file)).Spec
		agent := pod.Containers[0]
		roots[filepath.Base(file)] = pod.Volumes[0].HostPath.Path
		expect(t, file+" is privileged", *agent.SecurityContext.Privileged, false)
		expect(t, file+" has SYS_ADMIN", slices.Contains(agent.SecurityContext.Capabilities.Add, "SYS_ADMIN"), false)
	}
	const usual = "/var/lib/kubelet"
	expect(t, "kubelet roots", roots, map[string]string{
		"openshift.yaml": usual, "bottlerocket.yaml": usual, "talos.yaml": usual, "k3s.yaml": usual,
		"k0s.yaml": "/var/lib/k0s/kubelet", "microk8s.yaml": "/var/snap/microk8s/common" + usual,
	})
}

func TestTheSCCAdmitsTheAgent(t *testing.T) {
	objects := render(t, withImage, "--values=platforms/openshift.yaml")
	pod := agentPod(t, objects).Spec
	// A pointer marks a field that OpenShift's schema requires even where it is false.
	scc := chart.Decode[struct {
		Users, Volumes, SeccompProfiles                                          []string
		AllowedCapabilities                                                      []corev1.Capability
		AllowHostPID, AllowHostDirVolumePlugin, ReadOnlyRootFilesystem           bool
		AllowPrivilegedContainer, AllowHostIPC, AllowHostNetwork, AllowHostPorts *bool
		RunAsUser, SELinuxContext                                                struct{ Type string }
	}](t, objects, "SecurityContextConstraints")
	expect(t, "users", scc.Users, []string{"system:serviceaccount:mountsight:" + pod.ServiceAccountName})
	expect(t, "capabilities", scc.AllowedCapabilities, pod.Containers[0].SecurityContext.Capabilities.Add)
	expect(t, "granted", []bool{
		scc.AllowHostPID,
		scc.AllowHostDirVolumePlugin,
		scc.ReadOnlyRootFilesystem,
		slices.Contains(scc.Volumes, "hostPath"),
		slices.Contains(scc.Volumes, "projected"),
		slices.Contains(scc.SeccompProfiles, "unconfined"),
	}, slices.Repeat([]bool{true}, 6))
	expect(t, "withheld",
		[]*bool{scc.AllowPrivilegedContainer, scc.AllowHostIPC, scc.AllowHostNetwork, scc.AllowHostPorts},
		slices.Repeat([]*bool{new(false)}, 4))
	expect(t, "user and label", scc.RunAsUser.Type+" "+scc.SELinuxContext.Type, "RunAsAny RunAsAny")
}
