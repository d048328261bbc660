package report

import (
	"os"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

// What settles a doubt about reads, or gets a gate past it.
const (
	orRestart   = "; restart the pod once, or wait with --for=container"
	orTrigger   = "; make it reload or restart it, or wait with --for=container"
	notCompared = "not compared: "
)

// words has a sentence for each reason. ${key}, ${process}, ${detail}, ${path} and ${gap} come from the hop.
var words = [delivery.Reasons]string{
	delivery.HeldBack:    "the change has not come this far",
	delivery.NoContent:   "the volume has no content on the node",
	delivery.BeingRead:   "the agent is reading the volume's new content",
	delivery.HalfWritten: "${key} is being written, has just gone, or can no longer be read",
	delivery.Shed:        fact.Shed,

	delivery.VolumeUnread:    "the volume cannot be read: ${detail}",
	delivery.WrittenBy:       "written by ${detail}, whose source is out of sight",
	delivery.NoAPI:           notCompared + "the agent runs without the Kubernetes API",
	delivery.NotCompared:     "${detail}",
	delivery.NotInAPI:        notCompared + "the API has no such pod or volume",
	delivery.NotWritten:      "the kubelet has not written the volume",
	delivery.MidWrite:        "the kubelet is in the middle of a write",
	delivery.SourceUnfetched: "not compared yet: another of the volume's sources has not been fetched",
	delivery.RemovalUnclear:  "a removed key cannot be told from the files that are not compared",
	delivery.DiskAhead:       "the disk has changed to something that the agent has not seen in the API",
	delivery.AwaitingSync:    "waiting for the kubelet's next sync",
	delivery.Incomparable:    notCompared + "it may come from a source that is not compared, or is too large",
	delivery.FixedField:      "it comes from a field of the pod that cannot change",
	delivery.TokenValid:      "the token on disk has not expired",
	delivery.TokenInvalid:    "the token on disk has expired, or has no date",
	delivery.MadeUncompared:  notCompared + "it comes from ${detail}; compare the file by hand",

	delivery.SourceAbsent: "${detail} does not exist, so the kubelet will not write the volume",
	delivery.KeyMissing: "the volume's items name the key ${key}, which ${detail} lacks, so the kubelet will not " +
		"write it",
	delivery.TooManyGuesses: notCompared + "the agent has been sent too many digests of this object that did not " +
		"match; " +
		"it takes more after a day",

	delivery.Sandboxed:       "the container runs in a sandbox, whose mounts and reads the node cannot see",
	delivery.ContainerUnread: "the container cannot be read: ${detail}",
	delivery.MountNotFound:   "the container's mount of the volume was not found",
	delivery.NotRunning:      "the container is not running",
	delivery.Finished:        "the container has finished",
	delivery.NoProcess:       "no process of the container is visible on the node",
	delivery.NoContainer:     "no container of the pod is visible on the node",
	delivery.Unmounted:       "no running container mounts it",
	delivery.MountDiffers:    "the container's mount no longer follows the volume, and has other bytes",
	delivery.Unusable:        "the new ${key} cannot be used",
	delivery.SubPathUnread:   "the subPath mount could not be compared",
	delivery.StrayFile:       "the container has a stale file that may have come from this object",
	delivery.EnvDiffers:      "the object has changed since the container took its variables",
	delivery.EnvUnwitnessed: "the agent did not see which version the container's variables came from; " +
		"restart the pod once, or pass --ignore-env",

	delivery.NoSuchObject: "the object does not exist",
	delivery.EnvAltered: "the container started after the last write, and yet has other values: either the kubelet " +
		"gave it an old copy or its launcher changed them; restart the pod, or pass --ignore-env",
	delivery.InitTookVariables: "the object may have changed since this init container took its variables, and it " +
		"can have written them to a volume of the pod; replace the pod, or pass --ignore-env",
	delivery.EnvFileStale: "the container took variables from ${path}, which ${detail} wrote from an older ${key}; " +
		"replace the pod",
	delivery.EnvUnclear: "the object may have lost a key since the container started, and such a variable " +
		"cannot be told from the image's own; restart the pod once, or pass --ignore-env",

	delivery.KeyAbsent:           "the key is not on disk",
	delivery.NeverOpened:         "the container has never opened it",
	delivery.UnchangedSinceStart: "no change has touched it since the container started",
	delivery.NothingOlder:        "the container never opened an older version",
	delivery.CatchingUp:          "the agent is still reading the events from before the change",
	delivery.NotOpenedYet:        "${process} has not opened the new ${key} yet",
	delivery.NotListedYet:        "${process} has not looked for ${key}, or read the directory, since it was removed",
	delivery.OnDemand: "${process} opens ${key} on demand and has not needed it since it changed; " +
		"send it a request, or wait with --for=container",
	delivery.MayNotNeed: "nothing in the container has opened ${key} since it changed, " +
		"and the agent did not see whether it ever did" + orRestart,
	delivery.MayHaveReloaded: "${process} may have opened the new ${key} ${gap}" + orTrigger,
	delivery.MayHaveRead:     "${process} may have read an older ${key} ${gap}" + orRestart,
	delivery.MayKeepRemoved:  "${key} was removed, and ${process} may have loaded it ${gap}" + orTrigger,
	delivery.MayHoldOther:    "${process} may have an older ${key}, from another process or a file" + orRestart,
	delivery.OldWorker:       "the worker ${process} still takes requests with the old ${key}",
	delivery.Draining:        "the old worker ${process} is still finishing its requests with the old ${key}",
	delivery.VersionUnread:   "the version of ${key} that was read was replaced before the agent compared it" + orTrigger,
	delivery.TooLarge:        "${key} is too large to compare, and has been rewritten since it was read" + orTrigger,
	delivery.TooDeep:         "${key} is nested too deeply for its reads to be seen; wait with --for=container",
	delivery.Crowded: "the container has too many processes to follow each of the pod's keys through them; " +
		"wait with --for=container",
	delivery.UnseenRing: "${process} uses io_uring, whose opens can be seen only from Linux 5.19; " +
		"wait with --for=container",

	delivery.OnlyNotifies: "it only watches the volume, and tells another container",
	delivery.KeepsOldFile: "${process} still has an old ${key} open",
	delivery.RenewedUnseen: "${key} was renewed after ${process} started, and nothing shows a reload; " +
		"the agent was not yet running then",

	delivery.OwnCopy:          "${process} has only the copy ${path}, which was written from the old ${key}",
	delivery.CopyAwaited:      "container ${detail} has not rewritten ${path}, its copy of ${key}, yet",
	delivery.CopyNotOpenedYet: "${process} has not opened ${path}, container ${detail}'s new copy of ${key}, yet",
	delivery.CopyFrozen:       "${path}, the copy of ${key}, is from container ${detail}, which has finished",
	delivery.CopyKept:         "container ${detail} has read the new ${key}, and has not rewritten its copy ${path}",
	delivery.CopyUnseen:       "container ${detail} may have written a copy of ${key} for this one ${gap}" + orRestart,
	delivery.InitUnseen:       "init container ${detail} may have copied an older ${key} ${gap}" + orRestart,
	delivery.OnlyInitHadIt:    "it has changed since the pod started, and only init container ${detail} mounts it",

	delivery.TakesVariables:  "it has the object as environment variables, which never change",
	delivery.RunsOnlyAtStart: "init container ${detail} reads it only when the pod starts",
	delivery.LeavesNothing:   "it is an init container that shares no writable volume with the others",
	delivery.VolumeFrozen:    "the kubelet is not updating the volume",
	delivery.MountDetached:   "its mount is no longer the kubelet's directory",
	delivery.BySubPath:       "it is mounted with subPath, which the kubelet never updates",
	delivery.ReadChange:      "${process} read the last change",
	delivery.MissedChange:    "${process} is meant to reload, and missed the last change",
	delivery.WatchIsDead:     "${process} has no inotify watch that the next change would fire",
	delivery.WatchHasGone: "${process} has an inotify instance with no watch left, as after an update ends a " +
		"watch on a file",
	delivery.PollsLink:        "${process} polls a key's symbolic link, which no update touches",
	delivery.WatchesDirectory: "${process} watches the directory",
	delivery.WatchesFile:      "${process} watches the file, and must watch it again after each change",
	delivery.SidecarWatches:   "container ${detail} follows the volume, and may tell this one to reload",
	delivery.OpensAgain:       "${process} keeps opening it",
	delivery.PollsWithStat:    "${process} polls it with stat",
	delivery.ReadAtStart:      "${process} read it once, and neither watches nor polls it",
	delivery.NoSignOfReload:   "nothing in the pod watches it or has been seen to poll it",
	delivery.StillListening: "nothing in the pod watches it; the agent needs half a minute to see whether it is " +
		"polled",
}

var gapWords = map[coverage.Cause]string{
	coverage.NotRunning: "while the agent was not running",
	coverage.Lost:       "while events were lost",
	"":                  "unseen",
}

func reason(hop delivery.Hop) string {
	if hop.Gap == coverage.NoBPF {
		return "reads cannot be seen without BPF"
	}
	text := words[hop.Why]
	if hop.State == api.Pending && hop.Gap != "" {
		text += " (unconfirmed: a reload ${gap} would not have been seen)"
	}
	return os.Expand(text, func(name string) string { return fill(hop, name) })
}

func fill(hop delivery.Hop, name string) string {
	switch name {
	case "key":
		return hop.Key
	case "process":
		return finding.Who(hop.Process)
	case "path":
		return hop.Path
	case "gap":
		return gapWords[hop.Gap]
	default:
		return hop.Detail
	}
}
