package rules

import (
	"fmt"
	"time"

	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

const (
	// loopingEnds is when the kubelet's back-off has begun to keep a container down.
	loopingEnds = 3
	// together is how close two replicas' ends must be to leave neither serving.
	together = 2 * time.Minute
)

// restartedOnUpdate looks at all pods at once, since replicas bear on each other.
func restartedOnUpdate(n *model.Node) (findings []finding.Finding) {
	for _, pod := range n.Pods {
		for name, end := range pod.Ends {
			if end.Update != nil && !pod.Ending() && !isDone(pod, name, end) {
				findings = append(findings, *restarted(n, pod, name, end))
			}
		}
	}
	return findings
}

// isDone says whether the container was meant to end. Without the API, an init container shows by what starts after it.
func isDone(pod *model.Pod, container string, end *model.End) (done bool) {
	if spec := pod.SpecOf(container); spec != nil {
		return spec.Done
	}
	for _, c := range pod.Containers {
		if c.Name == container {
			return false
		}
		done = done || c.StartedAt.After(end.Update.At)
	}
	return done
}

func restarted(n *model.Node, pod *model.Pod, container string, end *model.End) *finding.Finding {
	update := end.Update
	f := finding.OnPod(api.RestartedOnUpdate, api.Exited, pod)
	f.Container, f.Subject, f.Volume, f.Key = container, container, update.Volume, update.Key
	f.Object = pod.Volumes[update.Volume].ObjectOf(update.Key)
	f.Message = fmt.Sprintf("The container ended just after volume %s was updated, %s ago", update.Volume,
		text.Duration(n.Now.Sub(update.At)))
	f.Remedy = "None is needed if it exits on purpose, to take up the change. Otherwise read its last log " +
		"(kubectl logs --previous): its watcher may take the removal of the old files for an error."
	if end.Count >= loopingEnds {
		f.Cause = api.Looping
		f.Message += fmt.Sprintf(", and has ended %d times in a row, so the kubelet waits ever longer to start it",
			end.Count)
		f.Remedy = "Read its last log (kubectl logs --previous). If it rejects the new content, undo the edit; " +
			"if it exits at each update, make it reload in place."
	} else if replicas := endedTogether(n, pod, container, update); replicas > 1 {
		f.Cause = api.AllReplicas
		f.Message += fmt.Sprintf(", as it did in all %d replicas on this node", replicas)
		f.Remedy = "Make it reload in place, or give each version of the object a new name, so that a rollout " +
			"replaces the pods one at a time."
	}
	f.Message += "."
	return f
}

// endedTogether counts the workload's pods on the node if the same update ended the container in all, and is 0 otherwise.
func endedTogether(n *model.Node, pod *model.Pod, container string, update *model.Update) (replicas int) {
	for _, other := range n.Pods {
		if pod.Workload() == "" || other.Workload() != pod.Workload() || other.Namespace != pod.Namespace ||
			other.Ending() {
			continue
		}
		end := other.Ends[container]
		if end == nil || end.Update == nil || end.Update.At.Sub(update.At).Abs() > together {
			return 0
		}
		replicas++
	}
	return replicas
}
