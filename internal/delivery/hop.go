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
// pending until a rule opens a finding about it, and from then on failed. One that
// only a restart can mend, and that no rule reports, has failed at once.
//
// It also says what would become of the next change (outlook.go), and which
// certificate each container has (certificate.go).
package delivery

import (
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/internal/rules/finding"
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
	// Stuck and Accepted are as in api.Hop.
	Stuck, Accepted bool
}

// Why is the reason for a hop's state. Package report words each.
type Why int

// Reasons, by hop.
const (
	NoReason Why = iota
	HeldBack
	NoContent
	BeingRead
	Shed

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
	FixedField
	TokenValid
	TokenInvalid
	MadeUncompared
	SourceAbsent
	KeyMissing
	TooManyGuesses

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
	EnvUnclear
	EnvAltered
	InitTookVariables
	NoSuchObject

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
	MayKeepRemoved
	ReaderEnded
	VersionUnread
	TooLarge
	TooDeep
	UnseenRing
	KeepsOldFile
	OnlyNotifies
	RenewedUnseen

	MayYetCopy
	CopyAwaited
	CopyNotOpenedYet
	CopyFrozen
	CopyKept
	CopyUnseen
	InitUnseen
	TooManyCopies
	OnlyInitHadIt

	// These explain an Outlook.
	TakesVariables
	RunsOnlyAtStart
	LeavesNothing
	VolumeFrozen
	MountDetached
	BySubPath
	ReadChange
	MissedChange
	WatchIsDead
	WatchHasGone
	PollsLink
	WatchesDirectory
	WatchesFile
	SidecarWatches
	OpensAgain
	PollsWithStat
	ReadAtStart
	NoSignOfReload
	StillListening

	// Reasons counts them.
	Reasons
)

// Judge judges one state of the model. It must not outlive that state.
type Judge struct {
	Node *model.Node
	// Stops are the open findings. Without them no hop has failed.
	Stops finding.Stops
	// Offered are objects as a caller has read them. Their digests are to be compared with fact.File.Hash.
	Offered map[fact.Ref]*fact.Object
}

// Worse returns the hop that stands for both.
func Worse(a, b Hop) Hop {
	if a.State == "" || b.State != "" && b.rank() > a.rank() {
		return b
	}
	return a
}

// rank puts what has been accepted just above OK, so that it hides no other trouble.
func (h Hop) rank() int {
	switch {
	case h.Accepted:
		return 2*api.OK.Rank() + 1
	case h.Stuck:
		return 2*h.State.Rank() + 1
	default:
		return 2 * h.State.Rank()
	}
}

func (h Hop) stuck() Hop {
	h.Stuck = true
	return h
}

// unlessAccepted marks a hop that is behind if the pod accepts the finding that it has or would get.
func (h Hop) unlessAccepted(pod *model.Pod, reason api.Reason, cause api.Cause, volume string) Hop {
	h.Accepted = h.Behind() && pod.Accepts(reason, cause, volume)
	return h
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
		frozen := hop.Stuck || f.Cause == api.ImmutableRecreated
		return Hop{State: api.Failed, Since: f.Since, Finding: f, Stuck: frozen, Accepted: f.Accepted}
	}
	return hop
}
