package rules

import (
	"fmt"
	"strings"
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
	// refused: a helper was not allowed to signal it.
	refused finding.Circumstance = "refused"
	// draining: it takes no new requests, so a gate only waits for it.
	draining finding.Circumstance = "draining"
)

func reloadMissed(s scope) []finding.Finding { return s.eachFile(api.ReloadMissed, s.missedReload) }

func (s scope) missedReload(lag *delivery.Lag) *finding.Finding {
	f := s.fromLag(lag)
	if f == nil {
		return nil
	}
	happened, why := "changed", ""
	switch {
	case lag.Presumed:
		happened, why = "was replaced", describePresumed(f, lag)
	case lag.Cause == api.OldWorker:
		why = describeWorker(f, lag)
	case lag.Cause == api.KeyAdded, lag.Cause == api.KeyRemoved:
		happened, why = describeDirectory(f, lag)
	case lag.Cause == api.NotOpened:
		why = describeNotOpened(f, lag)
	case lag.Copy != nil:
		why = describeOwnCopy(f, lag)
	default:
		why = s.describeReader(f, lag)
	}
	if lag.Has.Sealed {
		why += ": stale keystore, expiry unknown"
	}
	if lag.Has.Sealed && f.Circumstance == "" && !lag.OnDemand {
		f.Circumstance = sealed
	} else if s.cannotHear(lag) && lag.Copy == nil {
		f.Circumstance, why = deaf, why+", which an earlier update ended"
	}
	f.Message = fmt.Sprintf("Key %s %s %s ago, and %s", lag.Key, happened, s.ago(f.Since), why)
	s.noteRefusal(f, lag)
	return f
}

// noteRefusal names a helper that tried to make the process reload, and was not allowed to.
func (s scope) noteRefusal(f *finding.Finding, lag *delivery.Lag) {
	if r := lag.Refusal; r != nil && !lag.Draining && !lag.OnDemand {
		f.Circumstance = refused
		f.Message += fmt.Sprintf("; %s in container %s was refused a signal (EPERM)", finding.Who(r.Process),
			s.Pod.TitleOf(r.Container))
		f.Remedy = "Run that container as the application's user, or give it the capability KILL. " + tellItToReload + "."
	}
}

func describeWorker(f *finding.Finding, lag *delivery.Lag) string {
	who := finding.Who(*f.Process)
	if lag.Draining {
		f.Circumstance = draining
		f.Remedy = "None is needed if it ends soon. Otherwise limit how long the server lets an old worker finish, " +
			"as nginx's worker_shutdown_timeout does."
		return "the old worker " + who + " is still finishing its requests with the old version"
	}
	f.Remedy = "Read the server's log: it has probably rejected the new content, and kept its old workers. " +
		"Mend the content before any restart."
	return "the worker " + who + " still takes requests with the old version, although its master has read the new one"
}

// describeOwnCopy covers a process that has the key from a file which its own container wrote.
func describeOwnCopy(f *finding.Finding, lag *delivery.Lag) string {
	f.Remedy = "Restart the container: a reload would only read the same copy. To get updates, have the application " +
		"read the volume, or write the copy again before each reload."
	if lag.Copy.Outlived {
		f.Remedy = "Replace the pod, or delete the copy and restart the container: the copy outlasts a restart. " +
			"Make the entrypoint write it at every start."
	}
	return fmt.Sprintf("%s has only the copy %s, which %s wrote from the old version", finding.Who(*f.Process),
		lag.Copy.Where, lag.Copy.Process.Name)
}

func (s scope) ago(t time.Time) string { return text.Duration(s.Node.Now.Sub(t)) }

// describeReader covers a process that holds an old version.
func (s scope) describeReader(f *finding.Finding, lag *delivery.Lag) string {
	who, habit, helper := reader(lag), lag.Rhythm, lag.Reloader
	switch {
	case lag.Cause == api.ReadDenied && lag.Failure.Gone:
		f.Process = new(lag.Failure.By)
		f.Remedy = "Make it open the key by its path in the volume each time, and not cache where the link leads " +
			"(in PHP: realpath_cache_ttl). " + tellItToReload + "."
		return finding.Who(*f.Process) + " opens a path that is gone: the directory of an earlier update (ENOENT)"
	case lag.Cause == api.ReadDenied:
		f.Process = new(lag.Failure.By)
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
			who, text.Duration(habit.Period.Round(10*time.Millisecond)), s.ago(habit.LastAt))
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
		return fmt.Sprintf("%s last opened it %s ago and has never watched it", who, s.ago(habit.LastAt))
	}
}

// reader names the process that holds a read, and what made the open if that was not itself.
func reader(lag *delivery.Lag) string {
	who, h := finding.Who(lag.Process.Named()), lag.Holding
	switch {
	case h == nil || lag.Process.Opened(h):
		return who
	case h.OpenedBy.PID == lag.Process.PID:
		return fmt.Sprintf("%s, whose launcher %s read it,", who, h.OpenedBy.Name)
	default:
		return fmt.Sprintf("%s, for which %s read it,", who, finding.Who(h.OpenedBy))
	}
}

func describeDirectory(f *finding.Finding, lag *delivery.Lag) (happened, why string) {
	if lag.Watcher == nil {
		f.Circumstance = unproven
	}
	f.Remedy = tellItToReload + ". Make it list the directory again whenever ..data is replaced. " +
		"If it has no use for the key, gate it with --for=container."
	switch who := reader(lag); {
	case lag.LookedFor:
		f.Remedy = tellItToReload + ". Make it look for the file again, or have the key there before the pod starts."
		return "was added", strings.Replace(
			who,
			" read it,",
			" looked for it,",
			1,
		) + " found it missing before then and has not looked again"
	case lag.Cause == api.KeyAdded:
		return "was added", finding.Who(*f.Process) + ", which loads that directory as a whole, has not opened it"
	default:
		return "was removed", who + " has not looked for it or read the directory since"
	}
}

func describeNotOpened(f *finding.Finding, lag *delivery.Lag) string {
	f.Remedy = tellItToReload + ", if it needs this key. After a restart the agent knows which keys it reads."
	why := "no process of the container has opened it since; " +
		finding.Who(lag.Process.Named()) + " started before the agent could see what it read"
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
	who := finding.Who(lag.Process.Named())
	if lag.Cause == api.HoldsOldFile {
		return who + " still has the old file open"
	}
	return "nothing shows that " + who + ", which is older, has reloaded it; the agent was not yet running then"
}
