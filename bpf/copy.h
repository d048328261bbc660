// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Files that a container writes, wherever they are, and the opens of those files in its pod.
#pragma once
#include "reader.h"

#define INODE_REMAINDERS 16384

// A file is known by its inode, which a rename keeps. User space adds those that it knows
// from a checkpoint, with 0 for whatever it cannot say.
struct written {
	u64 time;
	u64 pod;
	u32 inode_generation;
	u32 zero;
};

TWIN_MAPS(written, 8192, 8192, struct inode_key, struct written);

// Every open on the node asks this first, so it is an array and not a hash: one entry
// for each remainder of an inode number.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, INODE_REMAINDERS);
	__type(key, u32);
	__type(value, u8);
} written_remainders SEC(".maps");

static __always_inline u8 *remainder_of(u64 inode)
{
	u32 index = inode % INODE_REMAINDERS;

	return bpf_map_lookup_elem(&written_remainders, &index);
}

static __always_inline bool may_be_written(u64 inode)
{
	u8 *marked = remainder_of(inode);

	return marked && *marked;
}

// on_written runs for every file that anything on the node opens for writing. It is false for a read.
__noinline int on_written(u32 slot, u32 fd, u32 flags)
{
	struct file *file = file_of(fd);
	struct inode *inode = BPF_CORE_READ(file, f_inode);
	struct written write = { bpf_ktime_get_ns() };
	struct inode_key key;
	struct event *e;
	u64 container;
	u8 *marked;
	bool empty;

	if (!is_regular(inode) || BPF_CORE_READ(inode, i_sb, s_magic) == PROC_SUPER_MAGIC)
		return true;
	empty = BPF_CORE_READ(inode, i_size) == 0;
	if (flags & O_RDWR && !(flags & O_APPEND) && !empty)
		return false;
	container = container_cgroup((u64)current_task());
	e = new_event(slot, OP_WRITTEN, 0);
	if (!e || !container || !identify_in(e))
		return true;
	note_inode(e, inode);
	e->header.file.version = write.time;
	e->header.argument = (empty ? FILE_EMPTY : 0) | (flags & O_APPEND ? FILE_APPENDED : 0);
	send(slot, container, 0, (u64)BPF_CORE_READ(file, f_path.dentry), 0);

	// Even if that was lost: the file's next open then shows user space what it has missed.
	key = (struct inode_key){ e->header.file.inode, e->header.file.dev };
	write.pod = (u64)pod_of(container);
	write.inode_generation = e->header.file.inode_generation;
	twin_put(written, e->header.heavy, &key, &write);
	marked = remainder_of(key.inode);
	if (marked)
		*marked = 1;
	return true;
}

__noinline int on_copy_open(u32 slot, u64 leaf)
{
	struct inode *inode = BPF_CORE_READ((struct dentry *)leaf, d_inode);
	struct inode_key key = { BPF_CORE_READ(inode, i_ino), BPF_CORE_READ(inode, i_sb, s_dev) };
	struct written *write = twin_find(written, &key);
	struct event *e;
	u64 container;

	if (!write || !is_regular(inode))
		return 0;
	container = container_cgroup((u64)current_task());
	e = new_event(slot, OP_COPY_OPEN, 0);
	if (!e || !container || !identify_in(e))
		return 0;
	note_inode(e, inode);
	if (write->pod && (write->pod != (u64)pod_of(container) ||
			   write->inode_generation != e->header.file.inode_generation))
		return 0;
	if (BPF_CORE_READ(inode, i_writecount.counter) > 0)
		e->header.argument = FILE_BEING_WRITTEN;
	else if (BPF_CORE_READ(inode, i_size) == 0)
		return 0; // a marker or a lock, which holds nothing
	// An open after the writer has closed it finds more than one before.
	e->header.file.version = write->time ^ (u64)e->header.argument << 60;
	e->header.writes = write->time;
	e->header.size = BPF_CORE_READ(inode, i_size);
	return send_first(slot, container, 0, leaf, leaf);
}
