package model

import (
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/environ"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/fact/loose"
)

// A program can put a Secret's value into its own name or a file's. Such a name is withheld as it enters the
// model. Only the pod's own Secrets count, or a pod could guess another's by seeing which names are withheld.

// noteSecrets takes in the values that a scan has found. Those that have been replaced stay for long.
func (p *Pod) noteSecrets(scan *fact.PodScan) {
	for i := range scan.Volumes {
		found, v := &scan.Volumes[i], p.Volumes[scan.Volumes[i].Name]
		if v == nil || found.Content == nil || found.Content.Generation == v.marked || !p.mayBeSecret(v) {
			continue
		}
		v.marked = found.Content.Generation
		for _, file := range found.Content.Files {
			p.secrets.Add(file.Mark)
		}
	}
	for i := range scan.Containers {
		found := &scan.Containers[i]
		spec := p.specOf(found.ID, found.Name)
		for name, value := range found.Variables {
			if spec != nil && maybeFromSecret(spec, name, found.Variables) {
				p.secrets.Add(value.Mark)
			}
		}
	}
}

// noteLooseSecrets follows the taking of new keys, or a file would be withheld whose value is its own name.
func (p *Pod) noteLooseSecrets(scan *fact.PodScan) {
	for _, place := range scan.Places {
		// Any other file may hold what is only a program's name.
		for key, file := range place.Files {
			if place.Type == layout.CSI || place.Asked || loose.HoldsSecret(&place.Site, key) {
				p.secrets.Add(file.Mark)
			}
		}
	}
}

func (p *Pod) mayBeSecret(v *Volume) bool {
	if v.Type == layout.Projected && p.Spec != nil {
		return slices.ContainsFunc(p.Spec.Volumes[v.Name],
			func(from fact.Projection) bool { return from.Ref.Kind == fact.Secret })
	}
	return v.Type != layout.ConfigMap && v.Type != layout.DownwardAPI && !layout.IsServiceAccountVolume(v.Name)
}

func maybeFromSecret(spec *fact.ContainerSpec, name string, all environ.Scanned) bool {
	return slices.ContainsFunc(spec.Env, func(source fact.EnvSource) bool {
		_, may := source.KeyFor(name)
		return may && source.Ref.Kind == fact.Secret && (!source.Whole() || !all.IsAmbient(name))
	})
}

// shown is a name as it may be kept. A shell's tells nothing, and the verdict needs it.
func (p *Pod) shown(name string) string {
	if p.secrets.In(name) && !fact.IsWrapper(name) {
		return fact.Withheld
	}
	return name
}

// ShownPath is a path as it may be served. The model keeps its directories, by which it finds who mounts it.
func (p *Pod) ShownPath(path string) string {
	parts := strings.Split(path, "/")
	for i := range parts {
		parts[i] = p.shown(parts[i])
	}
	return strings.Join(parts, "/")
}

// withholdNames rewrites a scan's processes.
func (p *Pod) withholdNames(scan *fact.PodScan) {
	for i := range scan.Containers {
		processes := scan.Containers[i].Processes
		for j := range processes {
			processes[j].Name = p.shown(processes[j].Name)
		}
	}
}
