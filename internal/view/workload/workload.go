// Package workload reads from Kubernetes metadata what the agent and the plugin must agree on.
package workload

import (
	"bytes"
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/pkg/api"
)

// The labels by which Deployments, other controllers and Argo Rollouts tell a pod's revision.
// Taking them from k8s.io/api/apps would link all of that into the agent.
const (
	templateHash = "pod-template-hash"
	revisionHash = "controller-revision-hash"
	argoHash     = "rollouts-pod-template-hash"
)

var builtIn = map[string]string{
	"deployment": "apps", "statefulset": "apps", "daemonset": "apps", "job": "batch", "cronjob": "batch",
}

// Of names a pod's workload, as in "deployment/web". A bare or static pod is "pod/NAME".
func Of(pod *corev1.Pod) string {
	owner := metav1.GetControllerOf(pod)
	if owner == nil || owner.Kind == "Node" {
		return "pod/" + pod.Name
	}
	// These name each ReplicaSet after themselves and the hash of the template.
	for kind, label := range map[string]string{"deployment": templateHash, "rollout": argoHash} {
		if name, hashed := strings.CutSuffix(owner.Name, "-"+pod.Labels[label]); hashed && owner.Kind == "ReplicaSet" {
			return kind + "/" + name
		}
	}
	kind := strings.ToLower(owner.Kind)
	// A kind that only shares its name with a built-in one is spelt as kubectl needs it.
	if group, _, grouped := strings.Cut(owner.APIVersion, "/"); grouped && cmp.Or(builtIn[kind], group) != group {
		kind += "." + group
	}
	return kind + "/" + owner.Name
}

// Revision tells the versions of a workload's template apart.
func Revision(pod *corev1.Pod) string {
	labels := pod.Labels
	return labels[templateHash] + labels[revisionHash] + labels[argoHash]
}

// WrittenAt is the last write to an object that its metadata records, or zero if it records none.
func WrittenAt(meta metav1.ObjectMeta) (at time.Time) {
	for _, manager := range meta.ManagedFields {
		if manager.Time != nil && manager.Time.After(at) {
			at = manager.Time.Time
		}
	}
	if !at.IsZero() && at.Before(meta.CreationTimestamp.Time) {
		return meta.CreationTimestamp.Time // a restore from a backup keeps the old entries
	}
	return at
}

// DataWrite is the last write by a manager of the object's data, or zero if there is none on record.
// An edit that only removes keys may leave no record of its own.
func DataWrite(object string, meta metav1.ObjectMeta) (write api.Write) {
	for _, entry := range meta.ManagedFields {
		if entry.Time == nil || entry.FieldsV1 == nil || entry.Time.Time.Before(write.At) {
			continue
		}
		// A Secret that is applied with stringData is recorded under that field.
		for _, field := range []string{`"f:data"`, `"f:binaryData"`, `"f:stringData"`} {
			if bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(field)) {
				write = api.Write{Object: object, Manager: entry.Manager, At: entry.Time.UTC()}
			}
		}
	}
	return write
}

// DataWrittenAt is the time of DataWrite, or of the object's creation if a restore has kept older entries.
func DataWrittenAt(meta metav1.ObjectMeta) time.Time {
	at := DataWrite("", meta).At
	if !at.IsZero() && at.Before(meta.CreationTimestamp.Time) {
		return meta.CreationTimestamp.Time
	}
	return at
}
