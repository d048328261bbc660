package cluster

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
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

// Content is a ConfigMap or Secret with its values.
type Content struct {
	Ref
	Values map[string][]byte
	meta   metav1.ObjectMeta
	// binary names the keys of a ConfigMap's binaryData.
	binary []string
}

func ofSecret(s *corev1.Secret) Content {
	return Content{Ref{s.Namespace, Target{Secret, s.Name}}, s.Data, s.ObjectMeta, nil}
}

func ofConfigMap(m *corev1.ConfigMap) Content {
	values := map[string][]byte{}
	maps.Copy(values, m.BinaryData)
	for key, value := range m.Data {
		values[key] = []byte(value)
	}
	binary := slices.Sorted(maps.Keys(m.BinaryData))
	return Content{Ref{m.Namespace, Target{ConfigMap, m.Name}}, values, m.ObjectMeta, binary}
}

// Object leaves the values behind.
func (c Content) Object() Object {
	digests := api.Digests{
		Namespace:     c.Namespace,
		WrittenAt:     workload.WrittenAt(c.meta),
		DataWrittenAt: workload.DataWrittenAt(c.meta),
		Binary:        c.binary,
		SHA256:        map[string][]byte{},
		ObjectVersion: api.ObjectVersion{
			Object:          c.String(),
			UID:             string(c.meta.UID),
			ResourceVersion: c.meta.ResourceVersion,
		},
	}
	for key, value := range c.Values {
		hash := sha256.Sum256(value)
		digests.SHA256[key] = hash[:]
	}
	return Object{c.Ref, digests}
}

// GetObject reads a ConfigMap or Secret.
func (c *Cluster) GetObject(ctx context.Context, r Ref) (Object, error) {
	content, err := c.GetContent(ctx, r)
	if err != nil {
		return Object{}, err
	}
	return content.Object(), nil
}

// GetContent is GetObject with the values themselves.
func (c *Cluster) GetContent(ctx context.Context, r Ref) (content Content, err error) {
	if r.Kind == Secret {
		var secret *corev1.Secret
		if secret, err = c.Core.Secrets(r.Namespace).Get(ctx, r.Name, metav1.GetOptions{}); err == nil {
			content = ofSecret(secret)
		}
	} else {
		var configMap *corev1.ConfigMap
		if configMap, err = c.Core.ConfigMaps(r.Namespace).Get(ctx, r.Name, metav1.GetOptions{}); err == nil {
			content = ofConfigMap(configMap)
		}
	}
	if err != nil {
		return Content{}, fmt.Errorf("get %s in namespace %s: %w", r.Target, r.Namespace, err)
	}
	content.Ref = r
	return content, nil
}

// EachContent visits the Secrets or the ConfigMaps of a namespace, which is "" for all.
func (c *Cluster) EachContent(
	ctx context.Context, k Kind, namespace string, options metav1.ListOptions, visit func(Content),
) error {
	if k == Secret {
		return Each(ctx, c.Core.RESTClient(), namespace, "secrets", options,
			func(s *corev1.Secret) { visit(ofSecret(s)) })
	}
	return Each(ctx, c.Core.RESTClient(), namespace, "configmaps", options,
		func(m *corev1.ConfigMap) { visit(ofConfigMap(m)) })
}

// GetData has just the metadata and the values.
func (c *Cluster) GetData(ctx context.Context, r Ref) (metav1.ObjectMeta, map[string][]byte, error) {
	content, err := c.GetContent(ctx, r)
	return content.meta, content.Values, err
}
