package tracer

import (
	"errors"
	"fmt"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
)

// SetRoot names the pods directory: its inode, and up to 15 absolute paths to it.
func (t *Tracer) SetRoot(pods fact.Inode, paths []string) error {
	errs := []error{
		t.collection.Variables[bpfVarPodsInode].Set(pods.Number),
		t.collection.Variables[bpfVarPodsDev].Set(uint32(pods.Dev)),
	}
	for _, path := range paths {
		key := rootKey(path)
		if len(path) >= len(key.Path) {
			errs = append(errs, fmt.Errorf("%s is longer than %d bytes", path, len(key.Path)-1))
			continue
		}
		errs = append(errs, t.collection.Maps[bpfMapRoots].Put(key, key.Bits/8))
	}
	return errors.Join(errs...)
}

// FollowVolume lets the kernel recognise watches on a volume's own directory.
func (t *Tracer) FollowVolume(root fact.Inode) {
	// An LRU map always has room, and a scan finds any watch that this misses.
	_ = t.collection.Maps[bpfMapVolumes].Put(bpfInodeKey{Inode: root.Number, Dev: uint64(root.Dev)}, uint8(1))
}

// FollowWatch lets the kernel report the end of a watch that it did not see begin.
func (t *Tracer) FollowWatch(pid int, watch fact.Watch) {
	watches := t.collection.Maps[bpfMapWatches]
	_ = watches.Put(bpfWatchKey{Pid: uint32(pid)}, uint8(1))
	_ = watches.Put(bpfWatchKey{Pid: uint32(pid), Fd: int32(watch.FD), Wd: int32(watch.WD)}, uint8(1))
}

// FollowReader lets the kernel report the execs and the exit of a process whose reads it did not see.
func (t *Tracer) FollowReader(pid int) {
	_ = t.collection.Maps[bpfMapReaders].Put(uint32(pid), uint8(1))
}

// FollowCopy lets the kernel report the opens of a copy that it did not see written.
func (t *Tracer) FollowCopy(place fact.Place) {
	key := bpfCopyKey{Directory: place.Dir.Number, Dev: uint32(place.Dir.Dev)}
	copy(key.Name[:len(key.Name)-1], place.Name)
	_ = t.collection.Maps[bpfMapCopies].Put(key, bpfCopy{})
	directories := t.collection.Maps[bpfMapCopyDirectories]
	_ = directories.Put(uint32(place.Dir.Number%uint64(directories.MaxEntries())), uint8(1))
}

// Repeats reads a counter. It is absent once 16,384 others have been used since.
func (t *Tracer) Repeats(counter fact.Counter) (fact.Repeats, bool) {
	key := bpfOpenKey{
		Inode: counter.Inode, Version: counter.Version, Start: counter.Start, Dev: uint32(counter.Dev),
		InodeGeneration: counter.InodeGeneration, Pid: counter.PID, ExecId: counter.ExecID,
	}
	var count bpfOpenCount
	if t.collection.Maps[bpfMapOpenCounts].Lookup(&key, &count) != nil &&
		t.collection.Maps[bpfMapOpenCountsHeavy].Lookup(&key, &count) != nil {
		return fact.Repeats{}, false
	}
	return fact.Repeats{
		First: t.config.Clock.FromKernel(count.First), Last: t.config.Clock.FromKernel(count.Last),
		Opens: int(count.Opens), Spaced: int(count.Spaced),
		Gaps: int(count.Gaps), Steady: int(count.Steady), Exact: int(count.Exact), Period: time.Duration(count.Period),
	}, true
}
