package fact

import (
	"io/fs"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/pkg/api"
)

// Shed is why nothing is known of a pod that the agent has stopped following.
const Shed = "the agent ran short of memory, and this pod took the most; raise its resources.limits.memory"

// PodQuery asks for a PodScan, with what the model knows that the disk does not say.
type PodQuery struct {
	UID string
	At  time.Time
	// PIDs are processes that events have named since the last census.
	PIDs []int
	// Mounts says which volume is expected where.
	Mounts   []MountHint
	Counters []Counter
	// Streams names files that processes opened while they were still growing. The scan says who keeps one open.
	Streams []string
	// Copies are the written files that the tracer must not forget, with their stamps.
	Copies map[Inode]uint64
	// Loose says which files to look for that the kubelet does not write.
	Loose LooseQuery
	// Refused asks who holds the inotify watches of this process's user.
	Refused int
	// Variables asks for the environment of these containers, by ID, and for these parts of their variables.
	Variables map[string]map[string]Cut
	// Stats asks the tracer to report who calls stat on the pod's volumes.
	Stats bool
	// Keepers asks who keeps the pod's mounts busy.
	Keepers bool
	// Shed asks that no file be read.
	Shed bool
}

// MountHint is a mount that an earlier scan saw (Container is an ID) or that
// the pod's spec declares (Container is a name).
type MountHint struct {
	Container, Path, Volume string
	ReadOnly                bool
}

// PodScan is one look at a pod's directory and processes. At is its query's time,
// so all of it is at least that fresh.
type PodScan struct {
	UID  string
	At   time.Time
	Took time.Duration
	Gone bool
	// Namespace and Name come from the log directory.
	Namespace, Name string
	HasLogs         bool
	Modified        time.Time
	Volumes         []VolumeScan
	Places          []Place
	Containers      []ContainerScan
	Projects        []Project
	LocalVolumes    []LocalVolume
	// Blocker is set if the pod has no process.
	Blocker *Blocker
	Repeats map[Counter]Repeats
	Holders *Holders
}

// VolumeScan is the state of a volume's directory.
type VolumeScan struct {
	Name string
	Type layout.VolumeType
	Root Inode
	// Content is nil before the first write, if ..data dangles, or if Unread is set.
	Content *Content
	// Unread says why the volume could not be read.
	Unread    string
	SwappedAt time.Time
	// Fault is set if the layout is broken, at the path FaultAt inside the volume.
	Fault   api.Cause
	FaultAt string
}

// Content is one generation of a volume, or what a container sees of it.
type Content struct {
	Generation string
	Files      map[string]File
	// Dirs holds the inode of each directory; the generation's own is at "".
	Dirs map[string]uint64
	// Unparsed says, by key, why a credential's dates could not be used.
	Unparsed map[string]string
	// Lists are those of the files that have certificates.
	Lists []*credential.List
	// Shared is set if other volumes with the same bytes may have the very same Files. Nothing may change them.
	Shared *SharedFiles
	// Partial is set if a limit left files out.
	Partial bool
}

// SharedFiles is one table of files for all the replicas that mount an object.
type SharedFiles struct{ Files map[string]File }

// File is one version of a key.
type File struct {
	Digest     digest.Sum
	Credential *credential.Life
	// Sealed marks a keystore whose dates cannot be read.
	Sealed bool
	// Empty marks one with nothing but white space.
	Empty      bool
	PrivateKey credential.KeyTag
	// Hash is to be compared with a caller's digests.
	Hash digest.Sum
	Mark digest.Mark
	// Inode is not set in a volume's own Content.
	Inode uint64
}

// ContainerScan is a running container.
type ContainerScan struct {
	ID, Name  string
	First     ProcessID
	StartedAt time.Time
	// Infra marks the pod's pause container; Sandbox a VM's or gVisor's host side.
	Infra, Sandbox bool
	// Unread says why its mounts or descriptors could not be read.
	Unread string
	Mounts []Mount
	// Nested holds every mount, of any kind, inside one of those.
	Nested []Nested
	// Storage holds its other mounts that another container could have too.
	Storage   []Storage
	Processes []ProcessScan
	// Variables is the first process's environment. It is nil unless it was asked
	// for, and empty if the process has overwritten it or it is too large.
	Variables map[string]digest.Pair
}

