// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A container's opens of small files in the places where others than the kubelet put credentials.
// This needs no registration, so a first read is seen. User space decides which files to follow.
#pragma once
#include "reader.h"

// fact/loose has the same two limits.
#define LOOSE_DEPTH 4
#define LOOSE_BYTES (1 << 20)

#define EMPTY_DIRS "kubernetes.io~empty-dir"
_Static_assert(sizeof(EMPTY_DIRS) - 1 == 23 && LOOSE_DEPTH < KEY_DEPTH, "is_plainly_elsewhere relies on this");

#define STATIC_POD_BYTES (sizeof("pod") - 1 + 32)

// User space sets this once it has put into the map of volumes one that a pod has asked for.
u8 follows_more;

// may_be_loose leaves out an emptyDir on a disk, which only its ancestors show.
static __always_inline bool may_be_loose(u64 magic, int mount_flags)
{
	return magic == TMPFS_MAGIC || mount_flags & MNT_READONLY || follows_more;
}

__noinline int is_in_empty_dir(u64 leaf)
{
	struct dentry *dentry = BPF_CORE_READ((struct dentry *)leaf, d_parent);
	char name[sizeof(EMPTY_DIRS)] = {};

	for (int i = 0; i < LOOSE_DEPTH; i++) {
		dentry = BPF_CORE_READ(dentry, d_parent);
		if (BPF_CORE_READ(dentry, d_name.len) != sizeof(name) - 1)
			continue;
		bpf_probe_read_kernel(name, sizeof(name), BPF_CORE_READ(dentry, d_name.name));
		if (name[13] == '~' && name[14] == 'e')
			return true;
	}
	return false;
}

// A static pod's cgroup ends in "pod" and 32 digits, and under systemd in ".slice". Any other UID is longer.
__noinline int is_in_static_pod(u32 slot, u64 container)
{
	struct event *e = bpf_map_lookup_elem(&scratch, &slot);
	struct cgroup_subsys_state *pod = pod_of(container);
	long end;

	if (!e)
		return false;
	end = bpf_probe_read_kernel_str(e->text, NAME_BYTES, BPF_CORE_READ(pod, cgroup, kn, name)) - 1;
	if (e->text[(end - 6) & 0xff] == '.')
		end -= 6;
	return end >= (long)STATIC_POD_BYTES && e->text[(end - STATIC_POD_BYTES) & 0xff] == 'p';
}

static __always_inline u64 changed_at(struct inode *inode)
{
	struct inode___6_5 *oldest = (void *)inode;
	struct inode___6_10 *older = (void *)inode;

	// The top bit of the nanoseconds is a flag.
	if (bpf_core_field_exists(inode->i_ctime_sec))
		return BPF_CORE_READ(inode, i_ctime_sec) * SECOND + (BPF_CORE_READ(inode, i_ctime_nsec) & 0x7fffffff);
	if (bpf_core_field_exists(older->__i_ctime))
		return BPF_CORE_READ(older, __i_ctime.tv_sec) * SECOND + BPF_CORE_READ(older, __i_ctime.tv_nsec);
	return BPF_CORE_READ(oldest, i_ctime.tv_sec) * SECOND + BPF_CORE_READ(oldest, i_ctime.tv_nsec);
}

__noinline int on_loose_open(u32 slot, u64 open_file)
{
	struct file *file = (void *)open_file;
	struct vfsmount *mount = BPF_CORE_READ(file, f_path.mnt);
	struct dentry *leaf;
	struct inode *inode;
	u64 container, magic;
	struct event *e;

	// Most opens are in the caller's own root, which is no volume.
	if (mount == BPF_CORE_READ(current_task(), fs, root.mnt))
		return 0;
	leaf = BPF_CORE_READ(file, f_path.dentry);
	inode = BPF_CORE_READ(leaf, d_inode);
	if (!is_regular(inode) || BPF_CORE_READ(inode, i_size) > LOOSE_BYTES)
		return 0;
	container = container_cgroup((u64)current_task());
	if (!container)
		return 0;
	magic = BPF_CORE_READ(mount, mnt_sb, s_magic);
	if (magic != TMPFS_MAGIC && !is_in_empty_dir((u64)leaf) &&
	    !(follows_more && is_volume(BPF_CORE_READ(mount, mnt_root))) &&
	    !(BPF_CORE_READ(mount, mnt_flags) & MNT_READONLY && is_in_static_pod(slot, container)))
		return 0;
	e = new_event(slot, OP_LOOSE_OPEN, 0);
	if (!e || !identify_in(e))
		return 0;
	note_inode(e, inode);
	e->header.writes = changed_at(inode);
	e->header.size = BPF_CORE_READ(inode, i_size);
	e->header.file.version = e->header.writes ^ e->header.size << 40;
	if (BPF_CORE_READ(inode, i_writecount.counter) > 0)
		e->header.argument = FILE_BEING_WRITTEN;
	return send_first(slot, container, 0, (u64)leaf, 0);
}
