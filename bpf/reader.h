// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Processes that have read from a volume. A process's first open of each version
// is an event, and so are its execs and its exit. Its other opens are counted
// here, and user space asks when it needs to know.
#pragma once
#include "container.h"

// Opens closer together than this are one round of a poller.
#define ROUND_GAP (SECOND / 20)

struct open_count {
	u64 first, last;
	u64 last_spaced;
	u64 period; // between the last two rounds
	u32 opens;
	u32 spaced; // opens that were a second or more apart
	u32 gaps; // between rounds
	u32 steady; // gaps within a quarter of the one before
	u32 exact; // gaps within a 32nd of it
	u32 zero;
};

TWIN_MAPS(open_counts, 16384, 32768, struct open_key, struct open_count);

// By PID. User space adds the readers that it knows from a checkpoint.
TWIN_MAPS(readers, 16384, 16384, u32, u8);

static __always_inline bool is_regular(struct inode *inode)
{
	return (BPF_CORE_READ(inode, i_mode) & S_IFMT) == S_IFREG;
}

static __always_inline void follow(struct event *e, u32 pid)
{
	u8 present = 1;

	twin_put(readers, e->header.heavy, &pid, &present);
}

// fact.Repeats.Add does the same for the opens of short-lived children.
static __always_inline void count_repeat(struct open_count *count, u64 now)
{
	u64 gap = now - count->last, drift = gap > count->period ? gap - count->period : count->period - gap;

	count->last = now;
	count->opens++;
	if (now - count->last_spaced >= SECOND) {
		count->last_spaced = now;
		count->spaced++;
	}
	if (gap < ROUND_GAP || (__s64)gap < 0)
		return;
	if (drift < count->period / 4)
		count->steady++;
	if (drift < count->period / 32)
		count->exact++;
	count->gaps++;
	count->period = gap;
}

// send_first sends the event in slot unless it repeats one, and says whether it did.
__noinline int send_first(u32 slot, u64 container, u64 leaf, u64 last)
{
	struct event *e = bpf_map_lookup_elem(&scratch, &slot);
	u64 now = bpf_ktime_get_ns();
	struct open_count *count, first = { .first = now, .last = now, .last_spaced = now, .opens = 1, .spaced = 1 };

	if (!e)
		return false;
	count = twin_find(open_counts, &e->header.file);
	if (count) {
		count_repeat(count, now);
		return false;
	}
	// If the event is lost, the next open is the first again.
	if (!send(slot, container, 0, leaf, last))
		return false;
	twin_put(open_counts, e->header.heavy, &e->header.file, &first);
	follow(e, e->header.pid);
	return true;
}

static __always_inline int on_exec(u32 slot)
{
	struct task_struct *task = current_task();
	u32 pid = visible_pid((u64)task);
	struct event *e;
	u64 container;

	if (!twin_find(readers, &pid))
		return 0;
	e = new_event(slot, OP_EXEC, 0);
	container = container_cgroup((u64)task);
	if (e && container && identify_in(e))
		send(slot, container, 0, 0, 0);
	return 0;
}

// on_exit runs for every thread. What a process read may pass to its parent, so
// the parent is followed from then on.
static __always_inline int on_exit(u32 slot)
{
	struct task_struct *task = current_task();
	void *children = (void *)task + bpf_core_field_offset(struct task_struct, children);
	struct event *e;
	u64 container;
	u32 pid;

	if (BPF_CORE_READ(task, signal, live.counter))
		return 0;
	pid = visible_pid((u64)task);
	if (!twin_take(readers, &pid))
		return 0;
	e = new_event(slot, OP_EXIT, 0);
	container = container_cgroup((u64)task);
	if (!e || !container || !identify_in(e))
		return 0;
	e->header.argument = pointer_at(children) != children;
	if (send(slot, container, 0, 0, 0) && e->header.top_pid != pid)
		follow(e, e->header.parent_pid);
	return 0;
}
