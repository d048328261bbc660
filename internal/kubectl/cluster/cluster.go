// Package cluster names Kubernetes objects, and reads them with the caller's rights.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	typedappsv1 "k8s.io/client-go/kubernetes/typed/apps/v1"
	typedbatchv1 "k8s.io/client-go/kubernetes/typed/batch/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// PageSize is the most objects that one list request returns.
const PageSize = 500

// requestTimeout ends a request to a server that has gone silent, so that it can be made again.
const requestTimeout = 30 * time.Second

// Cluster is a connection to the Kubernetes API.
type Cluster struct {
	Config    *rest.Config
	Core      typedcorev1.CoreV1Interface
	Apps      typedappsv1.AppsV1Interface
	Batch     typedbatchv1.BatchV1Interface
	Namespace string
	// NamespaceGiven is set by -n.
	NamespaceGiven bool

	skew atomic.Int64
}

// Connect takes the server and the namespace as kubectl does. It sends no request.
func Connect(flags *genericclioptions.ConfigFlags) (*Cluster, error) {
	config, err := flags.ToRESTConfig()
	if err != nil {
		return nil, fmt.Errorf("load the kubeconfig: %w", err)
	}
	namespace, given, err := flags.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return nil, fmt.Errorf("load the kubeconfig: %w", err)
	}
	config.QPS, config.Burst = 50, 100
	c := &Cluster{Config: config, Namespace: namespace, NamespaceGiven: given}
	typed := rest.CopyConfig(config)
	typed.Timeout = cmp.Or(typed.Timeout, requestTimeout)
	typed.Wrap(func(next http.RoundTripper) http.RoundTripper { return clockReader{next, c} })
	if c.Core, err = typedcorev1.NewForConfig(typed); err != nil {
		return nil, err
	}
	if c.Apps, err = typedappsv1.NewForConfig(typed); err != nil {
		return nil, err
	}
	if c.Batch, err = typedbatchv1.NewForConfig(typed); err != nil {
		return nil, err
	}
	return c, nil
}

// EachLivePod visits the pods that have not finished, a page at a time.
func (c *Cluster) EachLivePod(
	ctx context.Context, namespace string, options metav1.ListOptions, visit func(*corev1.Pod),
) error {
	return c.EachPod(ctx, namespace, options, func(pod *corev1.Pod) {
		if !Finished(pod) {
			visit(pod)
		}
	})
}

// EachPod also visits those that have.
func (c *Cluster) EachPod(
	ctx context.Context, namespace string, options metav1.ListOptions, visit func(*corev1.Pod),
) error {
	options.Limit = PageSize
	for {
		page, err := c.Core.Pods(namespace).List(ctx, options)
		if err != nil {
			return fmt.Errorf("list pods in %s: %w", DescribeNamespace(namespace), err)
		}
		for _, pod := range page.Items {
			visit(&pod)
		}
		options.Continue = page.Continue
		if options.Continue == "" {
			return nil
		}
	}
}

// DescribeNamespace words a namespace, or "" for all.
func DescribeNamespace(namespace string) string {
	if namespace == metav1.NamespaceAll {
		return "all namespaces"
	}
	return "namespace " + namespace
}

// Finished says whether a pod has ended for good.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// LinuxNodes names the nodes that could run an agent.
func (c *Cluster) LinuxNodes(ctx context.Context) ([]string, error) {
	var names []string
	options := metav1.ListOptions{LabelSelector: corev1.LabelOSStable + "=linux", Limit: PageSize}
	for {
		page, err := c.Core.Nodes().List(ctx, options)
		if err != nil {
			return nil, err
		}
		for _, node := range page.Items {
			names = append(names, node.Name)
		}
		options.Continue = page.Continue
		if options.Continue == "" {
			return names, nil
		}
	}
}
