package cluster

import (
	"fmt"
	"slices"
	"strings"
)

// Kind is a kind of object, in lower case.
type Kind string

// The kinds that a command can name.
const (
	ConfigMap   Kind = "configmap"
	Secret      Kind = "secret"
	Pod         Kind = "pod"
	Deployment  Kind = "deployment"
	StatefulSet Kind = "statefulset"
	DaemonSet   Kind = "daemonset"
	Job         Kind = "job"
	CronJob     Kind = "cronjob"
)

// KindSpellings has kubectl's names for each kind.
var KindSpellings = map[string]Kind{
	"configmap": ConfigMap, "configmaps": ConfigMap, "cm": ConfigMap,
	"secret": Secret, "secrets": Secret,
	"pod": Pod, "pods": Pod, "po": Pod,
	"deployment": Deployment, "deployments": Deployment, "deploy": Deployment,
	"statefulset": StatefulSet, "statefulsets": StatefulSet, "sts": StatefulSet,
	"daemonset": DaemonSet, "daemonsets": DaemonSet, "ds": DaemonSet,
	"job": Job, "jobs": Job,
	"cronjob": CronJob, "cronjobs": CronJob, "cj": CronJob,
}

// IsWorkload says whether the kind has a pod template and rollouts.
func (k Kind) IsWorkload() bool {
	return k == Deployment || k == StatefulSet || k == DaemonSet
}

// IsBatch says whether the kind's pods run to an end.
func (k Kind) IsBatch() bool { return k == Job || k == CronJob }

// HasTemplate says whether the kind makes pods.
func (k Kind) HasTemplate() bool { return k.IsWorkload() || k.IsBatch() }

// Target is the object that a command asks about.
type Target struct {
	Kind Kind
	Name string
}

// String spells the target as the agents do.
func (t Target) String() string { return string(t.Kind) + "/" + t.Name }

// Ref is a target in a namespace.
type Ref struct {
	Namespace string
	Target
}

// TargetOf is the inverse of Target.String.
func TargetOf(name string) Target {
	k, name, _ := strings.Cut(name, "/")
	return Target{Kind(k), name}
}

// ParseTargets accepts "KIND/NAME..." and "KIND NAME...", as kubectl does.
func ParseTargets(args []string, allowed ...Kind) (targets []Target, err error) {
	if len(args) > 1 && !strings.Contains(args[0], "/") {
		spelling, names := args[0], args[1:]
		args = nil
		for _, name := range names {
			args = append(args, spelling+"/"+name)
		}
	}
	for _, arg := range args {
		spelling, name, _ := strings.Cut(arg, "/")
		// "kubectl apply -o name" prints deployment.apps/NAME.
		k := KindSpellings[strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(spelling), ".apps"), ".batch")]
		if !slices.Contains(allowed, k) || name == "" || strings.Contains(name, "/") {
			return nil, fmt.Errorf("want %s, got %q", Forms(allowed), arg)
		}
		targets = append(targets, Target{k, name})
	}
	return targets, nil
}

// Forms lists how targets of two or more kinds are written, for an error message.
func Forms(kinds []Kind) string {
	names := make([]string, len(kinds))
	for i, k := range kinds {
		names[i] = Target{k, "NAME"}.String()
	}
	return strings.Join(names[:len(names)-1], ", ") + " or " + names[len(names)-1]
}

// RefOf is TargetOf in a namespace.
func RefOf(namespace, name string) Ref { return Ref{namespace, TargetOf(name)} }
