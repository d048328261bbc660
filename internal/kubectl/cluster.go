package kubectl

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

// pageSize is the most objects that one list request returns.
const pageSize = 500

// cluster is a connection to the Kubernetes API.
type cluster struct {
	config    *rest.Config
	core      typedcorev1.CoreV1Interface
	apps      typedappsv1.AppsV1Interface
	namespace string
	// namespaceGiven is set by -n.
	namespaceGiven bool
}

func connectTo(flags *genericclioptions.ConfigFlags) (*cluster, error) {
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
	return &cluster{
		config:         config,
		core:           core,
		apps:           apps,
		namespace:      namespace,
		namespaceGiven: given,
	}, nil
}

// eachLivePod visits the pods that have not finished, a page at a time.
func (c *cluster) eachLivePod(
	ctx context.Context, namespace string, options metav1.ListOptions, visit func(*corev1.Pod),
) error {
	options.Limit = pageSize
	for {
		page, err := c.core.Pods(namespace).List(ctx, options)
		if err != nil {
			return fmt.Errorf("list pods in %s: %w", describeNamespace(namespace), err)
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

func describeNamespace(namespace string) string {
	if namespace == metav1.NamespaceAll {
		return "all namespaces"
	}
	return "namespace " + namespace
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// linuxNodes names the nodes that could run an agent.
func (c *cluster) linuxNodes(ctx context.Context) ([]string, error) {
	var names []string
	options := metav1.ListOptions{LabelSelector: corev1.LabelOSStable + "=linux", Limit: pageSize}
	for {
		page, err := c.core.Nodes().List(ctx, options)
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
