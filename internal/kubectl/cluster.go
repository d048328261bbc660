package kubectl

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/mountsight/mountsight/pkg/api"
)

// pageSize is the most objects that one list request returns.
const pageSize = 500

// cluster is a connection to the Kubernetes API.
type cluster struct {
	config         *rest.Config
	core           typedcorev1.CoreV1Interface
	namespace      string
	agentNamespace string
}

func (f *globalFlags) connect() (*cluster, error) {
	config, err := f.kube.ToRESTConfig()
	if err != nil {
		return nil, fmt.Errorf("load the kubeconfig: %w", err)
	}
	namespace, _, err := f.kube.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return nil, fmt.Errorf("load the kubeconfig: %w", err)
	}
	config.QPS, config.Burst = 50, 100
	core, err := typedcorev1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &cluster{config: config, core: core, namespace: namespace, agentNamespace: f.agentNamespace}, nil
}

// object is one version of a ConfigMap or Secret.
type object struct {
	target
	version api.ObjectVersion
	// data tells a new version from an edit to metadata. It is never printed.
	data map[string]string
}

func (o object) sameContent(other object) bool {
	return o.version.UID == other.version.UID && maps.Equal(o.data, other.data)
}

func (c *cluster) getObject(ctx context.Context, t target) (object, error) {
	var meta metav1.ObjectMeta
	var binary map[string][]byte
	data := map[string]string{}
	if t.kind == secretKind {
		secret, err := c.core.Secrets(c.namespace).Get(ctx, t.name, metav1.GetOptions{})
		if err != nil {
			return object{}, fmt.Errorf("namespace %s: %w", c.namespace, err)
		}
		meta, binary = secret.ObjectMeta, secret.Data
	} else {
		configMap, err := c.core.ConfigMaps(c.namespace).Get(ctx, t.name, metav1.GetOptions{})
		if err != nil {
			return object{}, fmt.Errorf("namespace %s: %w", c.namespace, err)
		}
		meta, binary = configMap.ObjectMeta, configMap.BinaryData
		maps.Copy(data, configMap.Data)
	}
	for key, value := range binary {
		data[key] = string(value)
	}
	version := api.ObjectVersion{Object: t.String(), UID: string(meta.UID), ResourceVersion: meta.ResourceVersion}
	return object{t, version, data}, nil
}

// eachLivePod visits the pods that have not finished, a page at a time.
func (c *cluster) eachLivePod(
	ctx context.Context, namespace string, options metav1.ListOptions, visit func(*corev1.Pod),
) error {
	options.Limit = pageSize
	for {
		page, err := c.core.Pods(namespace).List(ctx, options)
		if err != nil {
			return err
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
