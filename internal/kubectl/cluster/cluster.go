// Package cluster names Kubernetes objects, and reads them with the caller's rights.
package cluster

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	typedappsv1 "k8s.io/client-go/kubernetes/typed/apps/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// PageSize is the most objects that one list request returns.
const PageSize = 500

// Cluster is a connection to the Kubernetes API.
type Cluster struct {
	Config    *rest.Config
	Core      typedcorev1.CoreV1Interface
	Apps      typedappsv1.AppsV1Interface
	Namespace string
	// NamespaceGiven is set by -n.
	NamespaceGiven bool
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
	core, err := typedcorev1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	apps, err := typedappsv1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Cluster{
		Config:         config,
		Core:           core,
		Apps:           apps,
		Namespace:      namespace,
		NamespaceGiven: given,
	}, nil
}

// EachLivePod visits the pods that have not finished, a page at a time.
func (c *Cluster) EachLivePod(
	ctx context.Context, namespace string, options metav1.ListOptions, visit func(*corev1.Pod),
) error {
	options.Limit = PageSize
	for {
		page, err := c.Core.Pods(namespace).List(ctx, options)
		if err != nil {
			return fmt.Errorf("list pods in %s: %w", DescribeNamespace(namespace), err)
		}
		for _, pod := range page.Items {
			if !finished(&pod) {
				visit(&pod)
			}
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

func finished(pod *corev1.Pod) bool {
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
