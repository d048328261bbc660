// Package inspect joins the disk and /proc into one look at a pod or at the node.
package inspect

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/blind"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/source/disk"
	"github.com/mountsight/mountsight/internal/source/mounts"
	"github.com/mountsight/mountsight/internal/source/proc"
	"github.com/mountsight/mountsight/internal/source/projects"
	"github.com/mountsight/mountsight/internal/source/spread"
)

// Tracer is the part of the BPF tracer that scans feed and read, concurrently but for SetRoot.
type Tracer interface {
	SetRoot(pods fact.Inode, paths []string) error
	FollowVolume(root fact.Inode)
	FollowMount(root fact.Inode)
	FollowStats(root fact.Inode, targets []fact.StatTarget)
	FollowWatch(pid int, watch fact.Watch)
	FollowCopy(file fact.Inode, stamp uint64)
	Repeats(fact.Counter) (fact.Repeats, bool)
	WatchStats(on bool) error
	SeesRings() bool
}

// Watcher is the part of the inotify watcher that scans feed.
type Watcher interface {
	SetPods(dir string)
	Watch(dir string)
}

// Config says where to look. Tracer and Watcher may be nil.
type Config struct {
	KubeletRoot, Logs, Etc string
	Proc                   proc.FS
	Mounts                 *mounts.Own
	Clock                  *clock.Clock
	Key                    digest.Key
	Log                    *slog.Logger
	Tracer                 Tracer
	Watcher                Watcher
	// Placer is as in proc.Census.
	Placer func(pid int) (pod, container string)
}

// Inspector does the agent's file I/O. It is for one goroutine.
type Inspector struct {
	Config
	pods     disk.Pods
	logs     *disk.Logs
	census   *proc.Census
	projects projects.Reader
	root     root
	memory   map[string]*podMemory

	censusAt, holdersAt, keptUntil time.Time
	polledAt                       time.Time
	kept                           proc.Kept
	holders                        map[int]*fact.Holders
	warnedUnread                   atomic.Bool
}

// New returns an inspector that has not looked yet.
func New(config Config) *Inspector {
	in := &Inspector{
		Config: config, census: proc.NewCensus(config.Proc), memory: map[string]*podMemory{},
		projects: projects.Reader{Dir: config.Etc, Log: config.Log},
		pods:     disk.Pods{Clock: config.Clock, Key: config.Key, Watch: func(string) {}},
	}
	in.census.Placer = config.Placer
	if config.Watcher != nil {
		in.pods.Watch = config.Watcher.Watch
	}
	return in
}

// Job says what to look at. The project files and the mount table are always checked.
type Job struct {
	// WatchStats says whether the tracer should report stat calls from now on.
	WatchStats bool
	// Node asks for the list of pods.
	Node bool
	// CensusAge is how old the list of processes may be.
	CensusAge time.Duration
	Pods      []fact.PodQuery
	// Hurry lets the looks use several cores.
	Hurry bool
	// Place asks which pods these processes are in.
	Place []int
	Space []fact.Space
	// Kubelet asks after the kubelet's process, last seen with this name and PID.
	KubeletName string
	KubeletPID  int
}

// ErrNoRoot means that the pods directory does not exist, or not yet.
var ErrNoRoot = errors.New("no kubelet pods directory")

// Do returns what it found. An error means that it could not look at the node.
func (in *Inspector) Do(job Job) ([]fact.Fact, error) {
	if in.Tracer != nil {
		if err := in.Tracer.WatchStats(job.WatchStats); err != nil {
			in.Log.Warn("programs that poll with stat cannot be seen", "error", err)
		}
	}
	in.logs = &disk.Logs{Dir: in.Logs}
	isNew := func(pod fact.PodQuery) bool { return in.memory[pod.UID] == nil }
	if !job.Hurry && slices.ContainsFunc(job.Pods, isNew) {
		in.Mounts.Forget()
	}
	table, err := in.Mounts.Table()
	if err != nil {
		return nil, fmt.Errorf("read the mount table: %w", err)
	}
	touched := in.remounted(table)
	in.pods.Mounts = table

	if now := in.Clock.Now(); now.Sub(in.censusAt) >= job.CensusAge {
		if err := in.census.Refresh(); err != nil {
			return nil, fmt.Errorf("list processes: %w: set --path.procfs to the node's /proc", err)
		}
		in.censusAt = now
	}
	var facts []fact.Fact
	if job.Node || in.pods.Dir == "" {
		node, err := in.node()
		// A directory that was there and has gone holds no pods.
		if err != nil && (in.pods.Dir == "" || !errors.Is(err, ErrNoRoot)) {
			return nil, err
		}
		facts = append(facts, node)
	}
	facts = append(facts, fact.ProjectFiles{At: in.Clock.Now(), ProjectRecords: in.projects.Read(in.root.paths)})
	for _, pid := range job.Place {
		if pod, _ := in.census.Place(pid); pod != "" {
			touched = append(touched, pod)
		}
	}
	for _, volume := range job.Space {
		facts = append(facts, in.pods.Space(volume.Pod, volume.Volume))
	}
	facts = append(facts, in.lookAt(job.Pods, job.Hurry)...)
	if job.KubeletName != "" {
		facts = append(facts, in.kubelet(job.KubeletName, job.KubeletPID))
	}
	touched = slices.Concat(touched, in.census.TakeTouched(), in.pollLoose())
	if len(touched) > 0 {
		facts = append(facts, fact.Touched{Pods: touched})
	}
	return facts, nil
}

