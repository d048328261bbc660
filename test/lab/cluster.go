package lab

import (
	"path/filepath"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/mountsight/mountsight/test/agenttest"
)

// Kubeconfig is the administrator's file. It works for commands on the node.
func (n *Node) Kubeconfig() string { return filepath.Join(n.dir(), "kubeconfig") }

func (n *Node) connect() error {
	config, err := clientcmd.BuildConfigFromFlags("", n.Kubeconfig())
	if err != nil {
		return err
	}
	// Given files, client-go would go on reloading them after the lab is gone.
	if err := rest.LoadTLSFiles(config); err != nil {
		return err
	}
	config.CAFile, config.CertFile, config.KeyFile = "", "", ""
	config.Dial, config.QPS = n.Dial, -1
	if n.Client, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	n.dynamic, err = dynamic.NewForConfig(config)
	return err
}

// Apply creates or replaces typed objects by server-side apply, and returns
// the metadata that the last one was given.
func (n *Node) Apply(t testing.TB, objects ...runtime.Object) (applied metav1.Object) {
	t.Helper()
	for _, object := range objects {
		kinds, _, err := scheme.Scheme.ObjectKinds(object)
		agenttest.Must(t, err)
		var u unstructured.Unstructured
		u.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		agenttest.Must(t, err)
		u.SetGroupVersionKind(kinds[0])
		resource, _ := meta.UnsafeGuessKindToResource(kinds[0])
		applied, err = n.dynamic.Resource(resource).Namespace(u.GetNamespace()).
			Apply(t.Context(), u.GetName(), &u, metav1.ApplyOptions{FieldManager: "lab", Force: true})
		agenttest.Must(t, err)
	}
	return applied
}

// Grant sets all the cluster-wide permissions of the service account
// kube-system/NAME, creating it if need be.
func (n *Node) Grant(t testing.TB, name string, rules ...rbacv1.PolicyRule) {
	t.Helper()
	n.Apply(t,
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}},
		&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: rules},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name},
			Subjects: []rbacv1.Subject{
				{Kind: rbacv1.ServiceAccountKind, Namespace: metav1.NamespaceSystem, Name: name},
			},
		})
}

// KubeconfigFor writes a kubeconfig for an account made by Grant, good for two
// hours, and returns its path.
func (n *Node) KubeconfigFor(t testing.TB, account string) string {
	t.Helper()
	token, err := n.Client.CoreV1().ServiceAccounts(metav1.NamespaceSystem).CreateToken(t.Context(), account,
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(7200))}},
		metav1.CreateOptions{})
	agenttest.Must(t, err)
	config, err := clientcmd.LoadFromFile(n.Kubeconfig())
	agenttest.Must(t, err)
	agenttest.Must(t, clientcmd.ResolveLocalPaths(config))
	config.AuthInfos["admin"] = &clientcmdapi.AuthInfo{Token: token.Status.Token}
	path := filepath.Join(n.dir(), account+".kubeconfig")
	agenttest.Must(t, clientcmd.WriteToFile(*config, path))
	return path
}
