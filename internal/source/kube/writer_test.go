package kube

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/view/workload"
)

func TestAnEditIsCreditedOnlyToItsWriter(t *testing.T) {
	entry := func(manager string, second int64, fields string) metav1.ManagedFieldsEntry {
		at := metav1.NewTime(time.Unix(second, 0))
		return metav1.ManagedFieldsEntry{Manager: manager, Time: &at, FieldsV1: &metav1.FieldsV1{Raw: []byte(fields)}}
	}
	helm, edit := entry("helm", 1, `{"f:data":{"f:a":{}}}`), entry("kubectl-edit", 2, `{"f:data":{"f:b":{}}}`)
	label := entry("kubectl-label", 3, `{"f:metadata":{}}`)
	var writer lastWriter
	for _, step := range []struct {
		what, keys, want string
		entries          []metav1.ManagedFieldsEntry
	}{
		{"created", "a", "helm", []metav1.ManagedFieldsEntry{helm}},
		{"a key is added", "ab", "kubectl-edit", []metav1.ManagedFieldsEntry{edit, helm}},
		{"a label is added", "ab", "kubectl-edit", []metav1.ManagedFieldsEntry{helm, edit, label}},
		{"someone removes the key", "a", "", []metav1.ManagedFieldsEntry{helm, label}},
	} {
		version := &fact.Object{Keys: map[string]digest.Sum{}}
		for _, key := range step.keys {
			version.Keys[string(key)] = digest.Key("test").Of([]byte("value"))
		}
		version.Write = workload.DataWrite("configmap/app", metav1.ObjectMeta{ManagedFields: step.entries})
		if got := writer.of(version).Manager; got != step.want {
			t.Errorf("%s: credited to %q, want %q", step.what, got, step.want)
		}
	}
}