// Origin is a directory's filesystem and its path within that. It is the same
// in every mount namespace.
type Origin struct {
	Dev  Dev
	Path string
}

// Storage is a mount in which a container could find another's files.
type Storage struct {
	Origin
	// Point is where the container has it.
	Point string
}

// Mount is a volume, or part of one, in a container's mount table.
type Mount struct {
	Volume string
	Path   string
	Dev    Dev
	// SubPath is the key or directory that is bound, if not the whole volume.
	SubPath string
	// Loose is set if the volume is a Place. Part is then what is bound, if that is not all of it and still follows it.
	Loose bool
	Part  string
	// Detached is set if a whole-volume mount is not the kubelet's directory.
	Detached bool
	// NestedIn is set, with Detached, if it has gone from inside the volume that is mounted there.
	NestedIn string
	// View is what a subPath or detached mount holds, or nil if it was not readable.
	View *Content
}

// Nested is a mount whose mount point is inside a volume.
type Nested struct {
	// Path is the mount point as a pod's spec would give it, and Outer the volume's.
	Path  string
	Outer string
	// Volume and SubPath are set if it is itself one of the volumes that are followed.
	Volume  string
	SubPath string
}

// ProcessScan is a process and what it holds of the pod's volumes.
type ProcessScan struct {
	api.Process
	Start     uint64
	StartedAt time.Time
	Parent    int
	// UnseenRing is set if it has an io_uring, and the tracer cannot see that ring's opens.
	UnseenRing bool
	// Script marks a shell that has taken the name of the script that it runs.
	Script bool
	// Outsider marks what kubectl exec or a probe started.
	Outsider bool
	// Execed is false if it still runs the program that forked it.
	Execed bool
	Activity
	// Intake counts its read calls and page faults, one of which any file's bytes cost it. It is 0 if not known.
	Intake uint64
	// Partial is set if a limit or an error left descriptors or watches out.
	Partial bool
	// Instances are its inotify descriptors.
	Instances []int
	// IdleInstance is set if one of them has no watch at all.
	IdleInstance bool
	Watches      []Watch
	Held         []HeldFile
}

// Activity shows whether a process can be serving anyone.
type Activity struct {
	// Sockets is set if it has any, Listens if one takes requests, and OnNetwork if that is no Unix socket.
	Sockets, Listens, OnNetwork bool
	// Ports has the first few TCP ports on which it listens.
	Ports []uint16
	// Writes counts its write calls. It is the highest number if they cannot be counted.
	Writes uint64
	// Follows lists those of the query's Streams that it has open.
	Follows []string
}

// Target is what a watch is on.
type Target string

// Targets.
const (
	OnVolume Target = "volume"
	// OnKeyLink is the link to a key, which no swap touches.
	OnKeyLink Target = "link"
	// OnGeneration is anything that a swap replaces: a file, a directory or ..data.
	OnGeneration Target = "generation"
	// OnOther is an inode that the scan could not place.
	OnOther Target = ""
)

// Watch is one inotify watch.
type Watch struct {
	FD     int
	WD     int
	Mask   uint32
	Inode  Inode
	Target Target
	// Volume is set by a scan only.
	Volume     string
	Generation string
	Key        string
}

// HeldFile is an open descriptor on a volume file.
type HeldFile struct {
	Volume, Generation, Key string
	Inode                   Inode
	// Old is its content, if the volume has moved on to another generation.
	Old File
}

// StatTarget is something in a volume that a program can poll with stat. The
// call's result has these numbers, whichever path the program used.
type StatTarget struct {
	// Dev is as stat gives it.
	Dev     uint64
	Inode   uint64
	ModTime int64
	// KeyLink is set for a key's own link, which no swap touches.
	KeyLink bool
}

// Holders says who uses up one user's inotify allowance.
type Holders struct {
	UID                uint64
	Watches, Instances int
	// OutOfFiles is set if the refused process had no descriptor left.
	OutOfFiles bool
	Processes  []Holder
}

// Holder is one process's share of Holders.
type Holder struct {
	api.Process
	Pod                string
	Watches, Instances int
}

