//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	burstsPerSecond = 100
	// mostHogged ends a hog that runs without a small limit of its own.
	mostHogged = 256
)

type mode struct {
	help           string
	start          func(*app)
	onEvent        func(*app, event)
	onTick         func(*app)
	skipsFirstRead bool
	holds          bool
	floods         bool
	usesRing       bool
}

var modes = map[string]mode{
	"idle":        {help: "never opens anything", skipsFirstRead: true},
	"read-once":   {help: "reads at start, then only on SIGHUP"},
	"per-request": {help: "opens nothing until SIGHUP, which stands for a request", skipsFirstRead: true},

	"poll": {help: "reads every --interval", onTick: (*app).read},
	"poll-stat": {
		help:   "polls the file's mtime, and reads it when that changes",
		start:  noteFileTime,
		onTick: readIfFileChanged,
	},
	"poll-link": {
		help:   "polls the link's own mtime, which a swap never changes",
		start:  noteLinkTime,
		onTick: readIfLinkChanged,
	},

	"watch-once": {
		help:    "watches the file, reloads when the watch ends, never re-arms",
		start:   watchFile,
		onEvent: readAtEnd,
	},
	"watch-and-poll": {
		help:    "watch-once, and also reads every --interval",
		start:   watchFile,
		onEvent: readAtEnd,
		onTick:  (*app).read,
	},
	"watch-writes": {help: "watches the file and acts only on writes", start: watchFile, onEvent: readOnWrite},
	"rearm": {
		help:    "watches the file and re-adds the watch, retrying until it works",
		start:   watchFile,
		onEvent: rearm,
		onTick:  retryWatch,
	},
	"rearm-once": {help: "watches the file and tries once to re-add the watch", start: watchFile, onEvent: rearm},
	"watch-link": {help: "watches the key's link without following it", start: watchLink, onEvent: readOnWrite},
	"hold":       {help: "watches the file and keeps it open", start: watchFile, onEvent: rearm, holds: true},

	"watch-dir": {
		help:    "watches the directory and reloads when ..data is replaced",
		start:   watchDir,
		onEvent: readOnSwap,
	},
	"watch-dir-key": {
		help:    "watches the directory and ignores events not named after the file",
		start:   watchDir,
		onEvent: readOnOwnName,
	},
	"watch-dir-writes": {
		help:    "watches the directory for writes only, which a swap never makes",
		start:   watchDirWrites,
		onEvent: readOnWrite,
	},
	"ring": {
		help:     "watch-dir, opening the file through io_uring",
		start:    watchDir,
		onEvent:  readOnSwap,
		usesRing: true,
	},
	"sidecar": {
		help:           "watches the directory, never reads, sends SIGHUP to --pid-file",
		start:          watchDir,
		onEvent:        signalOnSwap,
		skipsFirstRead: true,
	},

	"read-all": {
		help:           "watches the directory of --file, and reads every file there at start and at each swap",
		start:          func(a *app) { watchDir(a); readAll(a) },
		onEvent:        readAllOnSwap,
		skipsFirstRead: true,
	},
	"exit-on-swap": {
		help:    "watches the directory and exits when ..data is replaced",
		start:   watchDir,
		onEvent: exitOnSwap,
	},

	"open-all": {
		help:           "opens every file that matches the pattern --file, over and over",
		onTick:         openAll,
		floods:         true,
		skipsFirstRead: true,
	},
	"rename-flood": {
		help:           "renames --file to and fro, --rate times a second",
		onTick:         renameBurst,
		floods:         true,
		skipsFirstRead: true,
	},
	"open-loop": {help: "opens the file --rate times a second", onTick: openBurst, floods: true},
	"watch-flood": {
		help:   "adds and removes a watch on the file --rate times a second",
		onTick: watchBurst,
		floods: true,
	},
	"hog-watches": {
		help:           "watches the entries of the directory --file, until it has 256",
		start:          hogWatches,
		skipsFirstRead: true,
	},
	"hog-instances": {help: "makes inotify instances until refused", start: hogInstances, skipsFirstRead: true},
}

