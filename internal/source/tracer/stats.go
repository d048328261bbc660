package tracer

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cilium/ebpf/link"

	"github.com/mountsight/mountsight/internal/fact"
)

func isStatProgram(name string) bool {
	return strings.HasPrefix(name, "exit_") && strings.Contains(name, "stat")
}

// FollowStats lets the kernel recognise a stat call on a volume, while WatchStats is on.
func (t *Tracer) FollowStats(root fact.Inode, targets []fact.StatTarget) {
	for _, target := range targets {
		value := bpfStatTarget{VolumeInode: root.Number, Dev: uint32(root.Dev)}
		if target.KeyLink {
			value.KeyLink = 1
		}
		key := bpfStatKey{Inode: target.Inode, Mtime: uint64(target.ModTime), Owner: target.Dev}
		_ = t.collection.Maps[bpfMapStatTargets].Put(key, value) // an LRU map always has room
	}
}

// WatchStats turns the reports of stat calls on or off. Under Fentry those calls
// are hooked only meanwhile, so that they cost nothing for the rest of the time.
func (t *Tracer) WatchStats(on bool) error {
	t.closing.Lock()
	defer t.closing.Unlock()
	if t.closed || on == t.watchingStats {
		return nil
	}
	t.watchingStats = on
	errs := []error{t.collection.Variables[bpfVarStatsWanted].Set(on)}
	detach(t.statLinks)
	t.statLinks = nil
	for name, program := range t.collection.Programs {
		if !on || !isStatProgram(name) {
			continue
		}
		if attached, err := link.AttachTracing(link.TracingOptions{Program: program}); err != nil {
			errs = append(errs, fmt.Errorf("attach %s: %w", name, err))
		} else {
			t.statLinks = append(t.statLinks, attached)
		}
	}
	return errors.Join(errs...)
}
