// Package plugin looks at the kubelet's plugin registry, and at the sockets of CSI drivers and device plugins.
// Unless told to probe, it talks to no plugin.
package plugin

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/source/disk"
	"github.com/mountsight/mountsight/internal/source/mounts"
	"github.com/mountsight/mountsight/internal/source/proc"
)

const (
	maxSockets = 256
	maxDepth   = 3
	// surveyEvery is how often listeners are sought even though the registry looks the same.
	surveyEvery = 30 * time.Minute
)

// Config says where to look.
type Config struct {
	KubeletRoot string
	Proc        proc.FS
	Mounts      *mounts.Own
	Clock       *clock.Clock
	Log         *slog.Logger
	Watch       func(dir string)
	// Probe allows GetInfo and NodeGetInfo.
	Probe bool
}

// Registry follows the plugins. Only Run may not be called concurrently.
type Registry struct {
	Config
	dir     string
	changed chan struct{}
	// csiNode counts the changes to CSINode, after which a driver's old answer may be out of date.
	csiNode atomic.Int64

	sockets   map[string]socket
	listeners map[string]listener
	// devices are the device plugins' listeners, by their descriptors' links.
	devices    map[string]listener
	surveyedAt time.Time
	answers    map[string]*answer
}

// socket identifies one creation of a socket file.
type socket struct {
	inode   uint64
	created time.Time
}

// New returns a registry that has not looked yet.
func New(config Config) *Registry {
	return &Registry{
		Config: config, dir: filepath.Join(config.KubeletRoot, "plugins_registry"),
		changed: make(chan struct{}, 1), answers: map[string]*answer{}, devices: map[string]listener{},
	}
}

// Changed asks for a look now.
func (r *Registry) Changed() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// CSINodeChanged makes the drivers' answers out of date.
func (r *Registry) CSINodeChanged() {
	r.csiNode.Add(1)
	r.Changed()
}

// Run reports the plugins at every change and every interval, until ctx ends.
func (r *Registry) Run(ctx context.Context, interval time.Duration, report func(fact.Fact)) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		report(r.look(ctx))
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-r.changed:
			// Let a bind be followed by its listen, and a burst pass.
			time.Sleep(50 * time.Millisecond)
		}
	}
}

func (r *Registry) look(ctx context.Context) fact.Plugins {
	plugins := fact.Plugins{At: r.Clock.Now()}
	files, deviceFiles := map[string]fs.FileInfo{}, map[string]fs.FileInfo{}
	if !r.list(r.dir, 0, files) {
		return plugins
	}
	r.list(r.deviceDir(), maxDepth, deviceFiles)
	r.updateListeners(files, deviceFiles)

	for path, info := range files {
		plugin := fact.Plugin{
			Path:        path,
			Exists:      true,
			CreatedAt:   r.Clock.FromWall(info.ModTime()),
			Uncontacted: r.uncontacted(path, info),
		}
		// A listener can be out of sight. If it is there after all, it sees a connection that says nothing.
		_, found := r.listeners[path]
		plugin.Listening = found || !refuses(path)
		plugins.Items = append(plugins.Items, plugin)
	}
	for path := range r.listeners {
		if files[path] == nil {
			plugins.Items = append(plugins.Items, fact.Plugin{Path: path, Listening: true})
		}
	}
	slices.SortFunc(plugins.Items, func(a, b fact.Plugin) int { return cmp.Compare(a.Path, b.Path) })
	answers := map[string]*answer{}
	for i := range plugins.Items {
		r.describe(ctx, &plugins.Items[i], answers)
	}
	r.answers, plugins.Items = answers, append(plugins.Items, r.lostDevices()...)
	return plugins
}

// list follows the kubelet: it descends, and skips hidden names and other files.
func (r *Registry) list(dir string, depth int, files map[string]fs.FileInfo) bool {
	r.Watch(dir)
	entries, err := disk.Entries(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), ".") || len(files) >= maxSockets:
		case entry.IsDir() && depth < maxDepth:
			r.list(path, depth+1, files)
		case entry.Type() == fs.ModeSocket:
			if info, err := entry.Info(); err == nil {
				files[path] = info
			}
		}
	}
	return err == nil
}

// uncontacted relies on connect(2) touching the socket's access time.
func (r *Registry) uncontacted(path string, info fs.FileInfo) bool {
	table, err := r.Mounts.Table()
	resolved, resolveErr := filepath.EvalSymlinks(path)
	accessed := time.Unix(info.Sys().(*syscall.Stat_t).Atim.Unix())
	return err == nil && resolveErr == nil && !table.Holding(resolved).NoAtime && !accessed.After(info.ModTime())
}

func refuses(path string) bool {
	conn, err := net.DialTimeout("unix", path, time.Second)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

// describe works out which CSI driver, if any, is behind a registration socket.
func (r *Registry) describe(ctx context.Context, plugin *fact.Plugin, answers map[string]*answer) {
	// node-driver-registrar names its socket after the driver. So do DRA plugins,
	// which are not in CSINode, so it takes a driver's socket to be sure.
	name := strings.TrimSuffix(strings.TrimSuffix(filepath.Base(plugin.Path), ".sock"), "-reg")
	var endpoint string
	if l, ok := r.listeners[plugin.Path]; ok {
		plugin.Listener = &l.process
		endpoint = r.Proc.Flag(l.process.PID, "kubelet-registration-path")
	}
	if usual := filepath.Join(r.KubeletRoot, "plugins", name, "csi.sock"); endpoint == "" && isSocket(usual) {
		endpoint = usual
	}
	var a *answer
	if r.Probe && plugin.Exists && plugin.Listening && !plugin.Uncontacted {
		a = r.identify(ctx, plugin.Path)
		if answers[plugin.Path] = a; a.identified {
			name, endpoint = a.name, a.endpoint
		}
	}
	if endpoint == "" {
		return
	}
	plugin.Driver = name
	endpoint = r.ownPath(endpoint)
	info, err := os.Lstat(endpoint)
	if err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	plugin.DriverStartedAt = r.Clock.FromWall(info.ModTime())
	if a != nil {
		plugin.Reported = r.nodeInfo(ctx, a, endpoint, socketOf(info))
	}
}

// ownPath translates the kubelet's path to a driver's socket. It keeps the path
// under the kubelet root: a registrar must not steer the agent to other sockets.
func (r *Registry) ownPath(endpoint string) string {
	_, rest, ok := strings.Cut(filepath.Clean(strings.TrimPrefix(endpoint, "unix://")), "/plugins/")
	if own := filepath.Clean(endpoint); strings.HasPrefix(own, r.KubeletRoot+"/") {
		return own
	} else if !ok {
		return ""
	}
	return filepath.Join(r.KubeletRoot, "plugins", rest)
}

func isSocket(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().Type() == fs.ModeSocket
}

func socketOf(info fs.FileInfo) socket { return socket{disk.InodeOf(info), info.ModTime()} }
