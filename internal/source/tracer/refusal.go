package tracer

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact/blind"
	"github.com/mountsight/mountsight/internal/source/capability"
	"github.com/mountsight/mountsight/pkg/api"
)

// barrier finds what would stop any program, whose own error would not name it.
func (t *Tracer) barrier() (spot api.BlindSpot, found bool) {
	switch {
	case !capability.CanTrace():
		return blind.NoBPFCapability, true
	case isFiltered():
		return blind.Seccomp, true
	case t.config.Proc.LockedDown():
		return blind.Lockdown, true
	default:
		return spot, false
	}
}

// isFiltered asks for a command that does not exist. The kernel would call it invalid, and a filter refuses it.
func isFiltered() bool {
	const noSuchCommand = 1 << 20
	_, _, errno := unix.Syscall(unix.SYS_BPF, noSuchCommand, 0, 0)
	return errno == unix.EPERM || errno == unix.ENOSYS
}

// explain names the cause of a failure to load.
func (t *Tracer) explain(err error, memlockStays bool) error {
	verifier, _ := errors.AsType[*ebpf.VerifierError](err)
	// A policy's refusal has no log, and the verifier's has.
	byPolicy := errors.Is(err, fs.ErrPermission) && (verifier == nil || len(verifier.Log) <= 1)
	switch {
	case byPolicy && t.config.Proc.ConfinedBySELinux():
		return blind.Error{BlindSpot: blind.SELinuxBPF}
	case byPolicy && memlockStays:
		return blind.Error{BlindSpot: blind.Memlock}
	case byPolicy:
		return blind.Error{BlindSpot: blind.BPFRefused}
	case t.kind == Fentry && strings.Contains(err.Error(), "FWD is not a struct"):
		return errors.New("this kernel's BTF lacks the arguments of its system calls: use --tracer=tracepoint")
	default:
		return blind.Error{BlindSpot: blind.BPFRefused, Detail: fmt.Errorf("load programs: %w", err)}
	}
}
