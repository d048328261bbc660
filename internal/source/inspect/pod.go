package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/source/disk"
	"github.com/mountsight/mountsight/internal/source/mounts"
	"github.com/mountsight/mountsight/internal/source/proc"
)

// maxProcesses bounds the processes read in one container. Those that events
// have named come first, then the lowest PIDs.
const maxProcesses = 512

// maxPodFiles bounds the files that are read in one pod, give or take one volume.
const maxPodFiles = 20480

var (
	errTooManyFiles = fmt.Errorf("the pod's other volumes have over %d files", maxPodFiles)
	errShed         = errors.New(fact.Shed)
)

// refusal says why no further file of the pod is to be read, or is nil.
func (l *podLook) refusal() error {
	switch {
	case l.query.Shed:
		return errShed
	case l.files >= maxPodFiles:
		return errTooManyFiles
	default:
		return nil
	}
}

// podLook is one inspection of one pod.
type podLook struct {
	*Inspector
	*podMemory
	before *podMemory
	query  fact.PodQuery
	places map[fact.Inode]fact.Watch
	local  []fact.LocalVolume
	// sites can hold loose files, and looseTargets says what each inode is of those that do.
	sites        []*site
	looseTargets map[fact.Inode]fact.Watch
	// hostMounts is read only to find a site.
	hostMounts *mounts.Table
	// listeners are those of the pod's network, once a process has been found to have a socket.
	listeners proc.Listeners
	// files counts those that the look has kept.
	files int
}

// podMemory lets each version of a file be read only once.
type podMemory struct {
	volumes         map[string]*disk.Volume
	views           map[viewKey]*fact.Content
	names           map[string]string        // of containers, by ID
	statsFollowed   map[string]*fact.Content // by volume
	replaced        map[fact.Inode]fact.File // old files that processes hold open
	loose           map[fact.Origin]siteMemory
	pause           fact.ProcessID
	namespace, name string
}

func (in *Inspector) newLook(query fact.PodQuery) *podLook {
	before := cmp.Or(in.memory[query.UID], &podMemory{})
	return &podLook{Inspector: in, query: query, before: before, podMemory: &podMemory{
		volumes: map[string]*disk.Volume{}, views: map[viewKey]*fact.Content{}, names: map[string]string{},
		namespace: before.namespace, name: before.name,
	}}
}

// scan returns nil if the directory exists and cannot be listed.
func (l *podLook) scan() *fact.PodScan {
	uid, began := l.query.UID, time.Now()
	scan := &fact.PodScan{UID: uid, At: l.query.At}
	defer func() { scan.Took = time.Since(began) }()
	if l.pods.Reachable(uid) {
		info, err := os.Lstat(l.pods.Dir + "/" + uid)
		scan.Gone = disk.IsGone(err) || err == nil && !info.IsDir()
		if scan.Gone {
			return scan
		} else if err == nil {
			scan.Modified = l.Clock.FromWall(info.ModTime())
		}
	}
	if err := l.readVolumes(scan); err != nil {
		l.warnUnread(err.Error())
		return nil
	}
	l.readContainers(scan)
	if len(scan.Containers) == 0 {
		scan.Blocker = l.pods.Blocker(uid)
	}
	scan.HasLogs = l.name != "" && len(scan.Containers) > 0
	if !scan.HasLogs {
		var namespace, name string
		namespace, name, scan.HasLogs = l.logs.Pod(uid)
		if scan.HasLogs {
			l.namespace, l.name = namespace, name
		}
	}
	scan.Namespace, scan.Name = l.namespace, l.name
	scan.LocalVolumes = l.local
	l.readCounters(scan)
	return scan
}

func (l *podLook) readVolumes(scan *fact.PodScan) error {
	dirs, err := l.pods.VolumeDirs(scan.UID)
	if err != nil {
		return err
	}
	for _, dir := range dirs {
		v := l.pods.Volume(scan.UID, dir, l.before.volumes[dir.Name], l.refusal())
		if v == nil {
			l.noteSite(dir)
			continue
		}
		l.volumes[v.Name] = v
		if v.Content != nil {
			l.files += len(v.Content.Files)
		}
		scan.Volumes = append(scan.Volumes, v.VolumeScan)
		l.warnUnread(v.Unread)
		if l.Tracer != nil && v.Root != (fact.Inode{}) {
			l.Tracer.FollowVolume(v.Root)
			l.followStats(v)
		}
	}
	scan.Projects = l.pods.Projects(scan.UID, dirs)
	l.readLocalVolumes(dirs)
	return nil
}

