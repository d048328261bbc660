package tracer

import "github.com/mountsight/mountsight/internal/fact"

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

// WatchStats turns the reports of successful stat calls on or off.
func (t *Tracer) WatchStats(on bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return nil
	}
	return t.collection.Variables[bpfVarStatsWanted].Set(on)
}
