package registration

import (
	"fmt"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

func (r *Registry) csiNodeStale(plugin fact.Plugin) *finding.Finding {
	if !plugin.Exists || !plugin.Listening || plugin.Driver == "" {
		return nil
	}
	recorded, listed := r.drivers[plugin.Driver]
	reported := plugin.Reported
	f := r.onPlugin(api.CSINodeStale, plugin)
	f.Remedy = "Restart the driver's registrar (or its whole pod): the kubelet asks the driver only when it registers."
	switch {
	case listed && reported != nil && reported.NodeID != recorded.NodeID:
		f.Cause = api.NodeID
		f.Message = fmt.Sprintf("CSINode gives %s the node ID %s, but the driver now reports %s.", plugin.Driver,
			recorded.NodeID, reported.NodeID)
	case listed && reported != nil && reported.Limit != recorded.Limit:
		f.Cause = api.AllocatableCount
		f.Message = fmt.Sprintf("CSINode allows %s %s volumes on this node, but the driver now reports %s.",
			plugin.Driver, limit(recorded), limit(*reported))
	case listed && reported != nil, !listed && r.drivers != nil:
		return nil
	case plugin.DriverStartedAt.Sub(clock.Later(plugin.CreatedAt, r.n.Kubelet.ActiveSince)) > time.Second:
		f.Cause = api.DriverRestarted
		f.Message = fmt.Sprintf(
			"Driver %s restarted without registering again, so CSINode may not match what it reports now.",
			plugin.Driver)
		f.Remedy += " With --csi.probe the agent compares the two."
	default:
		return nil
	}
	return f
}

func limit(info fact.DriverInfo) string {
	if info.Limit == 0 {
		return "unlimited"
	}
	return fmt.Sprint(info.Limit)
}
