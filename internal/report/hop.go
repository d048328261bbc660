package report

import (
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

// A hop that is behind has failed once a rule's grace has run out, and only this file knows that.

// failures finds the open finding at a place where a change has stopped.
type failures map[podStop]*finding.Finding

type podStop struct {
	pod string
	delivery.Stop
}

// failuresOf indexes open findings. Of two at one stop, the first stands.
func failuresOf(open []finding.Finding) failures {
	all := failures{}
	for i := len(open) - 1; i >= 0; i-- {
		switch f := &open[i]; f.Stops {
		case "":
		case api.HopDisk:
			for _, place := range f.Places() {
				all[podStop{place.PodUID, delivery.Stop{Hop: f.Stops, Volume: place.Volume}}] = f
			}
		default:
			stop := delivery.Stop{Hop: f.Stops, Volume: f.Volume, ContainerID: f.ContainerID, Subject: f.Subject}
			all[podStop{f.PodUID, stop}] = f
		}
	}
	return all
}

var noRestart = strings.NewReplacer(orRestart, "", orTrigger, "")

func (b builder) hops(volume string, hops delivery.Hops) api.Hops {
	return api.Hops{Disk: b.diskHop(volume, hops.Disk), Container: b.hop(hops.Container), Read: b.hop(hops.Read)}
}

// diskHop fails with any finding about the volume's disk, since that keeps the next change out even if the last came through.
func (b builder) diskHop(volume string, hop delivery.Hop) api.Hop {
	f := b.failures[podStop{b.pod.UID, delivery.Stop{Hop: api.HopDisk, Volume: volume}}]
	if f == nil {
		return b.hop(hop)
	}
	v := b.pod.Volumes[volume]
	return b.failed(f, f.Cause == api.ImmutableRecreated || v != nil && v.Wanted != nil && v.Wanted.Blocked())
}

func (b builder) hop(hop delivery.Hop) api.Hop {
	// A spoilt certificate speaks first, since the usual cure of any other fault would do harm.
	for _, stop := range hop.Stops {
		if f := b.failures[podStop{b.pod.UID, stop}]; f != nil && f.Reason == api.CredentialInvalid {
			return b.failed(f, false)
		}
	}
	// What has been accepted, or proves nothing, hides no other trouble.
	var lesser *finding.Finding
	allLesser := true
	for _, stop := range hop.Stops {
		f := b.failures[podStop{b.pod.UID, stop}]
		if f != nil && !f.Accepted && !f.Inconclusive {
			return b.failed(f, hop.Stuck)
		} else if f != nil && (f.Accepted == hop.Accepted || hop.State == api.Unknown) {
			lesser = f
		}
		allLesser = allLesser && f != nil
	}
	switch {
	case lesser != nil && lesser.Accepted && (hop.Accepted || hop.Why == delivery.MayHaveReloaded && allLesser):
		return b.failed(lesser, hop.Stuck)
	case lesser != nil && !lesser.Accepted && allLesser:
		return api.Hop{State: api.Unknown, Reason: lesser.Message + " " + lesser.Remedy}
	}
	out := api.Hop{
		State:     hop.State,
		Reason:    reason(hop),
		Stuck:     hop.Stuck,
		Accepted:  hop.Accepted,
		Unsettled: hop.Unsettled(),
	}
	if hop.Doubt != nil && out.Crossed() {
		out.Doubt = reason(*hop.Doubt)
	}
	if b.spoilt {
		out.Reason, out.Doubt = noRestart.Replace(out.Reason), noRestart.Replace(out.Doubt)
	}
	return b.waiting(out, hop.Since)
}

func (b builder) failed(f *finding.Finding, stuck bool) api.Hop {
	return b.waiting(
		api.Hop{State: api.Failed, Reason: f.Message, Finding: f.Reason, Stuck: stuck, Accepted: f.Accepted},
		f.Since,
	)
}

func (b builder) waiting(hop api.Hop, since time.Time) api.Hop {
	if !since.IsZero() {
		hop.Since, hop.WaitedSeconds = b.wall(since), max(b.Node.Now.Sub(since), 0).Round(time.Millisecond).Seconds()
	}
	return hop
}
