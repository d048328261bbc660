package fact

import (
	"slices"
	"syscall"
	"time"

	"github.com/mountsight/mountsight/pkg/api"
)

// Caller says who in a container made a call, and when.
type Caller struct {
	At time.Time
	// Pod is the UID in the container's cgroup, or "" if there is none.
	Pod, Container string
	Process        api.Process
	// Start is the process's own start, as in a ProcessID.
	Start uint64
	// Top is the process's topmost ancestor in the container.
	Parent, Top ProcessID
	Descriptors
}

// Descriptors are what a process has open that can carry a value. A pipe has Dev 0.
type Descriptors struct {
	// Input is its standard input, if that is a pipe.
	Input Inode
	// Outputs are its standard output, and a few files that it has open for writing. Unused ones are zero.
	Outputs [4]Inode
}

// Source implements Fact for every call by a container.
func (Caller) Source() Source { return BPF }

// By returns the caller.
func (c Caller) By() Caller { return c }

// ID identifies the calling process.
func (c Caller) ID() ProcessID { return ProcessID{PID: c.Process.PID, Start: c.Start} }

// ContainerCall is a fact about a container's system call.
type ContainerCall interface {
	Fact
	By() Caller
}

// Opened is a program's first open of one version of a volume file.
type Opened struct {
	Caller
	// Volume is the directory above the generation.
	Volume          Inode
	Generation, Key string
	Counter         Counter
}

// KeyDepth is the most path elements that a key can have for its opens to be seen.
const KeyDepth = 6

// Listed is a listing of a volume, or of the directory Dir inside it.
type Listed struct {
	Caller
	Volume          Inode
	Generation, Dir string
}

// Statted is a stat call on something in a volume, of which at most one a second is reported.
type Statted struct {
	Caller
	Volume  Inode
	KeyLink bool
}

// Forked is the start of a process.
type Forked struct {
	Caller
	Child ProcessID
}

// Execed says that a process now runs another program.
type Execed struct {
	Caller
	// Writes counts the write calls that it had made until then.
	Writes uint64
}

// Exited is the end of a process. Its Descriptors are its parent's.
type Exited struct{ Caller }

// Written says that a process opened a file for writing.
type Written struct {
	Caller
	File Inode
	// Path leads from the root of the file's filesystem.
	Path string
	// Stamp tells this write from the file's others.
	Stamp uint64
	// Empty is set if nothing of an earlier content is left.
	Empty, Appended bool
}

// CopyOpened is a program's first open of a file since a container of its pod last wrote it.
type CopyOpened struct {
	Caller
	File  Inode
	Name  string
	Stamp uint64
	Size  uint64
	// BeingWritten is set if some process still has it open for writing.
	BeingWritten bool
	Counter      Counter
}

// Signalled is a signal to a process of the same pod, or with Refused an attempt that met EPERM.
type Signalled struct {
	Caller
	Target  ProcessID
	Refused bool
}

// Counter names the kernel's count of the opens that followed a first one.
type Counter struct {
	Inode, Version, Start        uint64
	Dev                          Dev
	InodeGeneration, PID, ExecID uint32
}

// Repeats is the value of a Counter.
type Repeats struct {
	First, Last, LastSpaced time.Time
	// Opens counts them all, and Spaced those that were a second or more apart.
	Opens, Spaced int
	// Gaps counts the pauses between opens; Steady those about as long as the
	// one before, and Exact those within 3% of it; Period is the last.
	Gaps, Steady, Exact int
	Period              time.Duration
}

// Add counts one open, as count_repeat in bpf/reader.h does.
func (r *Repeats) Add(at time.Time) {
	const oneRound = 50 * time.Millisecond
	if r.Opens == 0 {
		*r = Repeats{First: at, Last: at, LastSpaced: at, Opens: 1, Spaced: 1}
		return
	}
	gap := at.Sub(r.Last)
	r.Last = at
	r.Opens++
	if at.Sub(r.LastSpaced) >= time.Second {
		r.LastSpaced = at
		r.Spaced++
	}
	if gap < oneRound {
		return
	}
	drift := (gap - r.Period).Abs()
	if drift < r.Period/4 {
		r.Steady++
	}
	if drift < r.Period/32 {
		r.Exact++
	}
	r.Gaps++
	r.Period = gap
}

// OpenFailed is a program's first failure to open or find a path that may lead into a volume.
type OpenFailed struct {
	Caller
	// Volume is set if Path is relative to that. Otherwise it is as the program gave it.
	Volume  Inode
	Path    string
	Errno   syscall.Errno
	Counter Counter
}

// WatchAdded is a new inotify watch on a volume.
type WatchAdded struct {
	Caller
	Volume Inode
	Watch  Watch
}

// WatchRemoved is inotify_rm_watch of a watch on a volume.
type WatchRemoved struct {
	Caller
	FD, WD int
}

// WatchRefused is a failed inotify_init or inotify_add_watch. Path is set only
// for a process that has watched a volume.
type WatchRefused struct {
	Caller
	Instance bool
	Path     string
	Errno    syscall.Errno
}

// WatchGranted is any new watch in a container that had been refused one.
type WatchGranted struct{ Caller }

// wrappers start other programs and wait for them. They use no configuration themselves.
var wrappers = []string{
	"sh", "ash", "bash", "dash", "ksh", "zsh", "busybox", "sleep", "timeout", "pause",
	"tini", "tini-static", "dumb-init", "docker-init", "catatonit", "s6-svscan", "s6-supervise", "runsv", "runsvdir",
}

// IsWrapper says whether a program is a shell, an init or the like.
func IsWrapper(name string) bool { return slices.Contains(wrappers, name) }
