package delivery

import (
	"cmp"
	"time"

	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/pkg/api"
)

// Hop is the state of one hop.
type Hop struct {
	State api.State
	Why   Why
	// Key, Process, Detail and Path are what Why is about, where it needs them.
	Key          string
	Process      api.Process
	Detail, Path string
	// Gap says why evidence is missing, if it is.
	Gap coverage.Cause
	// Since is when a pending hop began to wait.
	Since time.Time
	// Stops are the places at which a finding would make it a failure.
	Stops []Stop
	// Doubt is set if it has been crossed by the changes that were seen, and perhaps not by an earlier one.
	Doubt *Hop
	// Stuck and Accepted are as in api.Hop.
	Stuck, Accepted bool
}

// Stop is a place in a pod where a change can stop.
type Stop struct {
	Hop    api.HopName
	Volume string
	// ContainerID and Subject are empty for the disk hop.
	ContainerID, Subject string
}

// Why is the reason for a hop's state. Package report words each.
type Why int

// Reasons, by hop.
const (
	NoReason Why = iota
	HeldBack
	NoContent
	BeingRead
	HalfWritten
	Shed

	VolumeUnread
	WrittenBy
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
	EnvFileStale
	NoSuchObject
	Unusable

	KeyAbsent
	NeverOpened
	UnchangedSinceStart
	NothingOlder
	CatchingUp
	NotOpenedYet
	NotListedYet
	OnDemand
	MayNotNeed
	MayHaveReloaded
	MayHaveRead
	MayKeepRemoved
	MayHoldOther
	OldWorker
	Draining
	VersionUnread
	TooLarge
	TooDeep
	Crowded
	UnseenRing
	KeepsOldFile
	OnlyNotifies
	RenewedUnseen

	OwnCopy
	CopyAwaited
	CopyNotOpenedYet
	CopyFrozen
	CopyKept
	CopyUnseen
	InitUnseen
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

// worse returns the hop that stands for both. It may reuse a's Stops, so a is the one that adds up.
func worse(a, b Hop) Hop {
	stops, doubt := append(a.Stops, b.Stops...), cmp.Or(a.Doubt, b.Doubt)
	if a.State == "" || b.State != "" && b.rank() > a.rank() {
		a = b
	}
	a.Stops, a.Doubt = stops, doubt
	return a
}

// rank puts what has been accepted just above OK, so that it hides no other trouble.
func (h Hop) rank() int {
	switch rank := 3 * h.State.Rank(); {
	case h.Accepted:
		return 3*api.OK.Rank() + 1
	case h.Stuck:
		return rank + 1
	case h.Unsettled():
		return rank - 1
	default:
		return rank
	}
}

// Unsettled says whether a pending hop shows no old content.
func (h Hop) Unsettled() bool {
	return h.Why == BeingRead || h.Why == CatchingUp || h.Why == NotRunning || h.Why == HeldBack ||
		h.Why == HalfWritten || h.Why == Unusable
}

func (h Hop) or(other Hop) Hop {
	if h.State == "" {
		return other
	}
	return h
}

func (h Hop) because(gap coverage.Gap) Hop {
	h.Gap = gap.Cause
	return h
}

func (h Hop) stuck() Hop {
	h.Stuck = true
	return h
}

// unlessAccepted marks a hop that is behind if the pod accepts the finding that it has or would get.
func (h Hop) unlessAccepted(pod *model.Pod, reason api.Reason, cause api.Cause, volume string) Hop {
	h.Accepted = h.behind() && pod.Accepts(reason, cause, volume)
	return h
}

func (h Hop) behind() bool  { return api.Hop{State: h.State}.Behind() }
func (h Hop) crossed() bool { return api.Hop{State: h.State}.Crossed() }

func ok(why Why) Hop                       { return Hop{State: api.OK, Why: why} }
func unused(why Why) Hop                   { return Hop{State: api.Unused, Why: why} }
func unknown(why Why) Hop                  { return Hop{State: api.Unknown, Why: why} }
func pending(why Why, since time.Time) Hop { return Hop{State: api.Pending, Why: why, Since: since} }

func (h Hop) with(detail string) Hop {
	h.Detail = detail
	return h
}
