package tracer

import (
	"path"
	"slices"
	"strings"
	"syscall"
	"unsafe"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/pkg/api"
)

var steps = map[bpfOp]fact.Step{
	bpfOpOP_MKDIR: fact.Mkdir, bpfOpOP_SYMLINK: fact.Symlink, bpfOpOP_RENAME: fact.Rename,
	bpfOpOP_UNLINK: fact.Unlink, bpfOpOP_RMDIR: fact.Rmdir, bpfOpOP_READLINK: fact.Readlink,
	bpfOpOP_CREATE: fact.Create, bpfOpOP_WRITE: fact.Write, bpfOpOP_CHMOD: fact.Chmod,
}

// quotaCommands is from linux/quota.h and linux/dqblk_xfs.h.
var quotaCommands = map[uint32]string{
	0x800001: "Q_SYNC", 0x800002: "Q_QUOTAON", 0x800003: "Q_QUOTAOFF", 0x800004: "Q_GETFMT",
	0x800005: "Q_GETINFO", 0x800006: "Q_SETINFO", 0x800007: "Q_GETQUOTA", 0x800008: "Q_SETQUOTA",
	0x800009: "Q_GETNEXTQUOTA", 0x5801: "Q_XQUOTAON", 0x5802: "Q_XQUOTAOFF", 0x5803: "Q_XGETQUOTA",
	0x5804: "Q_XSETQLIM", 0x5805: "Q_XGETQSTAT", 0x5806: "Q_XQUOTARM", 0x5807: "Q_XQUOTASYNC",
	0x5808: "Q_XGETQSTATV", 0x5809: "Q_XGETNEXTQUOTA",
}

// event is struct event of bpf/event.h, with its text split.
type event struct {
	bpfHeader
	// target is what a new link points to.
	path, target string
	// names leads down to the dentry, from the top.
	names []string
	// cgroup is "POD/CONTAINER", or "" for a process of the host.
	cgroup string
}

func parseEvent(raw []byte) (e event, ok bool) {
	header := unsafe.Slice((*byte)(unsafe.Pointer(&e.bpfHeader)), unsafe.Sizeof(e.bpfHeader))
	if copy(header, raw) < len(header) {
		return e, false
	}
	text := strings.Split(strings.TrimSuffix(string(raw[len(header):]), "\x00"), "\x00")
	if len(text) < 3 {
		return e, false
	}
	last := len(text) - 1
	e.path, e.target, e.names, e.cgroup = text[0], text[1], text[2:last], text[last]
	slices.Reverse(e.names)
	return e, int(e.Prefix) <= len(e.path)
}

// cgroupNames are what a cgroup's name holds.
type cgroupNames struct{ cgroup, pod, container string }

// namesOf remembers the last answer, since events come in runs from one container.
func (t *Tracer) namesOf(cgroup string) cgroupNames {
	if t.lastNames.cgroup != cgroup {
		cgroup = strings.Clone(cgroup)
		pod, _, _ := layout.ParseCgroups("/" + cgroup)
		t.lastNames = cgroupNames{cgroup, pod, layout.ContainerID(path.Base(cgroup))}
	}
	return t.lastNames
}

func processID(pid uint32, startNanoseconds uint64) fact.ProcessID {
	return fact.ProcessID{PID: int(pid), Start: startNanoseconds / uint64(fact.Tick)}
}

func inodeOfKey(key bpfInodeKey) fact.Inode {
	return fact.Inode{Dev: fact.Dev(key.Dev), Number: key.Inode}
}

func (e *event) descriptors() (d fact.Descriptors) {
	d.Input = inodeOfKey(e.Input)
	for i, output := range e.Outputs {
		d.Outputs[i] = inodeOfKey(output)
	}
	return d
}

func (e *event) has(state bpfFileState) bool { return e.Argument&uint32(state) != 0 }

func (e *event) errno() syscall.Errno { return syscall.Errno(max(-e.Result, 0)) }

func (e *event) podPath() (layout.Path, bool) {
	if e.Prefix > 0 {
		return layout.Parse(e.path[e.Prefix:])
	}
	return layout.Parse(strings.Join(e.names, "/") + "/" + e.path)
}

// decode returns nil for an event that turns out not to be about a pod.
func (t *Tracer) decode(raw []byte) fact.Fact {
	e, ok := parseEvent(raw)
	if !ok {
		return nil
	}
	at := t.config.Clock.FromKernel(e.Time)
	process := api.Process{PID: int(e.Pid), Name: cString(e.Comm[:])}
	names := t.namesOf(e.cgroup)
	switch {
	case e.Op >= bpfOpOP_OPEN && names.container == "":
		return nil
	case e.Op >= bpfOpOP_OPEN:
		return containerCall(&e, fact.Caller{
			At: at, Pod: names.pod, Container: names.container, Process: process,
			Start:  processID(e.Pid, e.File.Start).Start,
			Parent: processID(e.ParentPid, e.ParentStart), Top: processID(e.TopPid, e.TopStart),
			Descriptors: e.descriptors(),
		})
	case e.Op == bpfOpOP_QUOTACTL:
		return t.quotactl(&e, fact.QuotaCall{At: at, Process: process, ID: e.Argument, Errno: e.errno()})
	}
	place, ok := e.podPath()
	if !ok {
		return nil
	}
	if step, ok := steps[e.Op]; ok {
		by := Caller{PID: process.PID, MountNamespace: e.MountNamespace, Pod: names.pod, PodsDir: e.path[:e.Prefix]}
		if !t.config.SpeaksFor(by, place.Type) {
			return nil
		}
		return fact.PathCall{
			Via: fact.BPF, At: at, Process: process, Step: step, Path: place, Target: e.target, Errno: e.errno(),
		}
	}
	call := fact.QuotaCall{
		At: at, Process: process, Operation: fact.SetProject, Path: place, ID: e.Argument, Errno: e.errno(),
	}
	if e.Op == bpfOpOP_GET_PROJECT {
		call.Operation, call.Query = fact.GetProject, true
	}
	return call
}

