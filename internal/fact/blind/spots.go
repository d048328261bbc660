// Package blind names what can keep the agent from seeing its node, and what
// mends each. The log, the metrics, the API and doctor all take their words from here.
package blind

import (
	"errors"

	"github.com/mountsight/mountsight/pkg/api"
)

// What a blind spot hides.
const (
	Reads     = "reads"
	Processes = "processes"
	Pods      = "pods"
)

const seLinuxFix = "set podSecurityContext.seLinuxOptions.type to spc_t, or on Bottlerocket to super_t"

// Reasons why BPF does not load.
var (
	NoBPFCapability = spot(Reads, "Capabilities", "the agent lacks CAP_BPF or CAP_PERFMON",
		"run it as root with both: set podSecurityContext.runAsUser to 0")
	NoBTF = spot(Reads, "NoBTF", "the kernel has no BTF",
		"use a kernel built with CONFIG_DEBUG_INFO_BTF, or set tracer to none")
	Seccomp = spot(Reads, "Seccomp", "a seccomp profile refuses bpf(), as that of CRI-O up to 1.30 does",
		"set podSecurityContext.seccompProfile.type to Unconfined")
	Memlock = spot(Reads, "Memlock",
		"this kernel counts BPF maps against RLIMIT_MEMLOCK, which the agent may not raise",
		"set raiseMemlock to true, which grants CAP_SYS_RESOURCE")
	Lockdown = spot(Reads, "Lockdown",
		"the kernel runs with lockdown=confidentiality, which lets BPF read nothing of it",
		"boot the node with lockdown=integrity, or set tracer to none")
	SELinuxBPF = spot(Reads, "SELinux", "SELinux does not let the agent load BPF programs", seLinuxFix)
	BPFRefused = spot(Reads, "Refused", "the kernel refuses the agent's BPF programs",
		"try another value of tracer; with none the agent does without BPF")
)

// Reasons why processes or pods cannot be read.
var (
	AppArmor = spot(Processes, "AppArmor", "an AppArmor profile keeps the agent from reading other processes",
		"set podSecurityContext.appArmorProfile.type to Unconfined")
	SELinux = spot(Processes, "SELinux", "SELinux keeps the agent from reading other processes or their files",
		seLinuxFix)
	NoReadCapability = spot(Processes, "Capabilities", "the agent may not read other processes or their files",
		"run it as root with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH: set podSecurityContext.runAsUser to 0")
	NoHostPID = spot(Pods, "NoHostPID", "the agent sees only its own processes",
		"give its pod hostPID: true, as the chart does, or point --path.procfs at the node's /proc")
	UnknownCgroups = spot(Pods, "Cgroups", "pods are running, and no process is in a cgroup that is named after one",
		"give the agent's pod hostPID: true; if it has that, this runtime's cgroups are not supported")
	WrongRoot = spot(Pods, "KubeletRoot", "the node's pods are not under the kubelet root that the agent was given",
		"set kubeletRoot (--kubelet.root) to the kubelet's --root-dir")
)

func spot(what, cause, message, fix string) api.BlindSpot {
	return api.BlindSpot{What: what, Cause: cause, Message: message, Fix: fix}
}

// Error is a failure whose cause is known.
type Error struct {
	api.BlindSpot
	// Detail is the kernel's own answer, if that adds anything.
	Detail error
}

func (e Error) Error() string {
	if e.Detail != nil {
		return e.Message + " (" + e.Detail.Error() + "): " + e.Fix
	}
	return e.Message + ": " + e.Fix
}

// OfTracer is the blind spot that a tracer's failure leaves.
func OfTracer(err error) api.BlindSpot {
	if known, ok := errors.AsType[Error](err); ok {
		return known.BlindSpot
	}
	return BPFRefused
}
