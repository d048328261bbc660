package kubectl

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/view/workload"
	"github.com/mountsight/mountsight/pkg/api"
)

// object is one version of a ConfigMap or Secret. It keeps only the hashes of the values, and those are never printed.
type object struct {
	ref
	digests api.Digests
}

func (o object) version() api.ObjectVersion { return o.digests.ObjectVersion }

func (o object) has(key string) bool { return o.digests.SHA256[key] != nil }

// sameContent tells a new version from an edit to metadata.
func (o object) sameContent(other object) bool {
	return o.digests.UID == other.digests.UID && maps.EqualFunc(o.digests.SHA256, other.digests.SHA256, bytes.Equal)
}

func (c *cluster) getObject(ctx context.Context, r ref) (object, error) {
	meta, data, err := c.getData(ctx, r)
	if err != nil {
		return object{}, fmt.Errorf("get %s in namespace %s: %w", r.target, r.namespace, err)
	}
	digests := api.Digests{
		Namespace:     r.namespace,
		WrittenAt:     workload.WrittenAt(meta),
		DataWrittenAt: workload.DataWrittenAt(meta),
		SHA256:        map[string][]byte{},
		ObjectVersion: api.ObjectVersion{
			Object:          r.String(),
			UID:             string(meta.UID),
			ResourceVersion: meta.ResourceVersion,
		},
	}
	for key, value := range data {
		hash := sha256.Sum256(value)
		digests.SHA256[key] = hash[:]
	}
	return object{r, digests}, nil
}

func (c *cluster) getData(ctx context.Context, r ref) (metav1.ObjectMeta, map[string][]byte, error) {
	if r.kind == secretKind {
		secret, err := c.core.Secrets(r.namespace).Get(ctx, r.name, metav1.GetOptions{})
		if err != nil {
			return metav1.ObjectMeta{}, nil, err
		}
		return secret.ObjectMeta, secret.Data, nil
	}
	configMap, err := c.core.ConfigMaps(r.namespace).Get(ctx, r.name, metav1.GetOptions{})
	if err != nil {
		return metav1.ObjectMeta{}, nil, err
	}
	data := map[string][]byte{}
	maps.Copy(data, configMap.BinaryData)
	for key, value := range configMap.Data {
		data[key] = []byte(value)
	}
	return configMap.ObjectMeta, data, nil
}
