package plugin

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/fact"
)

// A starting kubelet deletes every socket in its device-plugins directory. A plugin
// has to notice, and to register again with a new one.

// kubeletSocket is the kubelet's own socket in that directory.
const kubeletSocket = "kubelet.sock"

// usualDeviceDir is where the kubelet keeps that directory whatever its root, unless its distribution has moved it.
const usualDeviceDir = "/var/lib/kubelet/device-plugins"

func (r *Registry) deviceDir() string { return filepath.Join(r.KubeletRoot, "device-plugins") }

// mayBeDevice goes by the path that a listener has bound, so that no other socket's directory is touched.
func mayBeDevice(bound string, deviceFiles map[string]fs.FileInfo) bool {
	name := filepath.Base(bound)
	listed := slices.ContainsFunc(slices.Collect(maps.Keys(deviceFiles)),
		func(path string) bool { return filepath.Base(path) == name })
	return name != kubeletSocket && (listed || strings.Contains(filepath.Dir(bound), "device-plugin"))
}

// isDevice says whether a listener has its socket beside that of the node's kubelet, and not of one inside a pod.
func (r *Registry) isDevice(pid int, bound string) bool {
	beside, err := r.Proc.StatAs(pid, filepath.Join(filepath.Dir(bound), kubeletSocket))
	if err != nil || filepath.Base(bound) == kubeletSocket {
		return false
	}
	// SameFile is false for one that is missing.
	underRoot, _ := os.Stat(filepath.Join(r.deviceDir(), kubeletSocket))
	usual, _ := r.Proc.StatAs(1, filepath.Join(usualDeviceDir, kubeletSocket))
	return os.SameFile(beside, underRoot) || os.SameFile(beside, usual)
}

// lostDevices lists the sockets of the device plugins that have none left on disk.
// One that has any has noticed the restart, and may only have left an old listener open.
func (r *Registry) lostDevices() (lost []fact.Plugin) {
	hasSocket := map[int]bool{}
	for _, l := range r.devices {
		if _, err := r.Proc.StatAs(l.process.PID, l.bound); !errors.Is(err, fs.ErrNotExist) {
			hasSocket[l.process.PID] = true
		}
	}
	for _, l := range r.devices {
		if !hasSocket[l.process.PID] && r.isDevice(l.process.PID, l.bound) {
			path := filepath.Join(r.deviceDir(), filepath.Base(l.bound))
			lost = append(lost, fact.Plugin{Path: path, Device: true, Listening: true, Listener: new(l.process)})
		}
	}
	slices.SortFunc(lost, func(a, b fact.Plugin) int { return strings.Compare(a.Path, b.Path) })
	return lost
}
