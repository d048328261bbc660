package checkpoint

import (
	"time"

	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/pkg/api"
)

// These types are format 3. A field may be added if its absence is harmless. Any other
// change needs a new version, and leaves these as they are, since older formats share them.

type format3 struct {
	header
	Pods     map[string]pod `json:"pods"`
	Coverage *ledger        `json:"coverage"`
	// Projects is by pod UID and then path.
	Projects map[string]map[string]project `json:"projects,omitempty"`
	// History is in wall time. The API's types only ever gain fields.
	History []api.Record `json:"history,omitempty"`
	Guesses []guess      `json:"guesses,omitempty"`
	Mark    mark         `json:"mark,omitzero"`
	Kubelet kubelet      `json:"kubelet,omitzero"`
	// Waiting has, by container, the first event that was taken in and not applied.
	Waiting map[string]time.Time `json:"waiting,omitempty"`
	// Until is how far the events had been read, if not to SavedAt.
	Until time.Time `json:"until,omitzero"`
}

type mark struct {
	Recording string    `json:"recording"`
	Position  uint64    `json:"position"`
	At        time.Time `json:"at"`
	Held      uint64    `json:"held"`
}

type kubelet struct {
	Process     named     `json:"process"`
	LastSync    time.Time `json:"lastSync,omitzero"`
	ActiveSince time.Time `json:"activeSince,omitzero"`
}

type guess struct {
	Namespace   string       `json:"namespace"`
	Secret      string       `json:"secret"`
	Version     digest.Sum   `json:"version"`
	At          time.Time    `json:"at"`
	Missed      []digest.Sum `json:"missed"`
	Unconfirmed []digest.Sum `json:"unconfirmed"`
}

// header is the same in every format.
type header struct {
	Version int       `json:"version"`
	BootID  string    `json:"bootID"`
	Epoch   time.Time `json:"epoch"`
	Key     []byte    `json:"key"`
	SavedAt time.Time `json:"savedAt"`
}

type ledger struct {
	Node       []gap            `json:"node"`
	Containers map[string][]gap `json:"containers,omitempty"`
	Strangers  []gap            `json:"strangers,omitempty"`
}

type gap struct {
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to"`
	// Streams has the bits that streamBits gives.
	Streams uint8  `json:"streams"`
	Cause   string `json:"cause"`
}

type project struct {
	ID       uint32    `json:"id,omitempty"`
	Original uint32    `json:"original,omitempty"`
	SetBy    named     `json:"setBy,omitzero"`
	SetAt    time.Time `json:"setAt,omitzero"`
}

type named struct {
	PID  int    `json:"pid"`
	Name string `json:"name"`
}

type processID struct {
	PID   int    `json:"pid"`
	Start uint64 `json:"start"`
}

type inode struct {
	Dev    uint32 `json:"dev"`
	Number uint64 `json:"number"`
}

type pod struct {
	podBase
	Containers map[string]container `json:"containers,omitempty"`
	// Holdings are those of its processes and copies, which name them by their places here.
	Holdings  []holding       `json:"holdings,omitempty"`
	Trees     map[string]tree `json:"trees,omitempty"`
	Copies    []copied        `json:"copies,omitempty"`
	Forgetful bool            `json:"forgetful,omitempty"`
	Programs  uint64          `json:"programs,omitempty"`
	Refusal   *refusal        `json:"refusal,omitempty"`
	Blanks    []copied        `json:"blanks,omitempty"`

	RunningSince time.Time `json:"runningSince,omitzero"`
	Awaits       bool      `json:"awaits,omitempty"`
	HasRun       bool      `json:"hasRun,omitempty"`
	Hook         hook      `json:"hook,omitzero"`
}

type hook struct {
	Running bool      `json:"running,omitempty"`
	SeenAt  time.Time `json:"seenAt"`
}

type podBase struct {
	Namespace string                           `json:"namespace,omitempty"`
	Name      string                           `json:"name,omitempty"`
	Volumes   map[string]volume                `json:"volumes,omitempty"`
	StopAt    time.Time                        `json:"stopAt,omitzero"`
	Ends      map[string]end                   `json:"ends,omitempty"`
	InitEnv   map[string]map[string]digest.Sum `json:"initEnv,omitempty"`
}

type end struct {
	At       time.Time `json:"at"`
	Count    int       `json:"count"`
	Update   *update   `json:"update,omitempty"`
	Restarts int       `json:"restarts,omitempty"`
}

type update struct {
	At     time.Time `json:"at"`
	Volume string    `json:"volume"`
	Key    string    `json:"key"`
}

