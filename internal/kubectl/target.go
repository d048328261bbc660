package kubectl

import (
	"fmt"
	"slices"
	"strings"
)

type kind string

const (
	configMapKind   kind = "configmap"
	secretKind      kind = "secret"
	podKind         kind = "pod"
	deploymentKind  kind = "deployment"
	statefulSetKind kind = "statefulset"
	daemonSetKind   kind = "daemonset"
)

var kindSpellings = map[string]kind{
	"configmap": configMapKind, "configmaps": configMapKind, "cm": configMapKind,
	"secret": secretKind, "secrets": secretKind,
	"pod": podKind, "pods": podKind, "po": podKind,
	"deployment": deploymentKind, "deployments": deploymentKind, "deploy": deploymentKind,
	"statefulset": statefulSetKind, "statefulsets": statefulSetKind, "sts": statefulSetKind,
	"daemonset": daemonSetKind, "daemonsets": daemonSetKind, "ds": daemonSetKind,
}

func (k kind) isWorkload() bool {
	return k == deploymentKind || k == statefulSetKind || k == daemonSetKind
}

// target is the object that a command asks about.
type target struct {
	kind kind
	name string
}

// String spells the target as the agents do.
func (t target) String() string { return string(t.kind) + "/" + t.name }

// ref is a target in a namespace.
type ref struct {
	namespace string
	target
}

func targetOf(name string) target {
	k, name, _ := strings.Cut(name, "/")
	return target{kind(k), name}
}

// parseTargets accepts "KIND/NAME..." and "KIND NAME...", as kubectl does.
func parseTargets(args []string, allowed ...kind) (targets []target, err error) {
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
		k := kindSpellings[strings.TrimSuffix(strings.ToLower(spelling), ".apps")]
		if !slices.Contains(allowed, k) || name == "" || strings.Contains(name, "/") {
			return nil, fmt.Errorf("want %s, got %q", forms(allowed), arg)
		}
		targets = append(targets, target{k, name})
	}
	return targets, nil
}

func forms(kinds []kind) string {
	names := make([]string, len(kinds))
	for i, k := range kinds {
		names[i] = target{k, "NAME"}.String()
	}
	return strings.Join(names[:len(names)-1], ", ") + " or " + names[len(names)-1]
}
