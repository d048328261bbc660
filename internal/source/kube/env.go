package kube

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/environ"
)

// envOf is empty for a container whose variables all come from its own spec.
func envOf(namespace string, container *corev1.Container) (sources []fact.EnvSource) {
	ref := func(kind, name string) fact.Ref { return fact.Ref{Kind: kind, Namespace: namespace, Name: name} }
	for _, from := range container.EnvFrom {
		env := fact.EnvSource{Name: from.Prefix}
		switch {
		case from.ConfigMapRef != nil:
			env.Ref, env.Optional = ref(fact.ConfigMap, from.ConfigMapRef.Name), isTrue(from.ConfigMapRef.Optional)
		case from.SecretRef != nil:
			env.Ref, env.Optional = ref(fact.Secret, from.SecretRef.Name), isTrue(from.SecretRef.Optional)
		default:
			continue
		}
		sources = append(sources, env)
	}
	for _, variable := range container.Env {
		env := fact.EnvSource{Name: variable.Name}
		switch from := variable.ValueFrom; {
		case variable.Value != "" || from == nil:
			env.Uses, env.Cut = environ.References(variable.Value)
			for i, name := range env.Uses {
				env.Uses[i] = strings.Clone(name) // or it would keep the whole value
			}
		case from.ConfigMapKeyRef != nil:
			key := from.ConfigMapKeyRef
			env.Ref, env.Key, env.Optional = ref(fact.ConfigMap, key.Name), key.Key, isTrue(key.Optional)
		case from.SecretKeyRef != nil:
			key := from.SecretKeyRef
			env.Ref, env.Key, env.Optional = ref(fact.Secret, key.Name), key.Key, isTrue(key.Optional)
		case from.FileKeyRef != nil:
			file := from.FileKeyRef
			env.Volume, env.Path, env.Optional = file.VolumeName, path.Clean(file.Path), isTrue(file.Optional)
		}
		sources = append(sources, env)
	}
	if !slices.ContainsFunc(sources, func(s fact.EnvSource) bool { return s.Ref.Name != "" || s.Volume != "" }) {
		return nil
	}
	return sources
}
