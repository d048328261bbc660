// Package delivery is the one place that decides how far a change has come: the
// state of each hop, why, and on what evidence. Findings, the API, the metrics
// and the plugin's exit code are views of it.
//
// A key has reached a container when:
//
//  1. disk: the kubelet's volume has the bytes that the API has (disk.go);
//  2. container: the container's mounts show the volume's bytes (mount.go);
//  3. read: every live process that opened the key has opened these bytes (read.go),
//     every reader of the whole directory has seen which keys there are (directory.go),
//     no process can have read other bytes unseen (unseen.go), and the same holds
//     for any copy that another container made for this one (copy.go).
//
// The package knows no grace, severity or wording. A hop that is behind is
// pending until a rule opens a finding about it, and from then on failed.
package delivery

import (
	"time"

	"github.com/mountsight/mountsight/internal/coverage"
	"github.com/mountsight/mountsight/internal/finding"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

// Hop is the state of one hop.
type Hop struct {
	State api.State
	Why   Why
	// Key, Process and Detail are what Why is about, where it needs them.
	Key     string
	Process api.Process
	Detail  string
	// Gap says why evidence is missing, if it is.
	Gap coverage.Cause
	// Since is when a pending hop began to wait.
	Since time.Time
	// Finding is set if the hop has failed.
	Finding *finding.Finding
}

// Why is the reason for a hop's state. Package report words each.
type Why int

// Reasons, by hop.
const (
	NoReason Why = iota
	HeldBack
	NoContent
	BeingRead

	VolumeUnread
	CSISource
	NoAPI
	NotCompared
	NotInAPI
	NotWritten
	MidWrite
	SourceUnfetched
	RemovalUnclear
	DiskAhead
	AwaitingSync
	Incomparable
	KubeletSyncing
	KubeletUnseen

	Sandboxed
	ContainerUnread
	MountNotFound
	NotRunning
	Finished
	NoProcess
	NoContainer
	Unmounted
	MountDiffers
	SubPathUnread
	StrayFile
	EnvDiffers
	EnvUnwitnessed

	KeyAbsent
	NeverOpened
	UnchangedSinceStart
	CatchingUp
	NotOpenedYet
	NotListedYet
	OnDemand
	MayNotNeed
	MayHaveReloaded
	MayHaveRead
	ReaderEnded
	VersionUnread
	TooLarge
	TooDeep
	UnseenRing

	CopyAwaited
	CopyNotOpenedYet
	CopyFrozen
	CopyKept
	CopyUnseen
	InitUnseen
	TooManyCopies

	// Reasons counts them.
	Reasons
)

// Judge judges one state of the model. It must not outlive that state.
type Judge struct {
	Node *model.Node
	// Stops are the open findings. Without them no hop has failed.
	Stops finding.Stops
}

// Worse returns the hop that stands for both.
func Worse(a, b Hop) Hop {
	if a.State == "" || b.State != "" && b.State.Rank() > a.State.Rank() {
		return b
	}
	return a
}

// Behind says whether the change is known not to have crossed the hop.
func (h Hop) Behind() bool { return h.State == api.Pending || h.State == api.Failed }

func ok(why Why) Hop                       { return Hop{State: api.OK, Why: why} }
func unused(why Why) Hop                   { return Hop{State: api.Unused, Why: why} }
func unknown(why Why) Hop                  { return Hop{State: api.Unknown, Why: why} }
func pending(why Why, since time.Time) Hop { return Hop{State: api.Pending, Why: why, Since: since} }

func (h Hop) with(detail string) Hop {
	h.Detail = detail
	return h
}

// orFailed returns the failure at a stop if a finding is open there, and otherwise the hop.
func (j Judge) orFailed(hop Hop, stop finding.Stop) Hop {
	if f := j.Stops[stop]; f != nil {
		return Hop{State: api.Failed, Since: f.Since, Finding: f}
	}
	return hop
}
