package rules

import (
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/view/remedy"
	"github.com/mountsight/mountsight/pkg/api"
)

// The rules are the same for a file that the kubelet does not write. Some words differ, and
// so does what a healthy writer may do.

const restartStaticPod = "Restart the pod by hand: " + remedy.StaticPod + "."

// withoutSwaps takes out of a remedy what holds only for the kubelet's volumes, or for the gate.
var withoutSwaps = strings.NewReplacer(
	": no event names the key, and none is a write", " or written",
	" If it opens the file on each use, gate it with --for=container.", "",
	layout.DataLink, "the file",
)

// reword names a file's writer, and gives the remedy that works for it.
func reword(pod *model.Pod, f *finding.Finding) {
	v := pod.Volumes[f.Volume]
	if v == nil || v.Type.BuiltIn() || f.Reason == api.MountDetached {
		return
	}
	writer := v.WriterOf(f.Key)
	if v.Place != nil {
		f.Remedy = withoutSwaps.Replace(f.Remedy)
	}
	switch {
	case f.Cause == api.NotRenewed:
		f.Remedy = "Find out why " + writer + " has not renewed it."
		if layout.IsStaticPod(pod.UID) && v.Type == layout.Other {
			f.Remedy = "Renew it on the node (under kubeadm: kubeadm certs renew). " + restartStaticPod
		}
	case f.Reason == api.SubPathStale && v.Place != nil:
		f.Message = "The mount at " + f.Path + " is of a single file, and another has been renamed over that since."
		f.Remedy = "Restart the container; a reload would read the same old file. To get updates, mount the directory."
	}
	f.Message += " The file is written by " + writer + "."
	if layout.IsStaticPod(pod.UID) && f.Cause != api.NotRenewed &&
		strings.Contains(strings.ToLower(f.Remedy), "restart") {
		// SIGHUP ends a control plane's programs.
		if strings.HasPrefix(f.Remedy, tellItToReload) {
			f.Remedy = restartStaticPod
		} else {
			f.Remedy += " " + restartStaticPod
		}
	}
}

// doubting keeps a file that may be only a status or a scratch file from raising an alarm. A watch on
// the file itself shows that its changes matter, as one on a directory that holds anything does not.
func (s scope) doubting(describe func(*delivery.Lag) *finding.Finding) func(*delivery.Lag) *finding.Finding {
	return func(lag *delivery.Lag) *finding.Finding {
		f, use := describe(lag), s.Container.Uses[s.Volume.Name]
		if f != nil && s.Volume.MayBeScratch(lag.Key) && ruleFor(f).severity != info &&
			(use == nil || len(use.WatchedBy[lag.Key]) == 0) {
			f.Circumstance = unproven
		}
		return f
	}
}

// longestCachedToken is the life up to which a token is commonly used to its last minutes, and only then renewed.
const longestCachedToken = 24 * time.Hour

// sidecarMayYetRenew covers such a token, for as long as it lasts and no writer of it is known to have gone.
func (s scope) sidecarMayYetRenew(name string, life *credential.Life, now time.Time) bool {
	key := s.Volume.LooseKey(name)
	if key == nil || life.Kind != credential.Token || !now.Before(life.End) ||
		life.End.Sub(life.Start) > longestCachedToken {
		return false
	}
	writer := s.Pod.SpecOf(key.Writer.ContainerName)
	return writer == nil || !writer.Done
}

// vaultRenewsBy is the latest that Vault's templates renew by default: they do at 85 to 95% of a life.
const vaultRenewsBy = 0.96

// vaultMayYetRenew keeps a healthy Vault agent from raising a warning before most of its renewals.
func (s scope) vaultMayYetRenew(name string, life *credential.Life, now time.Time) bool {
	key := s.Volume.LooseKey(name)
	if key == nil || !now.Before(life.At(vaultRenewsBy)) {
		return false
	}
	isVault := func(program string) bool {
		return program == "vault" || program == "bao" || program == "consul-template"
	}
	if key.Writer.Container != "" || s.Pod.Ending() {
		return isVault(key.Writer.Process.Name) || s.Pod.Ending()
	}
	for _, c := range s.Pod.Containers {
		for _, p := range c.Tree.Processes {
			if isVault(p.Name) {
				return true
			}
		}
	}
	return false
}