func watchFile(a *app) { a.watch(a.file, fsnotifyMask) }
func watchLink(a *app) { a.watch(a.file, fsnotifyMask|unix.IN_DONT_FOLLOW) }
func watchDir(a *app)  { a.watch(filepath.Dir(a.file), fsnotifyMask) }

func watchDirWrites(a *app) { a.watch(filepath.Dir(a.file), unix.IN_MODIFY|unix.IN_CLOSE_WRITE) }

func (e event) endsWatch() bool { return e.mask&unix.IN_IGNORED != 0 }
func (e event) isSwap() bool    { return e.mask&unix.IN_MOVED_TO != 0 && e.name == "..data" }

func readAtEnd(a *app, e event) {
	if e.endsWatch() {
		a.read()
	}
}

func readOnWrite(a *app, e event) {
	if e.mask&unix.IN_MODIFY != 0 {
		a.read()
	}
}

func readOnSwap(a *app, e event) {
	if e.isSwap() {
		a.read()
	}
}

func readOnOwnName(a *app, e event) {
	if e.name == filepath.Base(a.file) {
		a.read()
	}
}

func rearm(a *app, e event) {
	if e.endsWatch() {
		a.watching = false
		retryWatch(a)
	}
}

func retryWatch(a *app) {
	if !a.watching && a.watch(a.file, fsnotifyMask) {
		a.read()
	}
}

// timeChanged notes the file's time as stat or lstat gives it.
func (a *app) timeChanged(stat func(string) (os.FileInfo, error)) bool {
	before := a.modTime
	if info, err := stat(a.file); err == nil {
		a.modTime = info.ModTime()
	}
	return !a.modTime.Equal(before)
}

func noteLinkTime(a *app) { a.timeChanged(os.Lstat) }
func noteFileTime(a *app) { a.timeChanged(os.Stat) }

func readIfLinkChanged(a *app) {
	if a.timeChanged(os.Lstat) {
		a.read()
	}
}

func readIfFileChanged(a *app) {
	if a.timeChanged(os.Stat) {
		a.read()
	}
}

func signalOnSwap(a *app, e event) {
	if !e.isSwap() {
		return
	}
	if err := hangUp(a.pidFile); err != nil {
		fmt.Println("signal-failed", err)
		return
	}
	fmt.Println("signalled")
}

func hangUp(pidFile string) error {
	content, err := os.ReadFile(pidFile)
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(string(content))
	if err != nil {
		return err
	}
	return unix.Kill(pid, unix.SIGHUP)
}

func openBurst(a *app) {
	a.burst(func() {
		if fd, err := unix.Open(a.file, unix.O_RDONLY, 0); err == nil {
			unix.Close(fd)
		}
	})
}

func watchBurst(a *app) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if err != nil {
		fmt.Println("watch-failed", a.file, errnoName(err))
		return
	}
	defer unix.Close(fd)
	a.burst(func() {
		if wd, err := unix.InotifyAddWatch(fd, a.file, fsnotifyMask); err == nil {
			_, _ = unix.InotifyRmWatch(fd, uint32(wd)) // A swap may have ended it already.
		}
	})
}

// burst makes one tick's share of the calls, and prints "calls TOTAL" after
// each second's worth.
func (a *app) burst(call func()) {
	for range max(a.rate/burstsPerSecond, 1) {
		call()
		if a.calls++; a.calls%a.rate == 0 {
			fmt.Println("calls", a.calls)
		}
	}
}

func hogWatches(a *app) {
	entries, _ := filepath.Glob(a.file + "/*") // An empty hog shows in its output.
	held := 0
	for _, entry := range entries {
		if held < mostHogged && a.watch(entry, unix.IN_DELETE_SELF|unix.IN_DONT_FOLLOW) {
			held++
		}
	}
}

func hogInstances(a *app) {
	for range mostHogged {
		if !a.addWatcher() {
			return
		}
	}
}
