// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Opens of volume files and listings of volume directories by containers.
#pragma once
#include "copy.h"
#include "kubelet.h"

// A refused open leaves no dentry to recognise, so we remember the paths by
// which each container has opened volume files.
struct known_path {
	u64 volume_inode;
	u64 last_denied;
	u32 dev;
};

LRU_MAP(known_paths, 8192, u64, struct known_path); // by path_hash

__noinline u64 path_hash(u64 container, u64 path)
{
	u64 words[24] = {};
	u64 hash = serial_of(container);

	bpf_probe_read_user_str(words, sizeof(words), (void *)path);
	for (int i = 0; i < sizeof(words) / sizeof(*words); i++) {
		hash = (hash ^ words[i]) * 0x9e3779b97f4a7c15;
		hash ^= hash >> 32;
	}
	return hash;
}

// on_volume_open says whether it reported a first open.
__noinline int on_volume_open(u32 slot, u64 leaf, u64 generation, u64 path)
{
	struct dentry *dentry = (void *)leaf, *directory = (void *)generation;
	struct inode *inode = BPF_CORE_READ(dentry, d_inode);
	struct event *e = new_event(slot, OP_OPEN, 0);
	struct known_path known = {};
	u64 container, hash;

	if (!e || !is_regular(inode))
		return 0;
	container = container_cgroup((u64)current_task());
	if (!container || !identify_in(e))
		return 0;
	note_inode(e, inode);
	known.volume_inode = e->header.directory_inode = BPF_CORE_READ(directory, d_parent, d_inode, i_ino);
	known.dev = e->header.file.dev;
	if (!send_first(slot, container, leaf, generation))
		return 0;
	if (e->header.heavy)
		return true;
	hash = path_hash(container, path);
	bpf_map_update_elem(&known_paths, &hash, &known, BPF_ANY);
	return true;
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
	return send_first(slot, container, generation ? (u64)leaf : 0, (u64)generation);
}

__noinline int on_open_denied(u32 slot, u64 path)
{
	u64 container = container_cgroup((u64)current_task());
	u64 hash = path_hash(container, path), now = bpf_ktime_get_ns();
	struct known_path *known = bpf_map_lookup_elem(&known_paths, &hash);
	struct event *e = new_event(slot, OP_OPEN, -EACCES);

	if (!e || !container || !known || now - known->last_denied < SECOND || !identify_in(e))
		return 0;
	known->last_denied = now;
	e->header.directory_inode = known->volume_inode;
	e->header.file.dev = known->dev;
	return send(slot, container, path, 0, 0);
}

extern void *bpf_rdonly_cast(const void *object, u32 type) __ksym __weak;

// From Linux 6.2, plain loads can rule out nearly every file, where the full
// check needs a helper call for each field.
static __always_inline bool is_plainly_elsewhere(u32 fd)
{
	struct dentry *dentry;
	struct file *file;

	if (!bpf_rdonly_cast)
		return false;
	file = pointer_at(bpf_get_current_task_btf()->files->fdt->fd + fd);
	file = bpf_rdonly_cast(file, bpf_core_type_id_kernel(struct file));
	dentry = file->f_path.dentry;
	if (may_hold_copies(dentry->d_parent->d_inode->i_ino))
		return false;
#pragma unroll
	for (int i = 0; i < KEY_DEPTH; i++) {
		dentry = dentry->d_parent;
		if (has_generation_length(dentry->d_name.len))
			return false;
	}
	return true;
}

// on_opened runs for every file that anything on the node opens to read.
static __always_inline void on_opened(u32 slot, u32 fd, u64 path)
{
	struct dentry *dentry;
	struct file *file;
	u64 generation;

	if (is_plainly_elsewhere(fd))
		return;
	file = file_of(fd);
	dentry = BPF_CORE_READ(file, f_path.dentry);
	generation = generation_of((u64)BPF_CORE_READ(dentry, d_parent));
	// The verifier allows eight frames, so these two are not nested.
	if (generation && on_volume_open(slot, (u64)dentry, generation, path))
		after_first_open(slot, container_cgroup((u64)current_task()));
	else if (!generation && may_hold_copies(BPF_CORE_READ(dentry, d_parent, d_inode, i_ino)))
		on_copy_open(slot, (u64)dentry);
}
