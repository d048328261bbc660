package tracer

import (
	"errors"
	"fmt"
	"time"

	"github.com/cilium/ebpf"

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

// FollowCopy lets the kernel report the opens of a file that it did not see written, or has forgotten.
func (t *Tracer) FollowCopy(file fact.Inode, stamp uint64) {
	key := bpfInodeKey{Inode: file.Number, Dev: uint64(file.Dev)}
	var known bpfWritten
	if t.collection.Maps[bpfMapWrittenHeavy].Lookup(key, &known) == nil {
		return
	}
	// An entry that is there may be of a later write.
	_ = t.collection.Maps[bpfMapWritten].Update(key, bpfWritten{Time: stamp}, ebpf.UpdateNoExist)
	remainders := t.collection.Maps[bpfMapWrittenRemainders]
	_ = remainders.Put(uint32(file.Number%uint64(remainders.MaxEntries())), uint8(1))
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
