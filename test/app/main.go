//go:build linux

// Command app imitates the ways in which applications follow a mounted file,
// good and bad. It prints one line for each thing that it does:
//
//	read PATH "CONTENT"      (the first 64 bytes)
//	read-failed PATH ERRNO
//	watch PATH
//	watch-failed PATH ERRNO
//	event NAME MASK
//	ready                    (the first read and watch are done)
//
// In every mode SIGHUP makes it read the file, and SIGUSR1 mends it: it drops
// its watches and open files, behaves as watch-dir from then on, and prints
// "mended". SIGUSR2 stops its polling or flooding, and it prints "paused".
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

type app struct {
	file     string
	pidFile  string
	interval time.Duration
	rate     int

	mode     mode
	events   chan event
	watchers []*watcher
	held     *os.File
	watching bool
	calls    int
	modTime  time.Time
}

func main() {
	a := &app{events: make(chan event)}
	name := flag.String("mode", "read-once", "how to follow the file; see below")
	flag.StringVar(&a.file, "file", "", "the file to follow")
	flag.StringVar(&a.pidFile, "pid-file", "", "where to write this PID; a sidecar signals the PID that it finds there")
	flag.DurationVar(&a.interval, "interval", 1100*time.Millisecond, "time between polls")
	flag.IntVar(&a.rate, "rate", 100_000, "calls a second in open-loop and watch-flood")
	flag.Usage = usage
	flag.Parse()
	if err := a.run(*name); err != nil {
		fmt.Fprintln(os.Stderr, "app:", err)
		os.Exit(1)
	}
}

func usage() {
	flag.PrintDefaults()
	fmt.Fprintln(os.Stderr, "\nModes:")
	for _, name := range slices.Sorted(maps.Keys(modes)) {
		fmt.Fprintf(os.Stderr, "  %-15s %s\n", name, modes[name].help)
	}
}

func (a *app) run(name string) error {
	m, ok := modes[name]
	if !ok {
		return fmt.Errorf("unknown mode %q: --help lists them", name)
	}
	if a.file == "" && name != "idle" {
		return errors.New("--file is required")
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTERM, unix.SIGINT)
	if a.pidFile != "" && name != "sidecar" {
		if err := os.WriteFile(a.pidFile, []byte(strconv.Itoa(os.Getpid())), 0o644); err != nil {
			return err
		}
	}
	if m.floods {
		a.interval = time.Second / burstsPerSecond
	}
	a.enter(m)
	fmt.Println("ready")

	ticker := time.NewTicker(a.interval)
	if m.onTick == nil {
		ticker.Stop()
	}
	for {
		select {
		case e := <-a.events:
			fmt.Printf("event %q %#x\n", e.name, e.mask)
			if a.mode.onEvent != nil {
				a.mode.onEvent(a, e)
			}
		case <-ticker.C:
			a.mode.onTick(a)
		case s := <-signals:
			switch s {
			case unix.SIGHUP:
				a.read()
			case unix.SIGUSR1:
				ticker.Stop()
				a.release()
				a.enter(modes["watch-dir"])
				fmt.Println("mended")
			case unix.SIGUSR2:
				ticker.Stop()
				fmt.Println("paused")
			default:
				return nil
			}
		}
	}
}

// enter watches before it reads, so that no change falls between the two.
func (a *app) enter(m mode) {
	a.mode = m
	if m.start != nil {
		m.start(a)
	}
	if !m.skipsFirstRead {
		a.read()
	}
}

func (a *app) release() {
	for _, w := range a.watchers {
		w.close()
	}
	a.watchers = nil
	if a.held != nil {
		a.held.Close()
		a.held = nil
	}
}

func (a *app) read() {
	content, err := a.load()
	if err != nil {
		fmt.Println("read-failed", a.file, errnoName(err))
		return
	}
	fmt.Printf("read %s %q\n", a.file, content)
}

func (a *app) load() ([]byte, error) {
	open := os.Open
	if a.mode.usesRing {
		open = openThroughRing
	}
	f, err := open(a.file)
	if err != nil {
		return nil, err
	}
	if a.mode.holds && a.held == nil {
		a.held = f
	} else {
		defer f.Close()
	}
	return io.ReadAll(io.LimitReader(f, 64))
}

func errnoName(err error) string {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return unix.ErrnoName(errno)
	}
	return err.Error()
}
