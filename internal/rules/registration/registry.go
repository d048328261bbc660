// Package registration finds kubelet plugins that are not registered, and CSI drivers
// whose entry in CSINode is out of date.
package registration

import (
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

// registration is ample for a registrar that restarts to register again.
const registration = 30 * time.Second

// Grace is how long a plugin may take to register again.
func Grace(g model.Graces) time.Duration { return min(g.Plugin, registration) }

// Registry is what is known of the node's plugins.
type Registry struct {
	// Plugins has a zero time until the sockets have first been listed.
	Plugins fact.Plugins

	n *model.Node
	// drivers is CSINode's list, or nil while that is not known.
	drivers map[string]fact.DriverInfo
}

// New returns an empty registry.
func New(n *model.Node) *Registry { return &Registry{n: n} }

// Apply takes in one fact.
func (r *Registry) Apply(f fact.Fact) {
	switch f := f.(type) {
	case fact.Plugins:
		r.Plugins = f
	case fact.CSINode:
		r.drivers = f.Drivers
	case fact.WatchState:
		if f.Resource == fact.CSINodes && f.Problem != "" {
			r.drivers = nil
		}
	}
}

// Suspicions lists what is wrong with each plugin.
func (r *Registry) Suspicions() (findings []finding.Finding) {
	for _, plugin := range r.Plugins.Items {
		findings = finding.Append(findings, r.notRegistered(plugin), r.csiNodeStale(plugin))
	}
	return findings
}

func (r *Registry) onPlugin(reason api.Reason, plugin fact.Plugin) *finding.Finding {
	f := finding.OnNode(reason, "")
	f.Path, f.Subject, f.Process, f.Seen = plugin.Path, plugin.Path, plugin.Listener, r.Plugins.At
	if plugin.Driver != "" {
		f.Object = "csidriver/" + plugin.Driver
	}
	return f
}