type volume struct {
	Type          string               `json:"type"`
	Content       *content             `json:"content,omitempty"`
	ContentAt     time.Time            `json:"contentAt,omitzero"`
	Changes       map[string]change    `json:"changes,omitempty"`
	Removed       map[string]time.Time `json:"removed,omitempty"`
	SteadySince   time.Time            `json:"steadySince,omitzero"`
	Latest        string               `json:"latest,omitempty"`
	SwappedAt     time.Time            `json:"swappedAt,omitzero"`
	Sources       map[string]delivered `json:"sources,omitempty"`
	FormerSources map[string]string    `json:"formerSources,omitempty"`
	Spoilt        map[string]spoilt    `json:"spoilt,omitempty"`
	Backlog       *backlog             `json:"backlog,omitempty"`
	Place         *place               `json:"place,omitempty"`
	Root          inode                `json:"root,omitzero"`
	SeenAt        time.Time            `json:"seenAt,omitzero"`
	KnownSince    time.Time            `json:"knownSince,omitzero"`
	LastSync      time.Time            `json:"lastSync,omitzero"`
	Failed        *failedWrite         `json:"failed,omitempty"`
}

type failedWrite struct {
	Step       string    `json:"step"`
	Errno      string    `json:"errno,omitempty"`
	Inferred   bool      `json:"inferred,omitempty"`
	Generation string    `json:"generation,omitempty"`
	Inside     string    `json:"inside,omitempty"`
	Process    named     `json:"process"`
	Since      time.Time `json:"since"`
	At         time.Time `json:"at"`
	Count      int       `json:"count"`
}

type backlog struct {
	Objects      []api.ObjectVersion `json:"objects"`
	ChangedAt    time.Time           `json:"changedAt"`
	WantedAt     time.Time           `json:"wantedAt"`
	WatchedSince time.Time           `json:"watchedSince,omitzero"`
}

type content struct {
	Generation string          `json:"generation"`
	Files      map[string]file `json:"files"`
	Partial    bool            `json:"partial,omitempty"`
}

type file struct {
	Digest     digest.Sum `json:"digest"`
	Credential *life      `json:"credential,omitempty"`
	Sealed     bool       `json:"sealed,omitempty"`
	PrivateKey uint32     `json:"keyTag,omitempty"`
}

type change struct {
	At         time.Time `json:"at"`
	Generation string    `json:"generation"`
	OldAt      time.Time `json:"oldAt"`
	Replaced   *life     `json:"replaced,omitempty"`
	WasSealed  bool      `json:"wasSealed,omitempty"`
	AddedAt    time.Time `json:"addedAt,omitzero"`
}

type delivered struct {
	UID       string `json:"uid"`
	Immutable bool   `json:"immutable,omitempty"`
}

type container struct {
	containerBase
	Uses           map[string]use `json:"uses,omitempty"`
	PodVersionLate bool           `json:"podVersionLate,omitempty"`
	Rests          []rest         `json:"rests,omitempty"`
}

