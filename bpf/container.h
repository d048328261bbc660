// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What all of a container's events share: recognising a volume file, naming the
// caller, and sending.
#pragma once
#include "budget.h"
#include "descriptors.h"

// A key more deeply nested than this is not recognised. Every open on the node
// pays for each level.
#define KEY_DEPTH 6

// The most names that are reported of the way to a written file.
#define MOST_NAMES 20

// The volume directories that user space knows.
LRU_MAP(volumes, 8192, struct inode_key, u8);

static __always_inline bool is_volume(struct dentry *dentry)
{
	struct inode *inode = BPF_CORE_READ(dentry, d_inode);
	struct inode_key key = { BPF_CORE_READ(inode, i_ino), BPF_CORE_READ(inode, i_sb, s_dev) };

	return bpf_map_lookup_elem(&volumes, &key);
}

// A generation is named like ..2026_12_25_08_50_19.4265479449.
static __always_inline bool has_generation_length(u32 length)
{
	return length >= 23 && length <= 42;
}

static __always_inline bool is_generation(struct dentry *dentry)
{
	char name[8] = {};

	if (!has_generation_length(BPF_CORE_READ(dentry, d_name.len)))
		return false;
	bpf_probe_read_kernel(name, sizeof(name), BPF_CORE_READ(dentry, d_name.name));
	return name[0] == '.' && name[1] == '.' && name[6] == '_';
}

// generation_of looks upwards from start, and ignores mounts: a container's
// view ends at its mount, but the dentries go on.
__noinline u64 generation_of(u64 start)
{
	struct dentry *dentry = (void *)start;

	for (int i = 0; i < KEY_DEPTH; i++) {
		struct dentry *parent;

		if (is_generation(dentry))
			return (u64)dentry;
		parent = BPF_CORE_READ(dentry, d_parent);
		if (parent == dentry)
			break;
		dentry = parent;
	}
	return 0;
}

// identify_in fills in who in a container is calling, and says whether it is ours to report.
static __always_inline bool identify_in(struct event *e)
{
	struct task_struct *task = current_task();

	if (!identify(e) || e->header.pid == agent_pid)
		return false;
	e->header.file.pid = e->header.pid;
	e->header.file.start = BPF_CORE_READ(task, group_leader, start_boottime);
	e->header.file.exec_id = BPF_CORE_READ(task, self_exec_id);
	return true;
}

static __always_inline void note_inode(struct event *e, struct inode *inode)
{
	e->header.file.inode = BPF_CORE_READ(inode, i_ino);
	e->header.file.dev = BPF_CORE_READ(inode, i_sb, s_dev);
	e->header.file.inode_generation = BPF_CORE_READ(inode, i_generation);
}

static __always_inline enum class class_of(enum op op)
{
	switch (op) {
	case OP_OPEN:
	case OP_STAT:
		return CLASS_OPEN;
	case OP_LIST:
	case OP_OPEN_FAILED:
		return CLASS_LOOKUP;
	case OP_FORK:
	case OP_EXEC:
	case OP_EXIT:
		return CLASS_PROCESS;
	case OP_WRITTEN:
	case OP_SIGNAL:
		return CLASS_WRITE;
	case OP_COPY_OPEN:
		return CLASS_COPY;
	case OP_LOOSE_OPEN:
		return CLASS_LOOSE;
	default:
		return CLASS_WATCH;
	}
}

static __always_inline struct cgroup_subsys_state *pod_of(u64 container)
{
	return BPF_CORE_READ((struct cgroup *)container, self.parent);
}

// append_ancestor returns the dentry's parent, or 0 at the root of its filesystem.
__noinline u64 append_ancestor(u32 slot, u64 start)
{
	struct event *e = bpf_map_lookup_elem(&scratch, &slot);
	struct dentry *dentry = (void *)start, *parent = BPF_CORE_READ(dentry, d_parent);

	if (!e || !append_name(e, BPF_CORE_READ(dentry, d_name.name)) || parent == dentry)
		return 0;
	return (u64)parent;
}

// send completes the event in slot, with the caller's ancestors and the names
// from leaf up to last, and submits it if the container has any budget left.
__noinline int send(u32 slot, u64 container, u64 path, u64 leaf, u64 last)
{
	struct event *e = bpf_map_lookup_elem(&scratch, &slot);
	struct task_struct *task = current_task(), *top, *parent;
	enum class class;

	if (!e)
		return false;
	class = class_of(e->header.op);
	if (!within_budget(slot, container, class)) {
		note_loss(slot, container, class);
		return false;
	}
	if (e->header.op != OP_OUTSIDE_SIGNAL) {
		top = (void *)topmost(container);
		parent = BPF_CORE_READ(task, real_parent, group_leader);
		e->header.top_pid = visible_pid((u64)top);
		e->header.top_start = BPF_CORE_READ(top, start_boottime);
		e->header.parent_pid = visible_pid((u64)parent);
		e->header.parent_start = BPF_CORE_READ(parent, start_boottime);
		// What a child leaves to its parent goes on into the parent's files.
		note_descriptors(slot, (u64)(e->header.op == OP_EXIT ? parent : task));
	}
	append_user(e, path, PATH_BYTES);
	advance(e, 0);
	for (int i = 0; i < MOST_NAMES && leaf; i++) {
		u64 above = append_ancestor(slot, leaf);

		leaf = leaf == last ? 0 : above;
	}
	append_cgroup(e, container);
	// Every container forks and writes all the time, and that changes no answer until something reads.
	if (submit(e, class == CLASS_OPEN || class == CLASS_WATCH))
		return true;
	note_loss(slot, container, class);
	return false;
}
