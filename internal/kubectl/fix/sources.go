package fix

import (
	"context"
	"crypto/tls"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/release"
)

// unsafeSource says why a new pod could not start on its objects as they are now, or is "".
func unsafeSource(ctx context.Context, c *cluster.Cluster, namespace string, spec *corev1.PodSpec) string {
	checked := map[release.Source]bool{}
	for _, source := range release.SourcesOf(spec) {
		if checked[source] {
			continue
		}
		checked[source] = true
		o, err := c.GetObject(ctx, cluster.Ref{Namespace: namespace, Target: source.Target})
		switch {
		case apierrors.IsNotFound(err) && source.Optional:
			continue
		case apierrors.IsNotFound(err):
			return source.String() + " does not exist"
		case err != nil:
			return fmt.Sprintf("%s could not be checked: %v", source.Target, err)
		}
		if key := release.MissingKey(spec, o); key != "" {
			return fmt.Sprintf("%s lacks the key %s", source.Target, key)
		}
		if o.Has(corev1.TLSCertKey) && o.Has(corev1.TLSPrivateKeyKey) {
			if why := unusablePair(ctx, c, o.Ref); why != "" {
				return fmt.Sprintf("the certificate of %s %s", source.Target, why)
			}
		}
	}
	return ""
}

// unusablePair never passes the parser's words on, since those can quote the value.
func unusablePair(ctx context.Context, c *cluster.Cluster, r cluster.Ref) string {
	_, data, err := c.GetData(ctx, r)
	if err != nil {
		return "could not be checked: " + err.Error()
	}
	pair, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	switch {
	case err != nil:
		return "is empty, unreadable or not its key's"
	case pair.Leaf != nil && time.Now().After(pair.Leaf.NotAfter):
		return "has expired"
	default:
		return ""
	}
}