// Project is the project ID of a pod's directory, or of one of its volumes.
type Project struct {
	// Path is relative to the pods directory.
	Path string
	Dev  Dev
	// Readable is false if the filesystem has no project IDs.
	Readable bool
	ID       uint32
	// Inherited is the ID of the directory above.
	Inherited uint32
}

// LocalVolume is a local persistent volume whose directory has a project ID of its own.
type LocalVolume struct {
	// Name is the PersistentVolume's.
	Name   string
	Origin Origin
	ID     uint32
	// Mounts are where the pod's containers have it. They name no volume.
	Mounts []MountHint
}

// Blocker is what would stop the kubelet from removing a pod's directory.
type Blocker struct {
	// Cause is empty if nothing would.
	Cause api.Cause
	// Path is relative to the pods directory.
	Path string
	// FSType is set for a mount.
	FSType string
	// Data is set if deleting Path could destroy something that is not the kubelet's copy.
	Data bool
	// Keepers have a file or their working directory in that mount, if that was asked.
	Keepers []Keeper
}

// Keeper is a process that keeps a mount busy.
type Keeper struct {
	api.Process
	// Pod is its own pod's UID, or "" if it is in none.
	Pod string
}

// NodeScan lists the pod directories.
type NodeScan struct {
	At   time.Time
	Pods []string
	// WrongRoot is set if the node's running pods have their directories somewhere else.
	WrongRoot bool
}

// IsDenial says whether the reason why something is Unread is a lack of permission.
func IsDenial(unread string) bool { return strings.Contains(unread, fs.ErrPermission.Error()) }

// Touched names pods whose processes or mounts have changed.
type Touched struct{ Pods []string }

// PutOff names a pod that a job had no room for.
type PutOff struct{ Pod string }

// Space is the state of a volume's filesystem after a write was abandoned.
type Space struct {
	Pod, Volume string
	Full        bool
}

// Kubelet says whether the kubelet's process is there to do its work.
type Kubelet struct {
	At      time.Time
	Running bool
}

// ProjectFiles is the content of /etc/projects and /etc/projid.
type ProjectFiles struct {
	At time.Time
	*ProjectRecords
}

// ProjectRecords are the entries of the project files.
type ProjectRecords struct {
	HasProjects, HasProjid bool
	// Dirs holds the entries of /etc/projects under the pods directory, and
	// Listed the IDs of all its entries.
	Dirs   []ProjectEntry
	Listed map[uint32]bool
	Names  []ProjectEntry
}

// ProjectEntry is one line of a project file. Name is a path relative to the
// pods directory, or a project's name.
type ProjectEntry struct {
	Line int
	ID   uint32
	Name string
}

// Plugins is the state of the plugin registry.
type Plugins struct {
	At    time.Time
	Items []Plugin
}

// Plugin is a registration socket: a file, a listener, or both.
type Plugin struct {
	Path string
	// Driver is the CSI driver's name, or "" for another kind of plugin.
	Driver string
	// Device is set for a device plugin, which is listed only while it has lost its socket.
	Device            bool
	Exists, Listening bool
	Listener          *api.Process
	CreatedAt         time.Time
	// Uncontacted is set if the socket's access time shows that nothing has connected.
	Uncontacted bool
	// DriverStartedAt is when the driver's own socket was made.
	DriverStartedAt time.Time
	// Reported is the driver's answer to NodeGetInfo, if it was asked.
	Reported *DriverInfo
}

// DriverInfo is what a CSI driver says about a node. Limit 0 is no limit.
type DriverInfo struct {
	NodeID string
	Limit  int64
}

// Source implements Fact.
func (*PodScan) Source() Source { return Scan }

// Source implements Fact.
func (NodeScan) Source() Source { return Scan }

// Source implements Fact.
func (Touched) Source() Source { return Scan }

// Source implements Fact.
func (PutOff) Source() Source { return Scan }

// Source implements Fact.
func (Space) Source() Source { return Scan }

// Source implements Fact.
func (Kubelet) Source() Source { return Scan }

// Source implements Fact.
func (ProjectFiles) Source() Source { return Scan }

// Source implements Fact.
func (Plugins) Source() Source { return Scan }
