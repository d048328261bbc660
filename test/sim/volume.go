//go:build linux

package sim

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/mountsight/mountsight/test/agenttest"
)

// VolumeType is the end of the name of a volume plugin's directory.
type VolumeType string

// Types of volume. All but ConfigMap are on a tmpfs of their own.
const (
	ConfigMap   VolumeType = "configmap"
	Secret      VolumeType = "secret"
	Projected   VolumeType = "projected"
	DownwardAPI VolumeType = "downward-api"
	// CSI is a driver's volume that uses ..data. It has no heartbeat.
	CSI VolumeType = "csi"
)

// TmpfsSize is the size of a volume's tmpfs, small enough to Fill.
const TmpfsSize = "8m"

// Volume is one volume of a pod.
type Volume struct {
	Name string
	Type VolumeType
	// Dir is the directory that holds ..data.
	Dir string

	pod *Pod

	mu       sync.Mutex
	files    Files
	mode     fs.FileMode
	present  bool
	stalled  bool
	nextSync *time.Timer
}

// AddVolume sets up a volume and makes its first write.
func (p *Pod) AddVolume(t agenttest.T, kind VolumeType, name string, files Files) *Volume {
	t.Helper()
	v := p.AddEmptyVolume(t, kind, name)
	v.Update(t, files)
	return v
}

// AddEmptyVolume sets up a volume, as far as the point where the kubelet gives
// it a quota. Update makes its first write.
func (p *Pod) AddEmptyVolume(t agenttest.T, kind VolumeType, name string) *Volume {
	t.Helper()
	v := &Volume{
		Name:    name,
		Type:    kind,
		Dir:     filepath.Join(p.Dir, "volumes", "kubernetes.io~"+string(kind), name),
		pod:     p,
		stalled: true,
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	// As on a real node, the syncs are spread over the period.
	v.nextSync = time.AfterFunc(rand.N(p.node.syncPeriod), v.resync)
	if kind == CSI {
		v.Dir = filepath.Join(v.Dir, "mount")
	}
	p.volumes = append(p.volumes, v)
	agenttest.Must(t, v.setUp())
	return v
}

func (v *Volume) setUp() error {
	if v.present {
		return nil
	}
	if err := errors.Join(os.MkdirAll(v.Dir, 0o777), os.Chmod(v.Dir, 0o777)); err != nil {
		return err
	}
	if v.Type != ConfigMap && !v.pod.node.plain {
		if err := mountTmpfs(v.Dir, TmpfsSize); err != nil {
			return err
		}
	}
	v.present = true
	if v.Type == CSI {
		metadata := `{"driverName":"secrets.sim.test","specVolID":"` + v.Name + `","volumeLifecycleMode":"Ephemeral"}`
		return os.WriteFile(filepath.Join(v.Dir, "..", "vol_data.json"), []byte(metadata), 0o644)
	}
	return touch(filepath.Join(v.pod.Dir, "plugins", "kubernetes.io~empty-dir", "wrapped_"+v.Name, "ready"))
}

// Update syncs the volume with new content, which must work. It also resumes
// the heartbeat, and sets the volume up again after TearDown.
func (v *Volume) Update(t agenttest.T, files Files) {
	t.Helper()
	agenttest.Must(t, v.TryUpdate(files))
}

// TryUpdate is an Update that may fail. The volume then stays as the writer left
// it, and stalls as if the kubelet were backing off. A real kubelet would go on
// to TearDown.
func (v *Volume) TryUpdate(files Files) error { return v.write(files, 0) }

// Interrupt is an Update during which the kubelet dies. The volume stalls.
func (v *Volume) Interrupt(t agenttest.T, files Files, at Step) {
	t.Helper()
	agenttest.Must(t, v.write(files, at))
}

func (v *Volume) write(files Files, stopAt Step) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.files = files
	err := v.setUp()
	if err == nil {
		err = Writer{Dir: v.Dir, Mode: v.mode, StopAt: stopAt}.Write(files)
	}
	v.stalled = err != nil || stopAt != 0
	return err
}

func (v *Volume) resync() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.nextSync == nil || v.Type == CSI {
		return
	}
	v.nextSync.Reset(v.pod.node.syncPeriod)
	// Tests sync hundreds of times as often as a kubelet, which is too often to read thousands of files.
	const manyFiles = 1000
	switch {
	case v.stalled || v.pod.node.stopped.Load():
	case len(v.files) > manyFiles:
		_, err := os.Readlink(filepath.Join(v.Dir, "..data"))
		v.stalled = err != nil
	default:
		v.stalled = Writer{Dir: v.Dir, Mode: v.mode}.Write(v.files) != nil
	}
}

func (v *Volume) abandon() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.nextSync.Stop()
	v.nextSync = nil
}

// Stall ends the volume's heartbeat until the next Update.
func (v *Volume) Stall() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.stalled = true
}

// SetMode sets the mode of the files of later updates.
func (v *Volume) SetMode(mode fs.FileMode) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.mode = mode
}

// TearDown unmounts and removes the volume, as the kubelet does after any
// failed write, even under a running container.
func (v *Volume) TearDown() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.stalled, v.present = true, false
	return removeTree(v.Dir)
}

// Generation returns the name of the current timestamped directory. It does not
// look like a heartbeat.
func (v *Volume) Generation(t agenttest.T) string {
	t.Helper()
	dir, err := os.OpenRoot(v.Dir)
	agenttest.Must(t, err)
	defer dir.Close()
	generation, err := dir.Readlink("..data")
	agenttest.Must(t, err)
	return generation
}

// At mounts the whole volume at a path in a container.
func (v *Volume) At(path string) Mount { return Mount{Path: path, volume: v} }

// SubPathAt mounts one file or directory of the volume at a path in a container.
func (v *Volume) SubPathAt(subPath, path string) Mount {
	return Mount{Path: path, volume: v, subPath: subPath}
}

// EmptyDir is a directory that a pod's containers can share and write to.
type EmptyDir struct{ Dir string }

// AddEmptyDir makes one.
func (p *Pod) AddEmptyDir(t agenttest.T, name string) EmptyDir {
	t.Helper()
	dir := filepath.Join(p.Dir, "volumes", "kubernetes.io~empty-dir", name)
	mkdirs(t, dir)
	return EmptyDir{dir}
}

// At mounts it at a path in a container.
func (d EmptyDir) At(path string) Mount { return Mount{HostPath: d.Dir, Path: path} }

// ManyFiles has "k" and this many keys in all. The others are empty, and their names end in the suffix.
func ManyFiles(count int, k, suffix string) Files {
	files := Files{"k": k}
	for i := 1; i < count; i++ {
		files[fmt.Sprint("key-", i, "-", suffix)] = ""
	}
	return files
}
