package registration

import (
	"cmp"
	"fmt"
	"path"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

// NoCSINode marks a missing handshake that CSINode cannot confirm. One within the
// clock tick of the socket's creation leaves no trace either.
const NoCSINode finding.Circumstance = "CSINode does not confirm it"

func (r *Registry) notRegistered(plugin fact.Plugin) *finding.Finding {
	name := cmp.Or(plugin.Driver, path.Base(plugin.Path))
	_, listed := r.drivers[plugin.Driver]
	unlisted := r.drivers != nil && plugin.Driver != "" && !listed

	f := r.onPlugin(api.PluginNotRegistered, plugin)
	f.Remedy = "Restart the plugin's registrar, so that it makes its socket again."
	// A registrar that is being repaired passes through the other causes.
	f.CauseHold = Grace(r.n.Graces)
	switch {
	case plugin.Device:
		f.Cause = api.SocketUnlinked
		f.Message = fmt.Sprintf(
			"The device plugin %s still listens on %s, which the kubelet deleted when it restarted. "+
				"The plugin has not registered again, so the node offers none of its devices.",
			finding.Who(*plugin.Listener),
			name,
		)
		f.Remedy = "Restart the device plugin's pod on this node. For good, make it register again whenever " +
			"kubelet.sock is made anew."
	case !plugin.Exists:
		f.Cause = api.SocketUnlinked
		f.Message = fmt.Sprintf(
			"The registrar of %s still listens, but its socket was deleted, so the kubelet has dropped the plugin.",
			name)
		f.Remedy += " Restarting the kubelet does not help. An old registrar deletes the socket as it exits, so do " +
			"not let two overlap (maxSurge: 0)."
	case !plugin.Listening:
		f.Cause = api.SocketDead
		f.Message = fmt.Sprintf("Nothing listens on the registration socket of %s, so the kubelet cannot register it.",
			name)
		f.Remedy = "Start the plugin's pod on this node, or delete the socket if the plugin was uninstalled."
	case listed:
		return nil
	case plugin.Uncontacted:
		f.Cause = api.NoHandshake
		f.Message = fmt.Sprintf(
			"The registrar of %s listens, but its socket shows no sign that the kubelet ever connected.", name)
		if !unlisted {
			f.Circumstance = NoCSINode
		}
	case unlisted:
		f.Cause = api.MissingFromCSINode
		f.Message = fmt.Sprintf("The registrar of %s listens, but this node's CSINode does not list the driver.", name)
		f.Remedy += " The kubelet's log says why the registration failed."
	default:
		return nil
	}
	return f
}
