package lab

import (
	"context"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/mountsight/mountsight/test/agenttest"
)

// Namespace is one test's part of the cluster. Its methods end that test when
// they fail.
type Namespace struct {
	Name string
	Node *Node
	t    testing.TB
}

// Namespace makes a namespace whose pods are deleted, and gone from the node,
// when the test ends.
func (n *Node) Namespace(t testing.TB) *Namespace {
	t.Helper()
	created, err := n.Client.CoreV1().Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	agenttest.Must(t, err)
	ns := &Namespace{Name: created.Name, Node: n, t: t}
	agenttest.Within(t, Patience, func() error {
		_, err := n.Client.CoreV1().ServiceAccounts(ns.Name).Get(t.Context(), "default", metav1.GetOptions{})
		if err == nil {
			_, err = n.Client.CoreV1().ConfigMaps(ns.Name).Get(t.Context(), "kube-root-ca.crt", metav1.GetOptions{})
		}
		return err
	})
	t.Cleanup(ns.DeletePods)
	return ns
}

// For returns the namespace for use in a subtest.
func (ns *Namespace) For(t testing.TB) *Namespace {
	other := *ns
	other.t = t
	return &other
}

// Apply is Node.Apply in this namespace.
func (ns *Namespace) Apply(objects ...runtime.Object) metav1.Object {
	ns.t.Helper()
	for _, object := range objects {
		object.(metav1.Object).SetNamespace(ns.Name)
	}
	return ns.Node.Apply(ns.t, objects...)
}

// Start creates pods and waits until they are Ready. It updates each argument
// to what the API server then holds.
func (ns *Namespace) Start(pods ...*corev1.Pod) {
	ns.t.Helper()
	client := ns.Node.Client.CoreV1().Pods(ns.Name)
	for _, pod := range pods {
		_, err := client.Create(ns.t.Context(), pod, metav1.CreateOptions{})
		agenttest.Must(ns.t, err)
	}
	for _, pod := range pods {
		ns.AwaitPod(pod, "become Ready", func() bool {
			return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
			})
		})
	}
}

// AwaitPod refreshes *pod from the API server until holds returns true.
func (ns *Namespace) AwaitPod(pod *corev1.Pod, what string, holds func() bool) {
	ns.t.Helper()
	agenttest.Within(ns.t, Patience, func() error {
		current, err := ns.Node.Client.CoreV1().Pods(ns.Name).Get(ns.t.Context(), pod.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if *pod = *current; !holds() {
			return fmt.Errorf("pod %s does not %s: %s", pod.Name, what, &pod.Status)
		}
		return nil
	})
}

// DeletePods deletes every pod and waits until the kubelet has let them go.
func (ns *Namespace) DeletePods() {
	ns.t.Helper()
	ctx := context.WithoutCancel(ns.t.Context()) // a test's context ends before its clean-up
	client := ns.Node.Client.CoreV1().Pods(ns.Name)
	agenttest.Must(ns.t, client.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	agenttest.Within(ns.t, Patience, func() error {
		left, err := client.List(ctx, metav1.ListOptions{})
		if err == nil && len(left.Items) > 0 {
			err = fmt.Errorf("%d pods remain, among them %s", len(left.Items), left.Items[0].Name)
		}
		return err
	})
}

// Logs returns what a container has printed.
func (ns *Namespace) Logs(pod, container string) string {
	ns.t.Helper()
	out, err := ns.Node.Client.CoreV1().Pods(ns.Name).
		GetLogs(pod, &corev1.PodLogOptions{Container: container}).DoRaw(ns.t.Context())
	agenttest.Must(ns.t, err)
	return string(out)
}

// Exec runs a shell command in a pod's first container by kubectl exec.
func (ns *Namespace) Exec(pod, command string) string {
	ns.t.Helper()
	return ns.Node.Run(ns.t, "kubectl", "-n", ns.Name, "exec", pod, "--", "sh", "-c", command)
}
