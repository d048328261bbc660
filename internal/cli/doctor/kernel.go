package doctor

import (
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/blind"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/source/capability"
	"github.com/mountsight/mountsight/internal/source/proc"
	"github.com/mountsight/mountsight/internal/source/tracer"
)

func kernel() Check {
	var name unix.Utsname
	_ = unix.Uname(&name) // it cannot fail with a valid pointer
	check := Check{
		OK,
		"kernel",
		"Linux " + unix.ByteSliceToString(name.Release[:]) + " on " + runtime.GOARCH,
		"use Linux 5.10 or later, built with CONFIG_DEBUG_INFO_BTF",
	}
	if _, err := os.Stat("/sys/kernel/btf/vmlinux"); err != nil {
		check.Status, check.Detail = Note, check.Detail+", without /sys/kernel/btf/vmlinux"
	} else {
		check.Detail += ", with BTF"
	}
	return check
}

func capabilities() []Check {
	var checks []Check
	for _, c := range []struct {
		name, use string
		held      bool
	}{
		{"BPF", "loads the tracer", capability.Has(unix.CAP_BPF) || capability.Has(unix.CAP_SYS_ADMIN)},
		{"PERFMON", "lets the tracer read kernel memory", capability.Has(unix.CAP_PERFMON) || capability.Has(unix.CAP_SYS_ADMIN)},
		{"SYS_PTRACE", "reads other processes' watches and mounts", capability.Has(unix.CAP_SYS_PTRACE)},
		{"DAC_READ_SEARCH", "reads files and descriptors of other users", capability.Has(unix.CAP_DAC_READ_SEARCH) || capability.Has(unix.CAP_DAC_OVERRIDE)},
	} {
		check := Check{
			OK,
			"CAP_" + c.name,
			c.use,
			"run as root, and in a pod add " + c.name + " to securityContext.capabilities",
		}
		if !c.held {
			check.Status, check.Detail = Fail, "missing; it "+c.use
		}
		checks = append(checks, check)
	}
	return checks
}

func tracers(procfs proc.FS) []Check {
	checks := []Check{
		{OK, "tracer fentry", "passed its self-test; unrelated system calls cost nothing", ""},
		{OK, "tracer tracepoint", "passed its self-test; every system call pays a little", ""},
	}
	var err error
	for i, kind := range []tracer.Kind{tracer.Fentry, tracer.Tracepoint} {
		if !slices.Contains(tracer.Auto.Candidates(), kind) {
			checks[i].Status, checks[i].Detail = Note, "not tried: before Linux 6.9, detaching it can hang a pod "+
				"that is ending"
			continue
		}
		var t *tracer.Tracer
		t, err = tracer.Open(kind,
			tracer.Config{Clock: clock.New(time.Now), Proc: procfs, Device: func(string) fact.Dev { return 0 }})
		if err != nil {
			checks[i].Status, checks[i].Detail = Note, err.Error()
		} else {
			t.Close()
		}
	}
	if checks[0].Status != OK && checks[1].Status != OK {
		spot := blind.OfTracer(err)
		checks[1].Status, checks[1].Fix = Fail, spot.Fix
		checks[1].Detail = strings.TrimSuffix(err.Error(),
			": "+spot.Fix) + ", so it sees no errno, kubelet sync or read"
	}
	return checks
}

func inotify() Check {
	check := Check{OK, "inotify", "an instance is available", "raise fs.inotify.max_user_instances"}
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if err == nil {
		defer unix.Close(fd)
		_, err = unix.InotifyAddWatch(fd, "/", unix.IN_DELETE_SELF)
		if err != nil {
			check.Fix = "raise fs.inotify.max_user_watches; the agent needs about ten watches for each pod"
		}
	}
	if err != nil {
		check.Status, check.Detail = Fail, err.Error()
	}
	return check
}
