package rules

import (
	"fmt"
	"time"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

const tellItToReload = "Tell the application to reload (often SIGHUP), or restart the container"

const (
	// sealed: the old version is a keystore, so no CredentialExpiring will warn of its end.
	sealed finding.Circumstance = "sealed"
	// deaf: its watch had died before the change, so waiting cannot help.
	deaf finding.Circumstance = "deaf"
	// leftOut: a helper reloads it for another volume, so it is not meant to read only once.
	leftOut finding.Circumstance = "left out"
)

func reloadMissed(s scope) (findings []finding.Finding) {
	for _, lags := range s.lags {
		if lags[0].Copy == nil {
			findings = finding.Append(findings, worst(lags, s.missedReload))
		}
	}
	return findings
}

func (s scope) missedReload(lag *delivery.Lag) *finding.Finding {
	f := s.fromLag(api.ReloadMissed, lag)
	if f == nil {
		return nil
	}
	// The cause rests on the container's other processes, which go one by one when it ends.
	f.CauseHold = s.Node.Graces.Settle
	happened, why := "changed", ""
	switch {
	case lag.Presumed:
		happened, why = "was replaced", describePresumed(f, lag)
	case lag.Cause == api.KeyAdded, lag.Cause == api.KeyRemoved:
		happened, why = describeDirectory(f, lag)
	case lag.Cause == api.NotOpened:
		why = describeNotOpened(f, lag)
	default:
		why = s.describeReader(f, lag)
	}
	if lag.Has.Sealed {
		why += ": stale keystore, expiry unknown"
	}
	if lag.Has.Sealed && f.Circumstance == "" && !lag.OnDemand {
		f.Circumstance = sealed
	} else if s.cannotHear(lag) {
		f.Circumstance, why = deaf, why+", which an earlier update ended"
	}
	if lag.Draining {
		f.Circumstance, why = harmless, why+"; a newer process has taken its place"
	}
	f.Message = fmt.Sprintf("Key %s %s %s ago, and %s", lag.Key, happened, s.ago(f.Since), why)
	return f
}

func (s scope) ago(t time.Time) string { return text.Duration(s.Node.Now.Sub(t)) }

// describeReader covers a process that holds an old version.
func (s scope) describeReader(f *finding.Finding, lag *delivery.Lag) string {
	who, habit := reader(lag), lag.Read.Habit
	var helper *delivery.Reloader
	if !s.Volume.KubeletMade(lag.Key) {
		helper = s.LeftOutBy(lag.Process)
	}
	switch {
	case lag.Cause == api.ReadDenied:
		f.Process = new(lag.Read.Denial.By)
		f.Remedy = "Let the process's user read the file, through the volume's defaultMode or the pod's fsGroup; " +
			"a reload fails until then."
		return finding.Who(*f.Process) + " was refused the new file (EACCES)"
	case lag.Cause == api.HoldsOldFile:
		f.Remedy = tellItToReload + ". Make it open the file by name again: a descriptor never sees an update."
		return who + " still has the old file open"
	case lag.Cause == api.Notified && lag.Watcher.PID == lag.Process.PID:
		f.Remedy = tellItToReload + ". Make it react to ..data being replaced: " +
			"no event names the key, and none is a write."
		return who + " has not opened the new file, although it set an inotify watch on it"
	case lag.Cause == api.Notified:
		f.Remedy = tellItToReload + ". Check that the watcher reacts to ..data being replaced, " +
			"and that what it does then makes the application open the file."
		return fmt.Sprintf("%s has not opened the new file, although %s set an inotify watch on it",
			who, finding.Who(*lag.Watcher))
	case lag.Cause == api.StoppedPolling:
		f.Remedy = "Look for a hung or crashed reload loop in the application's log, then restart the container."
		return fmt.Sprintf("%s used to open it every %s but has not for %s",
			who, text.Duration(habit.Period.Round(10*time.Millisecond)), s.ago(habit.LastOpen))
	case lag.OnDemand:
		f.Remedy = "None is needed if it opens the file on each use. Gate such a program with --for=container."
		return who + " opens it only now and then, and has not yet done so"
	case helper != nil:
		f.Circumstance = leftOut
		f.Remedy = fmt.Sprintf("%s. Mount volume %s in container %s, and make %s watch it too.", tellItToReload,
			s.Volume.Name, helper.Container, helper.Process.Name)
		return fmt.Sprintf(
			"%s has not opened it: this pod means to reload, since %s in container %s watches volume %s, "+
				"but this volume is left out",
			who,
			finding.Who(helper.Process),
			helper.Container,
			helper.Volume,
		)
	default:
		f.Remedy = tellItToReload + ", if it should use the new content. " +
			"If it opens the file on each use, gate it with --for=container."
		return fmt.Sprintf("%s last opened it %s ago and has never watched it", who, s.ago(habit.LastOpen))
	}
}

// reader names the process that holds a read, and what made the open if that was not itself.
func reader(lag *delivery.Lag) string {
	who := finding.Who(lag.Process.Process)
	switch {
	case lag.Read == nil || lag.Read.Own():
		return who
	case lag.Read.By.PID == lag.Process.PID:
		return fmt.Sprintf("%s, whose launcher %s read it,", who, lag.Read.By.Name)
	default:
		return fmt.Sprintf("%s, for which %s read it,", who, finding.Who(lag.Read.By))
	}
}

func describeDirectory(f *finding.Finding, lag *delivery.Lag) (happened, why string) {
	if lag.Watcher == nil {
		f.Circumstance = unproven
	}
	f.Remedy = tellItToReload + ". Make it list the directory again whenever ..data is replaced. " +
		"If it has no use for the key, gate it with --for=container."
	who := finding.Who(lag.Process.Process) + ", which loads that directory as a whole,"
	if lag.Cause == api.KeyAdded {
		return "was added", who + " has not opened it"
	}
	return "was removed", who + " has not read the directory since"
}

func describeNotOpened(f *finding.Finding, lag *delivery.Lag) string {
	f.Remedy = tellItToReload + ", if it needs this key. After a restart the agent knows which keys it reads."
	why := "no process of the container has opened it since; " +
		finding.Who(lag.Process.Process) + " started before the agent could see what it read"
	switch {
	case !lag.Wanted:
		f.Circumstance = unproven
	case lag.Watcher != nil:
		why += ", and " + finding.Who(*lag.Watcher) + " has an inotify watch on it"
	default:
		why += ", and it is a certificate"
	}
	return why
}

func describePresumed(f *finding.Finding, lag *delivery.Lag) string {
	f.Circumstance, f.Remedy = unproven, tellItToReload+"."
	who := finding.Who(lag.Process.Process)
	if lag.Cause == api.HoldsOldFile {
		return who + " still has the old file open"
	}
	return "nothing shows that " + who + ", which is older, has reloaded it; the agent was not yet running then"
}
