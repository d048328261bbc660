// Package remedy is the one planner: it decides what would make a workload current, and makes
// every command that mountsight prints. It reads nothing and changes nothing.
package remedy

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/pkg/api"
)

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@%+=:,./-]+$`)

// Quote makes one word of a POSIX shell.
func Quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

func kubectl(words ...string) string {
	command := "kubectl"
	for _, word := range words {
		command += " " + Quote(word)
	}
	return command
}

// DescribePod shows a pod's events.
func DescribePod(namespace, pod string) string {
	return kubectl("-n", namespace, "describe", "pod", pod)
}

// ListPods shows the pods that have a label, with their nodes.
func ListPods(label string) string { return kubectl("get", "pods", "-A", "-o", "wide", "-l", label) }

// Log shows what a container has printed.
func Log(namespace, pod, container string) string {
	return kubectl("-n", namespace, "logs", pod, "-c", container)
}

// LastLog shows why a container ended. container may be "".
func LastLog(namespace, pod, container string) string {
	words := []string{"-n", namespace, "logs", "--previous", pod}
	if container != "" {
		words = append(words, "-c", container)
	}
	return kubectl(words...)
}

// Manner is how a workload's pods can be replaced.
type Manner int

// Manners.
const (
	// ByHand: nothing would make a pod again, or its work would be lost.
	ByHand Manner = iota
	ByRollout
	// ByEviction takes one pod at a time, within its disruption budget.
	ByEviction
)

// Workload is a pod's controller, or the pod itself.
type Workload struct {
	// Name is as in "deployment/web".
	Namespace, Name string
	Manner          Manner
	// Note says why it is not by a rollout.
	Note string
	// Rolling is set while its controller is replacing its pods, and Abandoned once that has given up.
	Rolling, Abandoned bool
}

// StaticPod is the Note of a static pod.
const StaticPod = "deleting a static pod with kubectl restarts nothing, so on one node at a time move its manifest " +
	"out of the kubelet's directory (often /etc/kubernetes/manifests), and back once the pod has stopped"

// Named is what a workload's name alone says of it.
func Named(namespace, name string) Workload {
	w := Workload{Namespace: namespace, Name: name}
	kind, _, _ := strings.Cut(name, "/")
	if strings.HasPrefix(kind, "job.") {
		kind = "job" // another group's runs to an end too
	}
	switch kind {
	case "deployment", "statefulset", "daemonset":
		w.Manner = ByRollout
	case "", "pod", "configmap", "secret", "service", "namespace":
		w.Note = "no controller would make its pod again, so replace that from its manifest"
	case "job", "cronjob":
		w.Note = "a Job's pod would lose its work, and the next run gets the change"
	default:
		w.Manner = ByEviction
	}
	return w
}

// Restart replaces these pods of the workload. It is "" if no command can do so safely.
func (w Workload) Restart(pods ...string) string {
	switch w.Manner {
	case ByRollout:
		return kubectl("-n", w.Namespace, "rollout", "restart", w.Name)
	case ByEviction:
		return fixPods(w.Namespace, pods) // kubectl itself evicts only a whole node's pods
	default:
		return ""
	}
}

func fixPods(namespace string, pods []string) string {
	words := []string{"mountsight", "fix", "-n", namespace, "--yes"}
	for _, pod := range pods {
		words = append(words, "pod/"+pod)
	}
	return kubectl(words...)
}

// FixUsers brings an object to the pods of one namespace that are behind on a key of it.
func FixUsers(namespace, object, key string) string {
	return kubectl("mountsight", "fix", "-n", namespace, object, "--key", key, "--yes")
}

// ForFinding is the first thing to run about a finding that these pods have alike: a restart
// where that brings the change in, and otherwise a closer look. It calls workload only for a restart.
func ForFinding(f api.Finding, node string, pods []string, workload func() Workload) string {
	catalogue := api.Catalogue()
	at := slices.IndexFunc(catalogue, func(d api.Description) bool { return d.Reason == f.Reason })
	remedy := strings.ToLower(f.Remedy)
	switch {
	case f.Reason == api.IgnoreUnknown:
		return ""
	case f.Reason == api.RestartedOnUpdate:
		return LastLog(f.Namespace, f.Pod, f.Container)
	case f.Pod == "" || at < 0 || catalogue[at].Hop == "":
		return kubectl("describe", "node", node)
	case catalogue[at].Hop == api.HopDisk || f.Cause == api.NotRenewed || f.Cause == api.ReadDenied:
		return DescribePod(f.Namespace, f.Pod)
	case !strings.Contains(remedy, "restart") || f.Reason == api.WatchFailed || f.Reason == credentialInvalid:
		return "" // something else must be mended first, or nothing
	}
	w := workload()
	if w.Manner != ByRollout && (f.Reason == api.WatchLost || f.Reason == api.WatchIneffective) {
		return "" // the pod may be current, and fix evicts no such pod
	}
	return w.Restart(pods...)
}
