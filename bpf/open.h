// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Opens of volume files and listings of volume directories by containers.
#pragma once
#include "copy.h"
#include "kubelet.h"
#include "loose.h"

__noinline int on_volume_open(u32 slot, u64 leaf, u64 generation)
{
	struct dentry *dentry = (void *)leaf, *directory = (void *)generation;
	struct inode *inode = BPF_CORE_READ(dentry, d_inode);
	struct event *e = new_event(slot, OP_OPEN, 0);
	u64 container;

	if (!e || !is_regular(inode))
		return 0;
	container = container_cgroup((u64)current_task());
	if (!container || !identify_in(e))
		return 0;
	note_inode(e, inode);
	e->header.directory_inode = BPF_CORE_READ(directory, d_parent, d_inode, i_ino);
	return send_first(slot, container, 0, leaf, generation);
}

// on_listed runs for every directory that anything on the node lists.
__noinline int on_listed(u32 slot, u32 fd)
{
	struct file *file = file_of(fd);
	struct dentry *leaf = BPF_CORE_READ(file, f_path.dentry), *volume = leaf;
	struct dentry *generation = (void *)generation_of((u64)leaf);
	struct event *e;
	u64 container;

	if (generation)
		volume = BPF_CORE_READ(generation, d_parent);
	else if (!is_volume(leaf))
		return 0;
	e = new_event(slot, OP_LIST, 0);
	container = container_cgroup((u64)current_task());
	if (!e || !container || !identify_in(e))
		return 0;
	note_inode(e, BPF_CORE_READ(leaf, d_inode));
	e->header.file.version = layout_changes;
	e->header.directory_inode = BPF_CORE_READ(volume, d_inode, i_ino);
	return send_first(slot, container, 0, generation ? (u64)leaf : 0, (u64)generation);
}

extern void *bpf_rdonly_cast(const void *object, u32 type) __ksym __weak;

// From Linux 6.2, plain loads can rule out nearly every file, where the full
// check needs a helper call for each field.
static __always_inline bool is_plainly_elsewhere(u32 fd)
{
	struct task_struct *task;
	struct hlist_head *entry;
	struct vfsmount *mount;
	struct dentry *dentry;
	struct file *file;

	if (!bpf_rdonly_cast)
		return false;
	task = bpf_get_current_task_btf();
	// Only a struct can be cast to, and this one is a single pointer.
	entry = bpf_rdonly_cast(task->files->fdt->fd + fd, bpf_core_type_id_kernel(struct hlist_head));
	file = bpf_rdonly_cast(entry->first, bpf_core_type_id_kernel(struct file));
	dentry = file->f_path.dentry;
	mount = file->f_path.mnt;
	if (may_be_written(dentry->d_inode->i_ino))
		return false;
	if (may_be_loose(mount->mnt_sb->s_magic, mount->mnt_flags) && (dentry->d_inode->i_mode & S_IFMT) == S_IFREG &&
	    (u64)mount != (u64)task->fs->root.mnt)
		return false;
	// The name of a pod's directory of emptyDirs is as long as a generation's.
#pragma unroll
	for (int i = 0; i < KEY_DEPTH; i++) {
		dentry = dentry->d_parent;
		if (has_generation_length(dentry->d_name.len))
			return false;
	}
	return true;
}

// on_opened runs for every file that anything on the node opens to read.
static __always_inline void on_opened(u32 slot, u32 fd)
{
	struct dentry *dentry;
	struct file *file;
	u64 generation;

	if (is_plainly_elsewhere(fd))
		return;
	file = file_of(fd);
	dentry = BPF_CORE_READ(file, f_path.dentry);
	generation = generation_of((u64)BPF_CORE_READ(dentry, d_parent));
	if (generation) {
		on_volume_open(slot, (u64)dentry, generation);
		return;
	}
	if (may_be_written(BPF_CORE_READ(dentry, d_inode, i_ino)))
		on_copy_open(slot, (u64)dentry);
	on_loose_open(slot, (u64)file);
}

// on_open sorts a successful open. One for both reading and writing counts as a read,
// unless the file is new: databases open theirs that way all the time.
static __always_inline void on_open(u32 slot, u32 fd, u64 flags)
{
	if (flags & O_PATH)
		return;
	if (!(flags & O_ACCMODE) || !on_written(slot, fd, flags))
		on_opened(slot, fd);
}
