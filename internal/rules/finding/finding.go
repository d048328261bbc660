// Package finding holds what every rule reports, and follows each report from
// a suspicion to a finding and on until it clears.
package finding

import (
	"fmt"
	"time"

	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

// Finding is a fault that the model shows now. It is only a suspicion until
// evidence from Hold after Since still shows it. Times are steady times.
type Finding struct {
	// A zero Since means "since it was first suspected".
	api.Finding
	// Circumstance picks its row in the table of rules, along with its reason and cause.
	Circumstance Circumstance
	// Hold, Stops and the severity come from that table.
	Hold time.Duration
	// Stops is the hop that has failed once the finding is open, if any.
	Stops api.HopName
	// Inconclusive is set if that hop is then unknown instead: waiting has not shown whether the fault matters.
	Inconclusive bool
	// NotBefore can put the end of Hold later.
	NotBefore time.Time
	// CauseHold is how long its cause or circumstance must last to replace another in an open finding.
	CauseHold time.Duration
	// Seen is the age of the oldest evidence that it rests on.
	Seen time.Time
	// Recheck asks for fresh evidence at a time when the severity may change.
	Recheck time.Time
	// ContainerID and Subject tell it from others about the same pod and volume.
	ContainerID, Subject string
	// Sighting is what a second scan must find again to confirm it, where a healthy volume passes through such states.
	Sighting string
	// Involves lists the other pods' volumes that it is about.
	Involves []Place
	// Expiry is set if it is about a credential.
	Expiry *Expiry
}

// Circumstance is something about a fault that can change its severity or its grace.
type Circumstance string

// Place is a pod, and perhaps one of its volumes.
type Place struct{ PodUID, Volume string }

// Expiry holds the ends, in wall time, of the version that was read and the disk's.
type Expiry struct{ Read, Disk time.Time }

// Places lists everything that the finding is about.
func (f *Finding) Places() []Place {
	if f.PodUID == "" {
		return f.Involves
	}
	return append([]Place{{f.PodUID, f.Volume}}, f.Involves...)
}

// OnNode begins a finding about the node.
func OnNode(reason api.Reason, cause api.Cause) *Finding {
	return &Finding{Finding: api.Finding{Reason: reason, Cause: cause}}
}

// OnPod begins a finding about a pod.
func OnPod(reason api.Reason, cause api.Cause, pod *model.Pod) *Finding {
	f := OnNode(reason, cause)
	f.Namespace, f.Pod, f.PodUID, f.Seen = pod.Namespace, pod.Name, pod.UID, pod.SeenAt
	f.Workload = pod.Workload()
	return f
}

// Append adds those of the findings that are not nil.
func Append(findings []Finding, more ...*Finding) []Finding {
	for _, f := range more {
		if f != nil {
			findings = append(findings, *f)
		}
	}
	return findings
}

// Who names a process in a message.
func Who(process api.Process) string {
	if process.Name == "" {
		return fmt.Sprintf("pid %d", process.PID)
	}
	return fmt.Sprintf("%s (pid %d)", process.Name, process.PID)
}