// followStats tells the tracer of each generation once.
func (l *podLook) followStats(v *disk.Volume) {
	if !l.query.Stats || v.Content == nil || layout.IsServiceAccountVolume(v.Name) {
		return
	}
	if l.before.statsFollowed[v.Name] != v.Content {
		l.Tracer.FollowStats(v.Root, v.StatTargets())
	}
	if l.statsFollowed == nil {
		l.statsFollowed = map[string]*fact.Content{}
	}
	l.statsFollowed[v.Name] = v.Content
}

func (l *podLook) readCounters(scan *fact.PodScan) {
	if l.Tracer == nil || len(l.query.Counters)+len(l.query.Copies) == 0 {
		return
	}
	for file, stamp := range l.query.Copies {
		l.Tracer.FollowCopy(file, stamp)
	}
	scan.Repeats = make(map[fact.Counter]fact.Repeats, len(l.query.Counters))
	for _, counter := range l.query.Counters {
		if repeats, ok := l.Tracer.Repeats(counter); ok {
			scan.Repeats[counter] = repeats
		}
	}
}

func (l *podLook) readContainers(scan *fact.PodScan) {
	for _, pid := range l.query.PIDs {
		if l.census.PodOf(pid) != scan.UID {
			l.census.Place(pid)
		}
	}
	members := l.census.Containers(scan.UID)
	var found, own []*running
	for _, id := range slices.Sorted(maps.Keys(members)) {
		c := &running{processes: l.processes(id, members[id])}
		if container, ok := l.container(id, c); ok {
			if c.ContainerScan, found = &container, append(found, c); c.table != nil {
				own = append(own, c)
			}
		}
	}
	l.readPlaces(scan, own)
	for _, c := range own {
		l.readProcesses(c)
	}
	for _, c := range found {
		scan.Containers = append(scan.Containers, *c.ContainerScan)
	}
}

// processes reads a container's processes, oldest first.
func (l *podLook) processes(id string, pids []int) []proc.Process {
	if len(pids) > maxProcesses {
		named := slices.DeleteFunc(slices.Clone(pids[maxProcesses:]),
			func(pid int) bool { return !slices.Contains(l.query.PIDs, pid) })
		pids = append(pids[:maxProcesses], named...)
	}
	var processes []proc.Process
	for _, pid := range pids {
		process, err := l.Proc.Stat(pid)
		if err != nil {
			l.census.Place(pid) // the next census may be minutes away
		}
		// Until it has run the container's command, runc has the host's mounts.
		if err != nil || strings.HasPrefix(process.Name, "runc:[") {
			continue
		}
		// A process younger than the census may have taken over its PID.
		if !l.startOf(process).Before(l.censusAt.Add(-2 * fact.Tick)) {
			if _, container := l.census.Place(pid); container != id {
				continue
			}
		}
		processes = append(processes, process)
	}
	slices.SortStableFunc(processes, func(a, b proc.Process) int { return cmp.Compare(a.Start, b.Start) })
	return processes
}

func (l *podLook) startOf(process proc.Process) time.Time {
	return l.Clock.FromBoot(time.Duration(process.Start) * fact.Tick)
}

func (c *running) topOf(pid int) int {
	for range c.processes { // bounded: parents read at different moments could loop
		if _, inside := c.parents[c.parents[pid]]; !inside {
			break
		}
		pid = c.parents[pid]
	}
	return pid
}

