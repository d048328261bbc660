// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// inotify calls by containers: watches on volumes, and refusals of any watch.
#pragma once
#include "container.h"

// Watches on volumes. With fd and wd 0: a process that has had one. User space
// adds those from before the agent started.
struct watch_key {
	u32 pid;
	s32 fd;
	s32 wd;
};

TWIN_MAPS(watches, 8192, 8192, struct watch_key, u8);

// A recursive watcher is refused once for each directory. Reporting them all
// would spend its budget, and the loss would hide the refusal itself.
#define REFUSALS_PER_SECOND 32

struct refusal {
	u64 window_start;
	u32 count;
	u32 pid;
};

// Containers in which a process was refused, and the last such process.
LRU_MAP(refused, 1024, u64, struct refusal);

#define RECENT_MARKS 4

// watched_dentry finds what watch wd is on. New marks are at the head of the
// group's list; an older one was only modified, and is known already.
__noinline u64 watched_dentry(int fd, int wd)
{
	struct file *file = file_of(fd);
	void *group = BPF_CORE_READ(file, private_data);
	void *head = group + bpf_core_field_offset(struct fsnotify_group, marks_list);
	void *link = pointer_at(head);

	for (int i = 0; i < RECENT_MARKS && link != head; i++, link = pointer_at(link)) {
		struct fsnotify_mark *mark = link - bpf_core_field_offset(struct fsnotify_mark, g_list);
		struct inotify_inode_mark *inotify_mark = (void *)mark;
		struct fsnotify_mark_connector *connector;
		struct inode *inode;
		void *alias;

		if (BPF_CORE_READ(inotify_mark, wd) != wd)
			continue;
		connector = BPF_CORE_READ(mark, connector);
		inode = BPF_CORE_READ(connector, obj);
		// Before Linux 6.10, obj points at the inode's pointer to the connector.
		if (pointer_at(inode) == connector)
			inode = (void *)inode - bpf_core_field_offset(struct inode, i_fsnotify_marks);
		alias = BPF_CORE_READ(inode, i_dentry.first);
		if (!alias)
			return 0;
		if (bpf_core_field_exists(struct dentry___old, d_u))
			return (u64)alias - bpf_core_field_offset(struct dentry___old, d_u.d_alias);
		return (u64)alias - bpf_core_field_offset(struct dentry, d_alias);
	}
	return 0;
}

__noinline int on_watch_set(u32 slot, u64 container, int fd, u32 mask, int wd)
{
	struct event *e = new_event(slot, OP_WATCH_ADD, wd);
	struct dentry *leaf = (void *)watched_dentry(fd, wd);
	struct dentry *parent, *volume, *last;
	struct watch_key key = {};
	struct inode *inode;
	u8 present = 1;

	if (!e || !leaf)
		return 0;
	inode = BPF_CORE_READ(leaf, d_inode);
	parent = BPF_CORE_READ(leaf, d_parent);
	last = is_generation(leaf) ? leaf : (void *)generation_of((u64)parent);
	if (last) {
		e->header.target = TARGET_IN_GENERATION;
		volume = BPF_CORE_READ(last, d_parent);
	} else if (is_volume(leaf)) {
		e->header.target = TARGET_ROOT;
		volume = last = leaf;
	} else if ((BPF_CORE_READ(inode, i_mode) & S_IFMT) == S_IFLNK && is_volume(parent)) {
		e->header.target = TARGET_LINK;
		volume = parent;
		last = leaf;
	} else {
		return 0;
	}
	if (!identify_in(e))
		return 0;
	note_inode(e, inode);
	e->header.directory_inode = BPF_CORE_READ(volume, d_inode, i_ino);
	e->header.fd = fd;
	e->header.argument = mask;
	if (!send(slot, container, 0, (u64)leaf, (u64)last))
		return 0;
	key.pid = e->header.pid;
	twin_put(watches, e->header.heavy, &key, &present);
	key.fd = fd;
	key.wd = wd;
	twin_put(watches, e->header.heavy, &key, &present);
	return 0;
}

// note_refusal says whether this one is worth an event.
static __always_inline bool note_refusal(u64 serial, u32 pid)
{
	struct refusal *last = bpf_map_lookup_elem(&refused, &serial);
	struct refusal first = { .window_start = bpf_ktime_get_ns(), .count = 1, .pid = pid };

	if (last && last->pid == pid && first.window_start - last->window_start < SECOND)
		return last->count++ < REFUSALS_PER_SECOND;
	bpf_map_update_elem(&refused, &serial, &first, BPF_ANY);
	return true;
}

// on_watch_failed reports a limit that was hit, and any failure of a process
// that watches volumes. Only the latter comes with its path.
__noinline int on_watch_failed(u32 slot, u32 op, u64 path, long result)
{
	u64 container = container_cgroup((u64)current_task());
	struct event *e = new_event(slot, op, result);
	bool at_limit = result == -ENOSPC || result == -EMFILE;
	struct watch_key key = {};

	if (!e || !container || !identify_in(e))
		return 0;
	key.pid = e->header.pid;
	if (!twin_find(watches, &key))
		path = 0;
	if (at_limit ? note_refusal(serial_of(container), key.pid) : path != 0)
		send(slot, container, path, 0, 0);
	return 0;
}

__noinline int on_watch_added(u32 slot, int fd, u32 mask, int wd)
{
	u64 container = container_cgroup((u64)current_task());
	u64 serial = serial_of(container);
	struct refusal *last;
	struct event *e;

	if (!container)
		return 0;
	on_watch_set(slot, container, fd, mask, wd);

	last = bpf_map_lookup_elem(&refused, &serial);
	e = new_event(slot, OP_WATCH_GRANTED, 0);
	if (last && e && identify_in(e) && send(slot, container, 0, 0, 0) && last->pid == e->header.pid)
		bpf_map_delete_elem(&refused, &serial);
	return 0;
}

__noinline int on_watch_removed(u32 slot, int fd, int wd)
{
	struct watch_key key = { visible_pid((u64)current_task()), fd, wd };
	struct event *e = new_event(slot, OP_WATCH_REMOVE, wd);
	u64 container;

	if (!e || !twin_take(watches, &key))
		return 0;
	e->header.fd = fd;
	container = container_cgroup((u64)current_task());
	return container && identify_in(e) && send(slot, container, 0, 0, 0);
}
