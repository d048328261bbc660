package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/accept"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

func podIgnoresUnknown(pod *model.Pod) *finding.Finding {
	if pod.Spec == nil || pod.Spec.Ignore == "" {
		return nil
	}
	mounted := func(name string) bool {
		return slices.ContainsFunc(pod.Spec.Containers, func(c fact.ContainerSpec) bool {
			return slices.ContainsFunc(c.Mounts, func(m fact.MountHint) bool { return m.Volume == name })
		})
	}
	unknown := accept.Unknown(pod.Spec.Ignore,
		func(name string) bool { return pod.Volumes[name] != nil || mounted(name) })
	return ignoreUnknown(finding.OnPod(api.IgnoreUnknown, "", pod), "the pod", unknown)
}

func namespacesIgnoreUnknown(n *model.Node) (findings []finding.Finding) {
	for name, annotation := range n.Cluster.Namespaces {
		if annotation == "" {
			continue
		}
		f := finding.OnNode(api.IgnoreUnknown, "")
		f.Namespace, f.Subject = name, name
		findings = finding.Append(findings,
			ignoreUnknown(f, "namespace "+name, accept.Unknown(annotation, isNoCause)))
	}
	return findings
}

// isNoCause lets a namespace name any volume, since its pods may be on other nodes, but not a cause in lower case.
func isNoCause(word string) bool {
	return !slices.ContainsFunc(api.Catalogue(), func(d api.Description) bool {
		return slices.ContainsFunc(d.Causes, func(c api.Cause) bool { return strings.EqualFold(string(c), word) })
	})
}

func ignoreUnknown(f *finding.Finding, owner string, unknown []string) *finding.Finding {
	if len(unknown) == 0 {
		return nil
	}
	f.Message = fmt.Sprintf("In the annotation %s of %s, these name no finding and so accept nothing: %s.",
		api.IgnoreAnnotation, owner, text.List(unknown))
	f.Remedy = "Spell each as a finding is printed, such as WatchLost or WatchLost/NotRearmed, with commas between " +
		"them. One may end in /VOLUME."
	return f
}
