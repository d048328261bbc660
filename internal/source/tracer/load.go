package tracer

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/rlimit"

	"github.com/mountsight/mountsight/internal/fact/blind"
)

// load puts the programs for t.kind into the kernel and attaches them.
// It also returns the last agent's programs, if it can go on from them.
func (t *Tracer) load() (last *predecessor, err error) {
	pid, namespace, err := t.config.Proc.Self()
	if err != nil {
		return nil, err
	}
	t.pid = pid
	if spot, barred := t.barrier(); barred {
		return nil, blind.Error{BlindSpot: spot}
	}
	// The cache is dropped on return: kernel BTF is large.
	cache := btf.NewCache()
	kernel, err := cache.Kernel()
	if errors.Is(err, ebpf.ErrNotSupported) || errors.Is(err, fs.ErrNotExist) {
		return nil, blind.Error{BlindSpot: blind.NoBTF}
	} else if err != nil {
		return nil, fmt.Errorf("read the kernel's BTF: %w", err)
	}
	// This fails only before Linux 5.11, where the limit may still be high enough.
	memlockErr := rlimit.RemoveMemlock()

	spec, err := loadBpf()
	if err != nil {
		return nil, err
	}
	spec.Programs, err = t.programs(spec, kernel)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(
		spec.Variables[bpfVarPidNamespace].Set(uint32(namespace)), spec.Variables[bpfVarAgentPid].Set(uint32(pid)),
	); err != nil {
		return nil, err
	}
	options := ebpf.CollectionOptions{Cache: cache}
	if handover := t.config.Handover; handover != nil {
		if t.formats, err = formatsOf(spec); err != nil {
			return nil, err
		}
		t.formats["pods directory"], t.formats["PID namespace"] = handover.PodsDir, fmt.Sprint(namespace)
		if last, t.fresh = handover.inherit(t.formats); last != nil {
			options.MapReplacements = last.shared
		}
	}
	if t.collection, err = ebpf.NewCollectionWithOptions(spec, options); err != nil {
		return last, t.explain(err, memlockErr != nil)
	}
	if t.own, err = newProgramSet(spec, t.collection); err != nil {
		return last, err
	}
	return last, t.attach()
}

func (t *Tracer) attach() error {
	// On one function the last program to be attached runs first, and a spare must run second.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(t.collection.Programs))) {
		attached, err := link.AttachTracing(link.TracingOptions{Program: t.collection.Programs[name]})
		if err != nil {
			return fmt.Errorf("attach %s: %w", name, err)
		}
		t.links = append(t.links, attached.(descriptor))
	}
	return nil
}

// programs picks those that t.kind and this kernel call for.
func (t *Tracer) programs(spec *ebpf.CollectionSpec, kernel *btf.Spec) (map[string]*ebpf.ProgramSpec, error) {
	chosen := map[string]*ebpf.ProgramSpec{bpfProgSysExit: spec.Programs[bpfProgSysExit]}
	if t.kind == Fentry {
		var err error
		chosen, err = fexitPrograms(spec, kernel)
		if err != nil {
			return nil, err
		}
	}
	for _, name := range []string{bpfProgSignalGenerate, bpfProgProcessFork, bpfProgProcessExec, bpfProgProcessExit} {
		chosen[name] = spec.Programs[name]
	}
	if describesRingRequests(kernel) {
		chosen[bpfProgRingComplete] = spec.Programs[bpfProgRingComplete]
	}
	return chosen, nil
}

// describesRingRequests is true from Linux 5.19, if io_uring is built in.
func describesRingRequests(kernel *btf.Spec) bool {
	var request *btf.Struct
	return kernel.TypeByName("io_kiocb", &request) == nil &&
		slices.ContainsFunc(request.Members, func(member btf.Member) bool { return member.Name == "cqe" })
}

// fexitPrograms picks the wrappers that this kernel has.
func fexitPrograms(spec *ebpf.CollectionSpec, kernel *btf.Spec) (map[string]*ebpf.ProgramSpec, error) {
	has := func(function string) bool {
		types, _ := kernel.AnyTypesByName(function)
		// Some kernels also describe the weak stub that a call overrides, and the
		// loader refuses a name that is ambiguous. The kernel goes by the name alone.
		for _, stub := range types[min(1, len(types)):] {
			if stub, ok := stub.(*btf.Func); ok {
				stub.Name += "_stub"
			}
		}
		return len(types) > 0
	}
	chosen := map[string]*ebpf.ProgramSpec{}
	for name, program := range spec.Programs {
		call, ok := strings.CutPrefix(strings.TrimSuffix(name, spareSuffix), "exit_")
		if !ok || call == "write" {
			continue
		}
		switch {
		case has(program.AttachTo):
			chosen[name] = program
		case call == "inotify_init" && has("__do_sys_inotify_init"):
			// A call without arguments is an alias, and BTF may know only this name.
			program.AttachTo = "__do_sys_inotify_init"
			chosen[name] = program
		case !isOptional(call):
			return nil, fmt.Errorf("the kernel's BTF does not describe %s: pass --tracer=tracepoint", program.AttachTo)
		}
		// 32-bit applications enter through wrappers of their own, except for a
		// call without arguments. The kubelet is never one.
		ofKubelet := !slices.ContainsFunc([]string{"open", "inotify", "getdents"}, func(prefix string) bool {
			return strings.HasPrefix(call, prefix)
		})
		if !ofKubelet && call != "inotify_init" && !strings.HasSuffix(name, spareSuffix) {
			for _, prefix := range compatPrefixes() {
				if has(prefix + call) {
					compat := program.Copy()
					compat.AttachTo = prefix + call
					chosen[name+"_32"] = compat
					break
				}
			}
		}
	}
	return chosen, nil
}

// isOptional says whether a kernel may lack the call: arm64 has only the "at"
// forms, and quotas can be configured out.
func isOptional(call string) bool {
	switch call {
	case "quotactl", "quotactl_fd", "inotify_init":
		return true
	case "open", "rename", "symlink", "mkdir", "unlink", "rmdir", "readlink", "chmod", "newstat", "newlstat",
		"access":
		return runtime.GOARCH == "arm64"
	default:
		return false
	}
}

func compatPrefixes() []string {
	if runtime.GOARCH == "arm64" {
		return []string{"__arm64_compat_sys_"}
	}
	return []string{"__ia32_compat_sys_", "__ia32_sys_"}
}
