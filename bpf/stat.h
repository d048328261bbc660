// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Containers that poll a volume with stat. The call leaves no descriptor behind, so
// a file is recognised by the device, inode and time in the call's own result.
#pragma once
#include "container.h"

// Six reports show a habit. The rest make up for those around a swap, which do not count.
#define MOST_STATS 24
#define AT_EMPTY_PATH 0x1000

// Offsets in struct stat, which are the same on x86-64 and arm64, and in struct statx.
#define STAT_DEV 0
#define STAT_INODE 8
#define STAT_MTIME 88
#define STATX_INODE 32
#define STATX_MTIME 112
#define STATX_DEV 136

struct stat_key {
	u64 inode;
	u64 mtime;
	u64 owner; // the device in stat_targets, the container in stat_counts
};

struct stat_target {
	u64 volume_inode;
	u32 dev;
	u32 key_link;
};

// User space fills this, and sets stats_wanted, while some container is new to it.
LRU_MAP(stat_targets, 16384, struct stat_key, struct stat_target);

u8 stats_wanted;

struct stat_count {
	u64 last;
	u64 reported;
};

LRU_MAP(stat_counts, 4096, struct stat_key, struct stat_count);

// Every tmpfs numbers its inodes from 1, so replicas' Secrets differ in nothing but the device.
static __always_inline void read_stat(struct stat_key *key, void *result, bool is_statx)
{
	u32 dev[2] = {};

	bpf_probe_read_user(&key->inode, sizeof(key->inode), result + (is_statx ? STATX_INODE : STAT_INODE));
	bpf_probe_read_user(&key->mtime, sizeof(key->mtime), result + (is_statx ? STATX_MTIME : STAT_MTIME));
	bpf_probe_read_user(dev, sizeof(dev), result + (is_statx ? STATX_DEV : STAT_DEV));
	// statx has the major and the minor number apart.
	key->owner = is_statx ? dev[0] << 8 | (dev[1] & 0xff) | (dev[1] & ~0xff) << 12 : dev[0];
}

__noinline int on_stat(u32 slot, u64 result, u32 is_statx)
{
	struct stat_count *before, count = { bpf_ktime_get_ns(), 1 };
	struct stat_key key = {};
	struct stat_target *target;
	struct event *e;
	u64 container;

	read_stat(&key, (void *)result, is_statx);
	target = bpf_map_lookup_elem(&stat_targets, &key);
	if (!target)
		return 0;
	container = container_cgroup((u64)current_task());
	key.owner = serial_of(container);
	e = new_event(slot, OP_STAT, 0);
	if (!e || !container || !identify_in(e))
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
	return send(slot, container, 0, 0, 0);
}