// container reads a container's mounts. It sets found.table unless there is no more to read of it.
func (l *podLook) container(id string, found *running) (fact.ContainerScan, bool) {
	processes := found.processes
	found.parents = make(map[int]int, len(processes))
	for _, process := range processes {
		found.parents[process.PID] = process.Parent
	}
	at := slices.IndexFunc(processes, func(p proc.Process) bool { return found.topOf(p.PID) == p.PID })
	if at < 0 {
		return fact.ContainerScan{}, false
	}
	first := processes[at]
	c := fact.ContainerScan{
		ID:        id,
		First:     fact.ProcessID{PID: first.PID, Start: first.Start},
		StartedAt: l.startOf(first),
	}
	c.Sandbox = slices.ContainsFunc(processes, l.isSandbox)
	// Mount tables are the dearest part of a look, and every pod has a pause container.
	if l.before.pause == c.First {
		l.pause, c.Infra = c.First, true
		return c, true
	}

	table, err := mounts.Read(l.Proc.Path(first.PID, "mountinfo"))
	if err != nil {
		// A process that is exiting has no mount namespace, and answers EINVAL.
		if _, gone := l.Proc.Stat(first.PID); gone != nil {
			return c, false
		}
		c.Unread = err.Error()
		return c, true
	}
	c.Name = l.containerName(&c, first, table)
	if !c.Sandbox {
		c.Mounts = l.mountsOf(&c, table)
		c.Storage, c.Nested = storageOf(table, c.Mounts), nestedIn(table, c.Mounts)
		l.placeLocalVolumes(c.Name, table)
	}
	if c.Name == "" && !c.Sandbox {
		c.Infra = first.Name == "pause" || len(c.Mounts)+len(c.Storage) == 0 && !l.seesHost(table)
		if first.Name == "pause" && len(c.Mounts)+len(c.Storage) == 0 {
			l.pause = c.First
		}
		if c.Infra {
			return c, true
		}
		c.Name = l.logs.OnlyContainer(l.query.UID)
	}
	if cuts, asked := l.query.Variables[id]; asked && !c.Sandbox {
		c.Variables = l.Proc.Variables(first.PID, l.Key, cuts)
	}
	found.table = table
	return c, true
}

func (l *podLook) readProcesses(c *running) {
	for _, process := range c.processes {
		scan, err := l.process(process, c.ContainerScan)
		if disk.IsGone(err) {
			continue
		} else if err != nil {
			c.Unread = err.Error()
			l.warnUnread(c.Unread)
		}
		// A subshell keeps its script's name, and closes the file.
		scan.Script = scan.Script || slices.ContainsFunc(c.Processes, func(parent fact.ProcessScan) bool {
			return parent.Script && parent.PID == scan.Parent && parent.Name == scan.Name
		})
		// With a shared PID namespace, the pod's pause container adopts a daemon.
		top := c.topOf(process.PID)
		scan.Outsider = top != c.First.PID && l.census.PodOf(c.parents[top]) != l.query.UID
		c.Processes = append(c.Processes, scan)
	}
}

// seesHost says whether a process reaches the volumes by the host's own paths.
func (l *podLook) seesHost(table *mounts.Table) bool {
	return table.Origin(l.pods.Dir) == l.pods.Mounts.Origin(l.pods.Dir)
}

func (l *podLook) containerName(c *fact.ContainerScan, first proc.Process, table *mounts.Table) string {
	// The kubelet binds containers/NAME/x into each container, for its last words.
	for _, m := range table.All {
		if _, rest, ok := strings.Cut(m.Root, "/"+l.query.UID+"/containers/"); ok {
			name, _, _ := strings.Cut(rest, "/")
			return strings.Clone(name)
		}
	}
	// The pause container has neither, and listing the log links for it every time is costly.
	name, asked := l.before.names[c.ID]
	if first.Name != "pause" && (!asked || name == "" && l.Clock.Now().Sub(c.StartedAt) < time.Minute) {
		name = l.logs.Container(c.ID)
	}
	l.names[c.ID] = name
	return name
}

// isSandbox knows the host side of Kata Containers and gVisor.
func (l *podLook) isSandbox(process proc.Process) bool {
	name := process.Name
	if name == "exe" { // runsc starts its parts from /proc/self/exe
		name = l.Proc.Command(process.PID)
	}
	return slices.ContainsFunc([]string{"qemu-", "cloud-hyperviso", "firecracker", "virtiofsd", "runsc", "gvisor"},
		func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
