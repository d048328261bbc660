package cluster

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/view/workload"
	"github.com/mountsight/mountsight/pkg/api"
)

// Object is one version of a ConfigMap or Secret. It keeps only the hashes of the values, and those are never printed.
type Object struct {
	Ref
	Digests api.Digests
}

// Version names the object as the agents do.
func (o Object) Version() api.ObjectVersion { return o.Digests.ObjectVersion }

// Has says whether the object has a key.
func (o Object) Has(key string) bool { return o.Digests.SHA256[key] != nil }

// SameContent tells a new version from an edit to metadata.
func (o Object) SameContent(other Object) bool {
	return o.Digests.UID == other.Digests.UID && maps.EqualFunc(o.Digests.SHA256, other.Digests.SHA256, bytes.Equal)
}

// GetObject reads a ConfigMap or Secret.
func (c *Cluster) GetObject(ctx context.Context, r Ref) (Object, error) {
	meta, data, binary, err := c.getData(ctx, r)
	if err != nil {
		return Object{}, fmt.Errorf("get %s in namespace %s: %w", r.Target, r.Namespace, err)
	}
	digests := api.Digests{
		Namespace:     r.Namespace,
		WrittenAt:     workload.WrittenAt(meta),
		DataWrittenAt: workload.DataWrittenAt(meta),
		Binary:        binary,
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
	return Object{r, digests}, nil
}

// GetData is GetObject with the values themselves.
func (c *Cluster) GetData(ctx context.Context, r Ref) (metav1.ObjectMeta, map[string][]byte, error) {
	meta, data, _, err := c.getData(ctx, r)
	return meta, data, err
}

// getData also names the keys of a ConfigMap's binaryData.
func (c *Cluster) getData(ctx context.Context, r Ref) (metav1.ObjectMeta, map[string][]byte, []string, error) {
	if r.Kind == Secret {
		secret, err := c.Core.Secrets(r.Namespace).Get(ctx, r.Name, metav1.GetOptions{})
		if err != nil {
			return metav1.ObjectMeta{}, nil, nil, err
		}
		return secret.ObjectMeta, secret.Data, nil, nil
	}
	configMap, err := c.Core.ConfigMaps(r.Namespace).Get(ctx, r.Name, metav1.GetOptions{})
	if err != nil {
		return metav1.ObjectMeta{}, nil, nil, err
	}
	data := map[string][]byte{}
	maps.Copy(data, configMap.BinaryData)
	for key, value := range configMap.Data {
		data[key] = []byte(value)
	}
	return configMap.ObjectMeta, data, slices.Sorted(maps.Keys(configMap.BinaryData)), nil
}
