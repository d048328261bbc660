// Package fact is the vocabulary in which sources speak to the model. A fact
// says what was seen and judges nothing. Once sent, it is never changed.
// Times are steady times (see package clock) unless a comment says otherwise.
package fact

import (
	"syscall"
	"time"

	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/pkg/api"
)

// Fact is anything that a source reports.
type Fact interface{ Source() Source }

// Source names where a fact came from, in metrics.
type Source string

// Sources.
const (
	BPF     Source = "bpf"
	Inotify Source = "inotify"
	Scan    Source = "proc"
	API     Source = "api"
	// Busy is the source of the forks, writes and the like that were lost because their own container makes too many.
	Busy Source = "busy"
)

// Step is a system call of the kubelet's, in any of its forms.
type Step string

// Steps.
const (
	Mkdir    Step = "mkdir"
	Symlink  Step = "symlink"
	Rename   Step = "rename"
	Unlink   Step = "unlink"
	Rmdir    Step = "rmdir"
	Readlink Step = "readlink"
	Create   Step = "create"
	Write    Step = "write"
	Chmod    Step = "chmod"
)

// PathCall is a call on a path under the pods directory. From inotify it has no
// process or errno, and its time is that of its arrival.
type PathCall struct {
	Via     Source
	At      time.Time
	Process api.Process
	Step    Step
	Path    layout.Path
	// Target is what a new symbolic link points to.
	Target string
	Errno  syscall.Errno
}

// Names of the two project ioctls. A quotactl is named after its command.
const (
	SetProject = "FS_IOC_FSSETXATTR"
	GetProject = "FS_IOC_FSGETXATTR"
)

// QuotaCall is a project ioctl on a pod's directory, or a project quotactl.
type QuotaCall struct {
	At        time.Time
	Process   api.Process
	Operation string
	// Query is set for a call that changes nothing.
	Query bool
	// Path is set for an ioctl.
	Path layout.Path
	// Dev is the filesystem of a quotactl, or 0 if that is not known.
	Dev   Dev
	ID    uint32
	Errno syscall.Errno
}

// Dev is a filesystem's device number as the kernel encodes it.
type Dev uint32

// NewDev encodes a device number.
func NewDev(major, minor int) Dev { return Dev(major<<20 | minor) }

// Inode identifies a file while it exists; numbers are reused soon after.
type Inode struct {
	Dev    Dev
	Number uint64
}

// ProcessID identifies a process even when its PID is reused.
type ProcessID struct {
	PID int
	// Start is in clock ticks since boot.
	Start uint64
}

// Tick is the unit of ProcessID.Start (USER_HZ).
const Tick = 10 * time.Millisecond

// OutsideSignal is a signal to a container's process from outside its pod: from the runtime, or by hand.
type OutsideSignal struct {
	At        time.Time
	Container string
	Target    ProcessID
	Signal    syscall.Signal
}

// Streams is a set of kinds of BPF event. Each kind is lost separately.
type Streams uint8

// Streams.
const (
	// KubeletCalls are the calls on paths under the pods directory.
	KubeletCalls Streams = 1 << iota
	// Opens are those of volume files.
	Opens
	Watches
	// Copies are the opens of files that a container wrote.
	Copies
	// Writes are the writing of those files, and signals inside a pod.
	Writes
	// Processes are forks, execs and exits.
	Processes
	// Lookups are listings and failed opens.
	Lookups
	// LooseOpens are those of files that the kubelet does not write.
	LooseOpens

	// ContainerCalls are all that containers make.
	ContainerCalls = Opens | Watches | Copies | Writes | Processes | Lookups | LooseOpens
	AllStreams     = KubeletCalls | ContainerCalls
)

// Lost says that events were dropped at some time between From and At.
type Lost struct {
	Via      Source
	From, At time.Time
	Count    uint64
	Streams  Streams
	// Container is the ID of the container that they came from, or "" if that is not known.
	Container string
}

// CaughtUp says that every BPF event before At has been reported, or counted as
// Lost. Only up to there does the absence of an event mean anything.
type CaughtUp struct{ At time.Time }

// Mark is a place in the kernel's recording, which can outlast the agent.
type Mark struct {
	Recording string
	// Position is where the events after it begin, and At is when losses were last counted.
	Position uint64
	At       time.Time
}

// Recalled is a generation that the last agent read, and did not live to save.
type Recalled struct {
	At     time.Time
	Pod    string
	Volume VolumeScan
}

// Source implements Fact.
func (Recalled) Source() Source { return Scan }

// Source implements Fact.
func (c PathCall) Source() Source { return c.Via }

// Source implements Fact.
func (QuotaCall) Source() Source { return BPF }

// Source implements Fact.
func (OutsideSignal) Source() Source { return BPF }

// Source implements Fact.
func (l Lost) Source() Source { return l.Via }

// Source implements Fact.
func (CaughtUp) Source() Source { return BPF }
