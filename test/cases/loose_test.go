//go:build linux

package cases

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// Ways to put /source/next at /config/$1. Each first compares, as Vault's agent does.
const (
	byRename = `cmp -s /source/next /config/%[1]s; cp /source/next /config/.new && mv /config/.new /config/%[1]s`
	inPlace  = `cmp -s /source/next /config/%[1]s; cat /source/next >/config/%[1]s`
)

// renewer is a sidecar that writes one file of the emptyDir "config", from a source that the agent does not see.
type renewer struct {
	*sim.Container
	s      *scene
	dir    sim.EmptyDir
	source string
	writes int
}

func (s *scene) renewer(dir sim.EmptyDir, way, file, content string) *renewer {
	s.Helper()
	r := &renewer{s: s, dir: dir, source: sim.TempDir(s), writes: 1}
	writeFile(s, r.source+"/next", content)
	r.Container = s.pod.Start(s, sim.ContainerSpec{
		Name: "renewer", Command: onHangup(fmt.Sprintf(way, file)),
		Mounts: []sim.Mount{dir.At("/config"), {HostPath: r.source, Path: "/source"}},
	})
	r.WaitLine(s, "done 1")
	return r
}

func (r *renewer) write(content string) {
	r.s.Helper()
	writeFile(r.s, r.source+"/next", content)
	r.writes++
	r.Signal(r.s, unix.SIGHUP)
	r.WaitLine(r.s, fmt.Sprint("done ", r.writes))
}

func (s *scene) reader(mode, file string, mounts ...sim.Mount) *sim.Container {
	s.Helper()
	return s.pod.Start(s, sim.ContainerSpec{Command: sim.App(mode, "/config/"+file), Mounts: mounts})
}

func writeFile(t agenttest.T, path, content string) {
	t.Helper()
	agenttest.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	agenttest.Must(t, os.WriteFile(path, []byte(content), 0o644))
}

func replaceFile(t agenttest.T, path, content string) {
	t.Helper()
	writeFile(t, path+".new", content)
	agenttest.Must(t, os.Rename(path+".new", path))
}

// hasKeys waits until the pod's volumes have exactly these keys, as VOLUME/KEY.
func (s *scene) hasKeys(want ...string) {
	s.Helper()
	agenttest.Eventually(s, func() error {
		var have []string
		for _, v := range s.agent.Volumes(s, s.pod.Name) {
			for _, key := range v.Keys {
				have = append(have, v.Name+"/"+key.Name)
			}
		}
		if !slices.Equal(have, want) {
			return fmt.Errorf("the agent follows %q, want %q", have, want)
		}
		return nil
	})
}

// changed waits until the volume "config" has had so many rollouts.
func (s *scene) changed(times int) api.Volume {
	s.Helper()
	return s.agent.WaitVolume(s, s.pod.Name, "config", func(v api.Volume) error {
		if len(v.Rollouts) != times {
			return fmt.Errorf("want %d rollouts", times)
		}
		return nil
	})
}

// unopened returns a check that nothing has opened these files since.
func unopened(t agenttest.T, files ...string) (check func()) {
	t.Helper()
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	agenttest.Must(t, err)
	t.Cleanup(func() { unix.Close(fd) })
	for _, file := range files {
		_, err := unix.InotifyAddWatch(fd, file, unix.IN_ACCESS)
		agenttest.Must(t, err)
	}
	return func() {
		t.Helper()
		event := make([]byte, 4096)
		if n, _ := unix.Read(fd, event); n > 0 {
			t.Errorf("%s has been read", files[event[0]-1])
		}
	}
}
