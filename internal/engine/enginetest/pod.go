package enginetest

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/pkg/api"
)

// Dev is the filesystem of every volume.
const Dev fact.Dev = 7

// Files are the keys of a volume or an object.
type Files map[string]string

// Pod is a pod directory.
type Pod struct {
	UID, Name  string
	Volumes    []*Volume
	Containers []*Container
	NoLogs     bool
	Blocker    fact.Blocker
	w          *World
	copies     map[string]*copied
	// pids counts the processes that it has forked.
	pids int
}

// AddPod makes a pod with no volume or container.
func (w *World) AddPod(name string) *Pod {
	p := &Pod{UID: "uid-" + name, Name: name, w: w, copies: map[string]*copied{}}
	w.Pods = append(w.Pods, p)
	return p
}

// Declare publishes the pod in the API. Its volumes come from the ConfigMaps of the same names.
func (p *Pod) Declare(change ...func(*fact.PodSpec)) {
	spec := &fact.PodSpec{
		Dir:       p.UID,
		UID:       p.UID,
		Namespace: "ns",
		Name:      p.Name,
		Running:   true,
		Volumes:   map[string][]fact.Projection{},
	}
	for _, v := range p.Volumes {
		spec.Volumes[v.Name] = []fact.Projection{{Ref: Ref(v.Name)}}
	}
	for _, c := range p.Containers {
		spec.Containers = append(spec.Containers, fact.ContainerSpec{Name: c.Name, ID: c.ID, Running: true})
	}
	for _, f := range change {
		f(spec)
	}
	p.w.publish(fact.PodSpecs{Present: []*fact.PodSpec{spec}})
}

func (p *Pod) scan(at time.Time) *fact.PodScan {
	scan := &fact.PodScan{
		UID:       p.UID,
		At:        at,
		Namespace: "ns",
		Name:      p.Name,
		HasLogs:   !p.NoLogs,
		Modified:  at,
		Repeats:   map[fact.Counter]fact.Repeats{},
	}
	for _, v := range p.Volumes {
		scan.Volumes = append(scan.Volumes, v.VolumeScan)
		scan.Projects = append(scan.Projects,
			fact.Project{Path: v.Dir(), Dev: v.Root.Dev, Readable: true, ID: v.ProjectID, Inherited: v.InheritedID})
	}
	for _, c := range p.Containers {
		scan.Containers = append(scan.Containers, c.scan(scan))
	}
	if len(p.Containers) == 0 {
		scan.Blocker = new(p.Blocker)
	}
	return scan
}

// Volume is a volume's directory.
type Volume struct {
	fact.VolumeScan
	Files                  Files
	Stalled                bool
	ProjectID, InheritedID uint32
	// Lives gives the life of each value that is a credential.
	Lives map[string]*credential.Life
	pod   *Pod
}

// AddVolume makes a ConfigMap volume with its first write.
func (p *Pod) AddVolume(name string, files Files) *Volume {
	return p.AddVolumeOf(layout.ConfigMap, name, files)
}

// AddVolumeOf is AddVolume for any type.
func (p *Pod) AddVolumeOf(kind layout.VolumeType, name string, files Files) *Volume {
	v := &Volume{
		VolumeScan: fact.VolumeScan{
			Name: name,
			Type: kind,
			Root: fact.Inode{Dev: Dev, Number: uint64(1000 + p.w.next())},
		},
		pod: p,
	}
	p.Volumes = append(p.Volumes, v)
	v.Write(files)
	return v
}

// Dir is the volume's path under the pods directory.
func (v *Volume) Dir() string { return v.Type.Dir(v.pod.UID, v.Name) }

// Call reports one call of the kubelet's, as BPF does.
func (v *Volume) Call(step fact.Step, inside string, errno syscall.Errno) {
	v.pod.w.Send(v.call(step, inside, errno))
}

func (v *Volume) call(step fact.Step, inside string, errno syscall.Errno) fact.PathCall {
	place, _ := layout.Parse(path.Join(v.Dir(), inside))
	return fact.PathCall{
		Via:     fact.BPF,
		At:      v.pod.w.Now(),
		Process: api.Process{PID: 9, Name: "kubelet"},
		Step:    step,
		Path:    place,
		Errno:   errno,
	}
}

// NewGeneration names one.
func (v *Volume) NewGeneration() string {
	return fmt.Sprintf("..2026_12_25_00_00_00.%d", v.pod.w.next())
}

// Write makes one atomic write, which both BPF and inotify report.
func (v *Volume) Write(files Files) {
	w, old := v.pod.w, v.Content
	content := &fact.Content{Generation: v.NewGeneration(), Files: map[string]fact.File{}}
	for i, key := range sortedKeys(files) {
		// Inode numbers come round every second swap, as on ext4.
		inode := v.Root.Number*100 + uint64(i)
		if old != nil && old.Files[key].Inode == inode {
			inode += 50
		}
		content.Files[key] = fact.File{
			Digest:     Key.Of([]byte(files[key])),
			Hash:       Key.Both([]byte(files[key])).Hash,
			Mark:       Key.Both([]byte(files[key])).Mark,
			Sealed:     strings.HasPrefix(files[key], "sealed"),
			Credential: v.Lives[files[key]],
			Inode:      inode,
		}
	}
	link := v.call(fact.Symlink, layout.TmpLink, 0)
	link.Target = content.Generation
	calls := []fact.PathCall{v.call(fact.Mkdir, content.Generation, 0), link, v.call(fact.Rename, layout.DataLink, 0)}
	v.Content, v.Files, v.SwappedAt = content, files, w.Node.Now
	if old != nil {
		calls = append(calls, v.call(fact.Rmdir, old.Generation, syscall.ENOTEMPTY),
			v.call(fact.Rmdir, old.Generation, 0))
	}
	for _, c := range v.pod.Containers {
		c.swapped(v)
	}
	for _, call := range calls {
		if w.Node.Traced {
			w.Send(call)
		}
		call.Via, call.Process, call.Target = fact.Inotify, api.Process{}, ""
		if call.Errno == 0 {
			w.Send(call)
		}
	}
}

// ScanWithout is a scan that rests on a list of processes from before one started.
func (p *Pod) ScanWithout(missed *Process) *fact.PodScan {
	scan := p.scan(p.w.Now())
	for i := range scan.Containers {
		c := &scan.Containers[i]
		c.Processes = slices.DeleteFunc(c.Processes,
			func(found fact.ProcessScan) bool { return found.PID == missed.id.PID })
	}
	return scan
}
