// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Files that a container writes just after it has read from a volume, and the
// opens of those files by other containers.
#pragma once
#include "reader.h"

// fact.JustAfter has the same value.
#define JUST_AFTER (5 * SECOND)
#define RECENT_WRITES 8
#define COPY_DIRECTORIES 8192

struct write {
	u64 dentry, inode, time;
	u32 name_hash, zero;
};

// A shell opens the target of ">" before the command reads, and a careful
// writer renames its file afterwards. So a container's last few writes are kept.
struct activity {
	u64 first_open;
	u64 next;
	struct write writes[RECENT_WRITES];
};

const struct activity no_activity = {};

LRU_MAP(activities, 1024, u64, struct activity);

// A copy is known by its place, because a rewrite can give it a new inode.
struct copy_key {
	u64 directory;
	u32 dev;
	u8 name[52];
};

struct copy {
	u64 writer; // container
	u64 written;
};

// User space adds the copies that it knows from a checkpoint.
TWIN_MAPS(copies, 8192, 8192, struct copy_key, struct copy);

// Every open on the node asks this, so it is an array and not a hash: one entry
// for each remainder of a directory's inode number.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, COPY_DIRECTORIES);
	__type(key, u32);
	__type(value, u8);
} copy_directories SEC(".maps");

static __always_inline u8 *copy_directory(u64 inode)
{
	u32 index = inode % COPY_DIRECTORIES;

	return bpf_map_lookup_elem(&copy_directories, &index);
}

static __always_inline bool may_hold_copies(u64 directory)
{
	u8 *marked = copy_directory(directory);

	return marked && *marked;
}

static __always_inline void note_copy(struct event *e, struct copy_key *key, struct dentry *dentry)
{
	note_inode(e, BPF_CORE_READ(dentry, d_inode));
	key->directory = e->header.directory_inode = BPF_CORE_READ(dentry, d_parent, d_inode, i_ino);
	key->dev = e->header.file.dev;
	bpf_probe_read_kernel_str(key->name, sizeof(key->name), BPF_CORE_READ(dentry, d_name.name));
}

static __always_inline struct activity *known_activity(u64 container)
{
	u64 serial = serial_of(container);

	return bpf_map_lookup_elem(&activities, &serial);
}

static __always_inline struct activity *activity_of(u64 container)
{
	u64 serial = serial_of(container);
	struct activity *activity = bpf_map_lookup_elem(&activities, &serial);

	if (activity)
		return activity;
	bpf_map_update_elem(&activities, &serial, &no_activity, BPF_ANY);
	return bpf_map_lookup_elem(&activities, &serial);
}

__noinline int send_copy(u32 slot, u64 container, u64 dentry)
{
	struct copy copy = { serial_of(container), bpf_ktime_get_ns() };
	struct event *e = new_event(slot, OP_COPY, 0);
	struct copy_key key = {};
	u8 *marked;

	if (!e || !identify_in(e))
		return 0;
	note_copy(e, &key, (void *)dentry);
	if (!send(slot, container, 0, dentry, 0))
		return 0;
	twin_put(copies, e->header.heavy, &key, &copy);
	marked = copy_directory(key.directory);
	if (marked)
		*marked = 1;
	return 0;
}

// on_created runs for every file that anything on the node creates or truncates.
__noinline int on_created(u32 slot, u32 fd)
{
	struct file *file = file_of(fd);
	struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
	struct inode *inode = BPF_CORE_READ(dentry, d_inode);
	u64 container, now = bpf_ktime_get_ns();
	struct activity *activity;

	// A container's own root is an overlay, which no other container has.
	if (!is_regular(inode) || BPF_CORE_READ(inode, i_sb, s_magic) == OVERLAYFS_SUPER_MAGIC)
		return 0;
	container = container_cgroup((u64)current_task());
	activity = container ? activity_of(container) : NULL;
	if (!activity)
		return 0;
	activity->writes[activity->next++ % RECENT_WRITES] =
		(struct write){ (u64)dentry, (u64)inode, now, BPF_CORE_READ(dentry, d_name.hash) };
	if (activity->first_open && now - activity->first_open < JUST_AFTER)
		send_copy(slot, container, (u64)dentry);
	return 0;
}

// recheck_write reports a recent write whose file has been renamed, or else is still being written.
__noinline int recheck_write(u32 slot, u64 container, u32 index, bool renamed)
{
	struct activity *activity = known_activity(container);
	struct dentry *dentry;
	struct inode *inode;
	struct write *write;
	u32 name_hash;

	if (!activity)
		return 0;
	write = &activity->writes[index % RECENT_WRITES];
	dentry = (void *)write->dentry;
	inode = (void *)write->inode;
	// Nothing holds the dentry for us, so it may have been freed and used again.
	if (!dentry || bpf_ktime_get_ns() - write->time > JUST_AFTER || BPF_CORE_READ(dentry, d_inode) != inode)
		return 0;
	name_hash = BPF_CORE_READ(dentry, d_name.hash);
	if (renamed ? name_hash == write->name_hash : BPF_CORE_READ(inode, i_writecount.counter) <= 0)
		return 0;
	write->name_hash = name_hash;
	return send_copy(slot, container, (u64)dentry);
}

__noinline int after_first_open(u32 slot, u64 container)
{
	struct activity *activity = activity_of(container);

	if (!activity)
		return 0;
	activity->first_open = bpf_ktime_get_ns();
	for (u32 i = 0; i < RECENT_WRITES; i++)
		recheck_write(slot, container, i, false);
	return 0;
}

__noinline int on_renamed(u32 slot)
{
	u64 container = container_cgroup((u64)current_task());
	struct activity *activity = known_activity(container);

	if (!activity || !activity->first_open || bpf_ktime_get_ns() - activity->first_open > JUST_AFTER)
		return 0;
	for (u32 i = 0; i < RECENT_WRITES; i++)
		recheck_write(slot, container, i, true);
	return 0;
}

__noinline int on_copy_open(u32 slot, u64 leaf)
{
	struct event *e = new_event(slot, OP_COPY_OPEN, 0);
	struct dentry *dentry = (void *)leaf;
	struct copy_key key = {};
	struct copy *copy;
	u64 container;

	// A subPath mount keeps a replaced file alive under its old name.
	if (!e || !BPF_CORE_READ(dentry, d_inode, i_nlink))
		return 0;
	note_copy(e, &key, dentry);
	copy = twin_find(copies, &key);
	if (!copy)
		return 0;
	container = container_cgroup((u64)current_task());
	if (!container || serial_of(container) == copy->writer || !identify_in(e))
		return 0;
	e->header.file.version = copy->written;
	return send_first(slot, container, leaf, leaf);
}
