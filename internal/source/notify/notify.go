// Package notify follows the pods directory and the plugin registry with one
// inotify instance.
package notify

import (
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/fsnotify/fsnotify"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/layout"
)

// Watcher is safe for concurrent use. Without an instance or enough watches it
// reports less, and the scans make up for it more slowly.
type Watcher struct {
	clock   *clock.Clock
	log     *slog.Logger
	inotify *fsnotify.Watcher
	pods    atomic.Pointer[string]
	warn    sync.Once
	refused func()
}

// New opens the instance. It calls refused for each watch that it cannot set.
func New(clock *clock.Clock, log *slog.Logger, refused func()) *Watcher {
	w := &Watcher{clock: clock, log: log, refused: refused}
	var err error
	w.inotify, err = fsnotify.NewWatcher()
	if err != nil {
		log.Warn("no inotify instance, so changes are found more slowly: raise fs.inotify.max_user_instances", "error",
			err)
		refused()
	}
	return w
}

// SetPods says which directory is the pods directory.
func (w *Watcher) SetPods(dir string) { w.pods.Store(&dir) }

// Watch follows a directory until it is deleted. Calling it again is cheap, and
// moves the watch to a filesystem that has been mounted there since.
func (w *Watcher) Watch(dir string) {
	if w.inotify == nil {
		return
	}
	// Any other error means that the directory is gone, or unreadable to scans too.
	if err := w.inotify.Add(dir); errors.Is(err, syscall.ENOSPC) {
		w.refused()
		w.warn.Do(func() {
			w.log.Warn("out of inotify watches, so changes are found more slowly: raise fs.inotify.max_user_watches")
		})
	}
}

// Close ends Run.
func (w *Watcher) Close() {
	if w.inotify != nil {
		w.inotify.Close()
	}
}

// Run reports what happens under the pods directory, and calls elsewhere for
// anything in another watched directory.
func (w *Watcher) Run(report func(fact.Fact), elsewhere func()) {
	for w.inotify != nil {
		select {
		case event, open := <-w.inotify.Events:
			if !open {
				return
			}
			w.translate(event, report, elsewhere)
		case _, open := <-w.inotify.Errors:
			if !open {
				return
			}
			// The kernel does not say how many events an overflow cost.
			report(fact.Lost{Via: fact.Inotify, At: w.clock.Now(), Count: 1})
			elsewhere()
		}
	}
}

func (w *Watcher) translate(event fsnotify.Event, report func(fact.Fact), elsewhere func()) {
	pods := w.pods.Load()
	if pods == nil || !event.Has(fsnotify.Create|fsnotify.Remove|fsnotify.Rename) {
		return
	}
	relative, inPods := strings.CutPrefix(event.Name, *pods+"/")
	if !inPods {
		elsewhere()
		return
	}
	path, ok := layout.Parse(relative)
	if !ok || path.Inside == layout.TmpLink && event.Has(fsnotify.Rename) {
		return
	}
	call := fact.PathCall{Via: fact.Inotify, At: w.clock.Now(), Path: path}
	// inotify does not name the call, but the atomic writer's names do.
	switch isDir := path.Inside == "" || layout.IsGeneration(path.Inside); {
	case !event.Has(fsnotify.Create) && isDir:
		call.Step = fact.Rmdir
	case !event.Has(fsnotify.Create):
		call.Step = fact.Unlink
	case isDir:
		call.Step = fact.Mkdir
	case path.Inside == layout.DataLink:
		call.Step = fact.Rename
	default:
		call.Step = fact.Symlink
	}
	report(call)
}
