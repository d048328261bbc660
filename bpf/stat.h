// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Containers that poll a volume with stat. The call leaves no descriptor behind, so
// a file is recognised by the inode and the time in the call's own result.
#pragma once
#include "container.h"

// A few reports show a habit, and more would only cost.
#define MOST_STATS 8
#define AT_EMPTY_PATH 0x1000

// Offsets in struct stat, which are the same on x86-64 and arm64, and in struct statx.
#define STAT_INODE 8
#define STAT_MTIME 88
#define STATX_INODE 32
#define STATX_MTIME 112

struct stat_key {
	u64 inode;
	u64 mtime;
	u64 container; // 0 in stat_targets
};

struct stat_target {
	u64 volume_inode;
	u32 dev;
	u32 key_link;
};

// User space fills this, and sets stats_wanted, while some container is new to it.
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, struct stat_key);
	__type(value, struct stat_target);
} stat_targets SEC(".maps");

u8 stats_wanted;

struct stat_count {
	u64 last;
	u64 reported;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, struct stat_key);
	__type(value, struct stat_count);
} stat_counts SEC(".maps");

__noinline int on_stat(u32 slot, u64 inode_at, u64 mtime_at)
{
	struct stat_count *before, count = { bpf_ktime_get_ns(), 1 };
	struct stat_key key = {};
	struct stat_target *target;
	struct event *e;

	bpf_probe_read_user(&key.inode, sizeof(key.inode), (void *)inode_at);
	bpf_probe_read_user(&key.mtime, sizeof(key.mtime), (void *)mtime_at);
	target = bpf_map_lookup_elem(&stat_targets, &key);
	if (!target)
		return 0;
	key.container = container_cgroup((u64)current_task());
	e = new_event(slot, OP_STAT, 0);
	if (!e || !key.container || !identify_in(e))
		return 0;
	// The count is for the whole volume, so that a walk over it is one report of each kind.
	key.inode = e->header.directory_inode = target->volume_inode;
	e->header.file.dev = target->dev;
	e->header.argument = target->key_link;
	key.mtime = (u64)target->dev << 1 | target->key_link;
	before = bpf_map_lookup_elem(&stat_counts, &key);
	if (before && (before->reported >= MOST_STATS || count.last - before->last < SECOND))
		return 0;
	if (before)
		count.reported += before->reported;
	bpf_map_update_elem(&stat_counts, &key, &count, BPF_ANY);
	return send(slot, key.container, 0, 0, 0);
}
