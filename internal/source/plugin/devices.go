package plugin

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/fact"
)

// A starting kubelet deletes every socket in its device-plugins directory. A plugin
// has to notice, and to register again with a new one.

// kubeletSocket is the kubelet's own socket in that directory.
const kubeletSocket = "kubelet.sock"

// deviceDir is only a hint. The kubelet keeps that directory in /var/lib/kubelet whatever its root.
func (r *Registry) deviceDir() string { return filepath.Join(r.KubeletRoot, "device-plugins") }

// mayBeDevice goes by the path that a listener has bound, so that no other socket's directory is touched.
func mayBeDevice(bound string, deviceFiles map[string]fs.FileInfo) bool {
	name := filepath.Base(bound)
	listed := slices.ContainsFunc(slices.Collect(maps.Keys(deviceFiles)),
		func(path string) bool { return filepath.Base(path) == name })
	return name != kubeletSocket && (listed || strings.Contains(filepath.Dir(bound), "device-plugin"))
}

// isDevice says whether a listener has its socket beside the kubelet's.
func (r *Registry) isDevice(pid int, bound string) bool {
	info, err := r.Proc.StatAs(pid, filepath.Join(filepath.Dir(bound), kubeletSocket))
	return err == nil && info.Mode().Type() == fs.ModeSocket && filepath.Base(bound) != kubeletSocket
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