type rest struct {
	processID
	Intake  uint64    `json:"intake,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	Through time.Time `json:"through,omitzero"`
}

type containerBase struct {
	Name         string                           `json:"name,omitempty"`
	First        processID                        `json:"first"`
	StartedAt    time.Time                        `json:"startedAt"`
	Mounts       []mount                          `json:"mounts,omitempty"`
	Nested       []nested                         `json:"nested,omitempty"`
	Env          map[string]map[string]digest.Sum `json:"env,omitempty"`
	EnvWitnessed map[string]bool                  `json:"envWitnessed,omitempty"`
	EnvKeys      map[string][]string              `json:"envKeys,omitempty"`
	PodVersion   string                           `json:"podVersion,omitempty"`
	FoundAt      time.Time                        `json:"foundAt,omitzero"`
}

type mount struct {
	Volume   string `json:"volume"`
	Path     string `json:"path"`
	SubPath  string `json:"subPath,omitempty"`
	Detached bool   `json:"detached,omitempty"`
	NestedIn string `json:"nestedIn,omitempty"`
}

type nested struct {
	Path    string `json:"path"`
	Outer   string `json:"outer"`
	Volume  string `json:"volume,omitempty"`
	SubPath string `json:"subPath,omitempty"`
}

type use struct {
	useBase
	FileStats  stats              `json:"fileStats,omitzero"`
	LinkStats  stats              `json:"linkStats,omitzero"`
	Failures   map[string]failure `json:"failures,omitempty"`
	Unprompted [2]int             `json:"unprompted,omitzero"`
}

type useBase struct {
	Watchers  map[int]watcher    `json:"watchers,omitempty"`
	WatchedBy map[string][]named `json:"watchedBy,omitempty"`
}

type stats struct {
	Process named   `json:"process"`
	Calls   repeats `json:"calls"`
}

type repeats struct {
	First      time.Time     `json:"first,omitzero"`
	Last       time.Time     `json:"last,omitzero"`
	LastSpaced time.Time     `json:"lastSpaced,omitzero"`
	Opens      int           `json:"opens,omitempty"`
	Spaced     int           `json:"spaced,omitempty"`
	Gaps       int           `json:"gaps,omitempty"`
	Steady     int           `json:"steady,omitempty"`
	Exact      int           `json:"exact,omitempty"`
	Period     time.Duration `json:"period,omitempty"`
}

type failure struct {
	At   time.Time `json:"at"`
	By   named     `json:"by"`
	Gone bool      `json:"gone,omitempty"`
}

type watcher struct {
	Process    named       `json:"process"`
	Start      uint64      `json:"start"`
	Watches    []liveWatch `json:"watches,omitempty"`
	Loss       *loss       `json:"loss,omitempty"`
	RearmErrno string      `json:"rearmErrno,omitempty"`
}

type watch struct {
	FD         int    `json:"fd"`
	WD         int    `json:"wd"`
	Mask       uint32 `json:"mask"`
	Inode      inode  `json:"inode"`
	Target     string `json:"target"`
	Generation string `json:"generation,omitempty"`
	Key        string `json:"key,omitempty"`
}

type liveWatch struct {
	watch
	SeenAt  time.Time `json:"seenAt"`
	EndedAt time.Time `json:"endedAt,omitzero"`
}

type loss struct {
	Watch       watch     `json:"watch"`
	At          time.Time `json:"at"`
	Unwitnessed bool      `json:"unwitnessed,omitempty"`
}

type tree struct {
	Origin    processID `json:"origin,omitzero"`
	Processes []proc    `json:"processes,omitempty"`
	Left      []int     `json:"left,omitempty"`
	// LeftBy takes the place of Left until Origin is known.
	LeftBy  []left    `json:"leftBy,omitempty"`
	Pipes   []pipe    `json:"pipes,omitempty"`
	Console inode     `json:"console,omitzero"`
	HeardAt time.Time `json:"heardAt,omitzero"`
}

type left struct {
	Origin processID `json:"origin"`
	Has    []int     `json:"has"`
}

type pipe struct {
	Inode inode `json:"inode"`
	Has   []int `json:"has"`
	Read  bool  `json:"read,omitempty"`
}

type run struct {
	processID
	Program uint64 `json:"program"`
}

type proc struct {
	run
	Name         string    `json:"name"`
	StartedAt    time.Time `json:"startedAt"`
	Parent       int       `json:"parent,omitempty"`
	Origin       processID `json:"origin,omitzero"`
	ForkedBy     run       `json:"forkedBy,omitzero"`
	ExecAt       time.Time `json:"execAt,omitzero"`
	WritesAtExec uint64    `json:"writesAtExec,omitempty"`
	Input        inode     `json:"input,omitzero"`
	SignalledAt  time.Time `json:"signalledAt,omitzero"`
	Served       bool      `json:"served,omitempty"`
	Has          []int     `json:"has,omitempty"`
	Outputs      []inode   `json:"outputs,omitempty"`
	Born         bool      `json:"born,omitempty"`
	Script       bool      `json:"script,omitempty"`
	Listens      bool      `json:"listens,omitempty"`
	Absences     int16     `json:"absences,omitempty"`
}

type holding struct {
	Volume      string    `json:"volume"`
	Key         string    `json:"key"`
	Kind        string    `json:"kind,omitempty"`
	Generation  string    `json:"generation,omitempty"`
	File        file      `json:"file,omitzero"`
	KubeletMade bool      `json:"kubeletMade,omitempty"`
	OpenedAt    time.Time `json:"openedAt"`
	OpenedBy    named     `json:"openedBy"`
	ReplacedAt  time.Time `json:"replacedAt,omitzero"`
	Taker       run       `json:"taker"`
	Via         string    `json:"via"`
	At          time.Time `json:"at"`
	Copy        *passage  `json:"copy,omitempty"`
	Unsure      bool      `json:"unsure,omitempty"`
	Overheard   bool      `json:"overheard,omitempty"`
	Untold      bool      `json:"untold,omitempty"`
	Routes      []route   `json:"routes,omitempty"`
	LastOpen    time.Time `json:"lastOpen"`
	Versions    int       `json:"versions"`
	Opens       repeats   `json:"opens,omitzero"`
	Children    repeats   `json:"children,omitzero"`
	Counters    []counter `json:"counters,omitempty"`
	Displaced   *holding  `json:"displaced,omitempty"`
	Copied      bool      `json:"copied,omitempty"`
}

// counter has the inode, version, start, device, inode's generation, PID and exec's number. There are many, so it is short.
type counter [7]uint64

type writer struct {
	Container     string    `json:"container"`
	ContainerName string    `json:"containerName,omitempty"`
	Process       named     `json:"process"`
	Program       uint64    `json:"program,omitempty"`
	WrittenAt     time.Time `json:"writtenAt"`
}

type passage struct {
	writer
	Dir     string `json:"dir"`
	Name    string `json:"name"`
	Dev     uint32 `json:"dev,omitempty"`
	Size    uint64 `json:"size"`
	Growing bool   `json:"growing,omitempty"`
}

type copied struct {
	writer
	File     inode  `json:"file"`
	Path     string `json:"path"`
	Stamp    uint64 `json:"stamp"`
	Appended bool   `json:"appended,omitempty"`
	Opened   bool   `json:"opened,omitempty"`
	Partial  bool   `json:"partial,omitempty"`
	Has      []int  `json:"has"`
}

type refusal struct {
	At        time.Time `json:"at"`
	Container string    `json:"container"`
	Process   named     `json:"process"`
}

type route struct {
	Opener     string    `json:"opener,omitempty"`
	File       string    `json:"file,omitempty"`
	Generation string    `json:"generation"`
	OpenedAt   time.Time `json:"openedAt"`
	MayBeLog   bool      `json:"mayBeLog,omitempty"`
}