// PodsDir is the pods directory as the user named it.
func PodsDir(kubeletRoot string) string { return filepath.Join(kubeletRoot, "pods") }

func (in *Inspector) node() (fact.NodeScan, error) {
	scan := fact.NodeScan{At: in.Clock.Now()}
	err := in.findRoot()
	if err == nil {
		scan.Pods, err = in.pods.List()
	}
	dir := PodsDir(in.KubeletRoot)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return scan, fmt.Errorf("%w at %s: %s", ErrNoRoot, dir, blind.WrongRoot.Fix)
	case errors.Is(err, fs.ErrPermission):
		return scan, fmt.Errorf("permission denied on %s: %s", dir, in.Proc.WhyDenied().Fix)
	case err != nil:
		return scan, fmt.Errorf("cannot list %s (%w): %s", dir, err, blind.WrongRoot.Fix)
	}
	scan.WrongRoot = in.podsAreElsewhere(scan.Pods)
	maps.DeleteFunc(in.memory, func(uid string, _ *podMemory) bool {
		_, listed := slices.BinarySearch(scan.Pods, uid)
		return !listed
	})
	return scan, nil
}

// remounted names the pods whose mounts differ in table. A mount makes no inotify event.
func (in *Inspector) remounted(table *mounts.Table) []string {
	before := in.pods.Mounts
	if before == nil || before == table {
		return nil
	}
	var pods []string
	for _, pair := range [][2]*mounts.Table{{before, table}, {table, before}} {
		for _, m := range pair[0].All {
			relative, inPods := strings.CutPrefix(m.Point, in.pods.Dir+"/")
			if other := pair[1].At(m.Point); inPods && (other == nil || *other != *pair[0].At(m.Point)) {
				if place, ok := layout.Parse(relative); ok {
					pods = append(pods, place.Pod)
				}
			}
		}
	}
	return pods
}

func (in *Inspector) kubelet(name string, pid int) fact.Kubelet {
	running := func(pid int) bool {
		process, err := in.Proc.Stat(pid)
		return err == nil && process.Name == name && !process.Stopped
	}
	return fact.Kubelet{At: in.Clock.Now(), Running: running(pid) || slices.ContainsFunc(in.Proc.Find(name), running)}
}

// maxNewFiles bounds the files of new pods that one job brings in, before the agent can weigh their cost.
const maxNewFiles = 2 * maxPodFiles

// lookAt leaves out a pod whose directory exists and cannot be listed.
func (in *Inspector) lookAt(queries []fact.PodQuery, hurry bool) (facts []fact.Fact) {
	looks, scans := make([]*podLook, len(queries)), make([]*fact.PodScan, len(queries))
	var newFiles atomic.Int64
	spread.Each(len(queries), hurry, func(i int) {
		isNew := in.memory[queries[i].UID] == nil
		if isNew && newFiles.Load() >= maxNewFiles {
			return
		}
		looks[i] = in.newLook(queries[i])
		if scans[i] = looks[i].scan(); isNew {
			newFiles.Add(int64(looks[i].files))
		}
	})
	for i, scan := range scans {
		if looks[i] == nil {
			facts = append(facts, fact.PutOff{Pod: queries[i].UID})
		}
		if scan == nil {
			continue
		}
		facts = append(facts, scan)
		if scan.Gone {
			delete(in.memory, scan.UID)
			continue
		}
		in.memory[scan.UID] = looks[i].podMemory
		if pid := queries[i].Refused; pid != 0 {
			scan.Holders = in.holdersFor(pid)
		}
		if queries[i].Keepers && scan.Blocker != nil {
			scan.Blocker.Keepers = in.keepersOf(scan.Blocker.Path)
		}
	}
	return facts
}

// holdersFor rations a survey that reads every descriptor of a user.
func (in *Inspector) holdersFor(pid int) *fact.Holders {
	const keep, most = 30 * time.Second, 16
	if now := in.Clock.Now(); now.Sub(in.holdersAt) > keep {
		in.holders, in.holdersAt = map[int]*fact.Holders{}, now
	}
	if _, known := in.holders[pid]; !known && len(in.holders) < most {
		in.holders[pid] = in.census.Holders(pid)
	}
	return in.holders[pid]
}

// keepersOf rations a survey that reads every descriptor on the node.
func (in *Inspector) keepersOf(mount string) []fact.Keeper {
	const share = 200 // of the time
	if now := in.Clock.Now(); now.After(in.keptUntil) {
		in.kept = in.census.Kept()
		in.keptUntil = now.Add(min(share*in.Clock.Now().Sub(now), time.Minute))
	}
	return in.kept.Under(mount)
}

func (in *Inspector) warnUnread(problem string) {
	if fact.IsDenial(problem) && !in.warnedUnread.Swap(true) {
		in.Log.Warn("some pods cannot be read, so their hops are unknown", "error", problem, "fix",
			in.Proc.WhyDenied().Fix)
	}
}

// Denied says whether any look so far was refused for lack of permission.
func (in *Inspector) Denied() bool { return in.warnedUnread.Load() }
