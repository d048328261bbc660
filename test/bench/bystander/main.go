//go:build linux

// Command bystander times system calls that have nothing to do with a volume.
// It prints one JSON object: the least nanoseconds for each call, over several
// batches.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"log"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func main() {
	path := flag.String("file", "/var/lib/app/data/file", "the file to make and use")
	calls := flag.Int("calls", 5000, "calls in a batch")
	batches := flag.Int("batches", 40, "batches of each call")
	flag.Parse()
	if err := run(*path, *calls, *batches); err != nil {
		log.Fatal(err)
	}
}

func run(path string, calls, batches int) error {
	runtime.LockOSThread()
	buffer := []byte{0}
	// A file that a container has written may be a copy of a key. This one is like a file of its image.
	unwritten := path + "2"
	if err := errors.Join(
		os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, make([]byte, calls), 0o644),
		unix.Mknod(unwritten, unix.S_IFREG|0o644, 0),
	); err != nil {
		return err
	}
	fd, err := unix.Open(path, unix.O_RDWR, 0)
	if err != nil {
		return err
	}
	var stat unix.Stat_t
	least := map[string]float64{}
	timed := map[string]func() error{
		"getpid":                                 func() error { unix.Getpid(); return nil }, //nolint:unparam // it cannot fail
		"stat":                                   func() error { return unix.Stat(path, &stat) },
		"read":                                   func() error { _, err := unix.Read(fd, buffer); return err },
		"write":                                  func() error { _, err := unix.Write(fd, buffer); return err },
		"open and close":                         func() error { return openAndClose(unwritten) },
		"open and close of a file that it wrote": func() error { return openAndClose(path) },
	}
	// A fixed order, so that every round does the same.
	for _, name := range slices.Sorted(maps.Keys(timed)) {
		call := timed[name]
		least[name] = math.Inf(1)
		for range batches {
			if _, err := unix.Seek(fd, 0, 0); err != nil {
				return err
			}
			start := time.Now()
			for range calls {
				if err := call(); err != nil {
					return err
				}
			}
			least[name] = min(least[name], float64(time.Since(start))/float64(calls))
		}
	}
	if least["fork"], err = timeForks(min(calls, forksInBatch), min(batches, forkBatches)); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(least)
}

func openAndClose(path string) error {
	fd, err := unix.Open(path, unix.O_RDONLY, 0)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

// Together these stay within a container's limit of events, past which a fork would cost less.
const forksInBatch, forkBatches = 50, 30

// timeForks times a fork, the child's exit and the wait for it.
func timeForks(forks, batches int) (float64, error) {
	least := math.Inf(1)
	for range batches {
		start := time.Now()
		for range forks {
			pid, errno := forkAndExit()
			if errno != 0 {
				return 0, errno
			}
			if _, err := unix.Wait4(pid, nil, 0, nil); err != nil {
				return 0, err
			}
		}
		least = min(least, float64(time.Since(start))/float64(forks))
	}
	return least, nil
}

// forkAndExit returns only in the parent. The child has no Go runtime, so it must not check its stack.
//
//go:nosplit
func forkAndExit() (int, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if errno == 0 && pid == 0 {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 0, 0, 0, 0, 0, 0)
	}
	return int(pid), errno
}
