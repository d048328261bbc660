package rules

import (
	"time"

	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/rules/orphan"
	"github.com/mountsight/mountsight/internal/rules/quota"
	"github.com/mountsight/mountsight/internal/rules/registration"
	"github.com/mountsight/mountsight/pkg/api"
)

// rule says how one kind of finding is treated.
type rule struct {
	reason api.Reason
	// An empty cause or circumstance matches any.
	cause        api.Cause
	circumstance finding.Circumstance

	severity api.Severity
	grace    grace
	// stops is the hop that has failed while the finding is open.
	stops api.HopName
}

const (
	info, warning, critical = api.Info, api.Warning, api.Critical
	disk, container, read   = api.HopDisk, api.HopContainer, api.HopRead
)

// table decides every severity and grace. The first row that matches a finding applies.
var table = []rule{
	{api.WriteFailed, "", "", warning, atOnce, disk},
	{api.SwapIncomplete, "", "", warning, settle, disk},
	{api.SyncStalled, "", "", warning, sync, disk},
	{api.VolumeStale, api.PodTerminating, "", info, sync, disk},
	{api.VolumeStale, "", "", warning, sync, disk},
	{api.SourceMissing, api.Emptied, "", warning, settle, disk},
	{api.SourceMissing, "", "", warning, sync, disk},

	{api.MountDetached, "", "", critical, settle, container},
	{api.SubPathStale, api.Emptied, "", critical, settle, container},
	{api.SubPathStale, "", "", warning, settle, container},
	{api.EnvStale, "", "", info, atOnce, container},
	{api.CredentialInvalid, "", harmless, info, settle, ""},
	{api.CredentialInvalid, "", unproven, info, settle, container},
	{api.CredentialInvalid, "", "", warning, settle, container},

	{api.WatchLost, "", harmless, info, rearm, ""},
	{api.WatchLost, "", unproven, info, rearm, ""},
	{api.WatchLost, "", "", warning, rearm, ""},
	{api.WatchIneffective, "", harmless, info, rearm, ""},
	{api.WatchIneffective, "", "", warning, rearm, ""},
	{api.WatchFailed, "", harmless, info, rearm, ""},
	{api.WatchFailed, "", "", warning, rearm, ""},
	{api.ReloadMissed, "", draining, info, reload, ""},
	{api.ReloadMissed, "", refused, warning, reload, read},
	{api.ReloadMissed, "", sealed, warning, reload, read},
	{api.ReloadMissed, "", deaf, warning, rearm, read},
	{api.ReloadMissed, "", leftOut, warning, reload, read},
	{api.ReloadMissed, api.ReadOnce, "", info, reload, read},
	{api.ReloadMissed, "", harmless, info, reload, read},
	{api.ReloadMissed, "", unproven, info, reload, read},
	{api.ReloadMissed, "", "", warning, reload, read},
	{api.CopyStale, api.InitContainer, "", info, settle, read},
	{api.CopyStale, "", harmless, info, reload, read},
	{api.CopyStale, "", unproven, info, reload, read},
	{api.CopyStale, "", notRewritten, info, reload, read},
	{api.CopyStale, "", "", warning, reload, read},
	{api.CredentialExpiring, "", harmless, info, settle, ""},
	{api.CredentialExpiring, "", nearlyOver, critical, settle, ""},
	{api.CredentialExpiring, "", "", warning, settle, ""},
	{api.RestartedOnUpdate, api.Exited, "", info, settle, ""},
	{api.RestartedOnUpdate, "", "", warning, settle, ""},
	{api.IgnoreUnknown, "", "", info, atOnce, ""},

	{api.QuotaOwnerConflict, api.KubeletRefused, "", warning, sync, disk},
	{api.QuotaOwnerConflict, "", "", warning, settle, disk},
	{api.QuotaRecordMismatch, api.StaleEntry, "", info, settle, ""},
	{api.QuotaRecordMismatch, "", quota.SettingUp, warning, sync, disk},
	{api.QuotaRecordMismatch, "", "", warning, settle, disk},
	{api.QuotaOperationFailed, "", "", warning, settle, disk},
	{api.OrphanedPod, "", orphan.MayBeStarting, info, sweep, ""},
	{api.OrphanedPod, "", "", warning, sweep, ""},
	{api.PluginNotRegistered, "", registration.NoCSINode, info, register, ""},
	{api.PluginNotRegistered, "", "", warning, register, ""},
	{api.CSINodeStale, api.DriverRestarted, "", info, registration.Grace, ""},
	{api.CSINodeStale, "", "", warning, registration.Grace, ""},
}

// Circumstances that several rules share. The finding's message gives the particulars.
const (
	// harmless: the fault is there, and something makes up for it, such as polling.
	harmless finding.Circumstance = "harmless"
	// unproven: nothing shows yet that the fault matters to the application.
	unproven finding.Circumstance = "unproven"
)

// grace is how long a condition must last.
type grace func(model.Graces) time.Duration

func atOnce(model.Graces) time.Duration     { return 0 }
func settle(g model.Graces) time.Duration   { return g.Settle }
func sync(g model.Graces) time.Duration     { return g.Sync }
func rearm(g model.Graces) time.Duration    { return g.Rearm }
func reload(g model.Graces) time.Duration   { return g.Reload }
func sweep(g model.Graces) time.Duration    { return g.Orphan }
func register(g model.Graces) time.Duration { return g.Plugin }

// ruleFor returns the row that applies. A test checks that every reason in the catalogue has one.
func ruleFor(f *finding.Finding) rule {
	for _, r := range table {
		matches := (r.cause == "" || r.cause == f.Cause) && (r.circumstance == "" || r.circumstance == f.Circumstance)
		if r.reason == f.Reason && matches {
			return r
		}
	}
	return rule{severity: info, grace: settle}
}