func (t *Tracer) quotactl(e *event, call fact.QuotaCall) fact.Fact {
	var known bool
	call.Operation, known = quotaCommands[e.Command]
	if !known {
		return nil
	}
	call.Query = !strings.Contains(call.Operation, "SET")
	call.Dev = fact.Dev(e.File.Dev)
	if e.path != "" {
		call.Dev = t.config.Device(e.path)
	}
	return call
}

func containerCall(e *event, caller fact.Caller) fact.Fact {
	dev := fact.Dev(e.File.Dev)
	volume, file := fact.Inode{Dev: dev, Number: e.DirectoryInode}, fact.Inode{Dev: dev, Number: e.File.Inode}
	_, generation, key, inGeneration := layout.CutGeneration(strings.Join(e.names, "/"))
	counter := fact.Counter{
		Inode: e.File.Inode, Version: e.File.Version, Start: e.File.Start, Dev: dev,
		InodeGeneration: e.File.InodeGeneration, PID: e.File.Pid, ExecID: e.File.ExecId,
	}

	switch other := processID(e.OtherPid, e.OtherStart); {
	case e.Op == bpfOpOP_OUTSIDE_SIGNAL:
		signal := syscall.Signal(e.Argument)
		return fact.OutsideSignal{At: caller.At, Container: caller.Container, Target: other, Signal: signal}
	case e.Op == bpfOpOP_SIGNAL:
		return fact.Signalled{Caller: caller, Target: other, Refused: e.Result < 0}
	case e.Op == bpfOpOP_FORK:
		return fact.Forked{Caller: caller, Child: other}
	case e.Op == bpfOpOP_EXEC:
		return fact.Execed{Caller: caller, Writes: e.Writes}
	case e.Op == bpfOpOP_EXIT:
		return fact.Exited{Caller: caller}
	case e.Op == bpfOpOP_STAT:
		return fact.Statted{Caller: caller, Volume: volume, KeyLink: e.Argument != 0}
	case e.Op == bpfOpOP_LIST:
		return fact.Listed{Caller: caller, Volume: volume, Generation: generation, Dir: key}
	case e.Op == bpfOpOP_WRITTEN:
		return fact.Written{
			Caller: caller, File: file, Path: path.Join(e.names...), Stamp: e.File.Version,
			Empty: e.has(bpfFileStateFILE_EMPTY), Appended: e.has(bpfFileStateFILE_APPENDED),
		}
	case e.Op == bpfOpOP_COPY_OPEN && len(e.names) > 0:
		return fact.CopyOpened{
			Caller: caller, File: file, Name: e.names[0], Stamp: e.Writes, Size: e.Size, Counter: counter,
			BeingWritten: e.has(bpfFileStateFILE_BEING_WRITTEN),
		}
	case e.Op == bpfOpOP_LOOSE_OPEN:
		return fact.LooseOpened{
			Caller: caller, Origin: fact.Origin{Dev: dev, Path: path.Join(e.names...)}, Counter: counter,
			Stamp:        fact.Stamp{Inode: file.Number, Changed: int64(e.Writes), Size: int64(e.Size)},
			BeingWritten: e.has(bpfFileStateFILE_BEING_WRITTEN),
		}
	case e.Op == bpfOpOP_OPEN_FAILED:
		return fact.OpenFailed{
			Caller:  caller,
			Volume:  volume,
			Path:    path.Join(key, e.path),
			Errno:   e.errno(),
			Counter: counter,
		}
	case e.Op == bpfOpOP_OPEN && inGeneration:
		return fact.Opened{Caller: caller, Volume: volume, Generation: generation, Key: key, Counter: counter}
	case e.Op == bpfOpOP_WATCH_GRANTED:
		return fact.WatchGranted{Caller: caller}
	case e.Op == bpfOpOP_WATCH_REMOVE:
		return fact.WatchRemoved{Caller: caller, FD: int(e.Fd), WD: int(e.Result)}
	case e.Op == bpfOpOP_INSTANCE, e.Op == bpfOpOP_WATCH_ADD && e.Result < 0:
		return fact.WatchRefused{Caller: caller, Instance: e.Op == bpfOpOP_INSTANCE, Path: e.path, Errno: e.errno()}
	case e.Op != bpfOpOP_WATCH_ADD:
		return nil
	}

	watch := fact.Watch{FD: int(e.Fd), WD: int(e.Result), Mask: e.Argument, Inode: file}
	switch {
	case e.Target == bpfTargetTARGET_ROOT:
		watch.Target = fact.OnVolume
	case e.Target == bpfTargetTARGET_LINK && slices.Equal(e.names, []string{layout.DataLink}):
		watch.Target = fact.OnGeneration
	case e.Target == bpfTargetTARGET_LINK:
		watch.Target, watch.Key = fact.OnKeyLink, strings.Join(e.names, "/")
	case inGeneration:
		watch.Target, watch.Generation, watch.Key = fact.OnGeneration, generation, key
	default:
		return nil
	}
	return fact.WatchAdded{Caller: caller, Volume: volume, Watch: watch}
}
