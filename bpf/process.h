// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Every fork, exec and exit in a container, which give user space the true tree of its processes.
#pragma once
#include "container.h"

// begin starts an event, unless the caller is in no container.
static __always_inline struct event *begin(u32 slot, enum op op, u64 container)
{
	struct event *e = container ? new_event(slot, op, 0) : NULL;

	return e && identify_in(e) ? e : NULL;
}

static __always_inline int on_fork(u32 slot, u64 forked)
{
	struct task_struct *child = (void *)forked;
	struct event *e;
	u64 container;

	if (BPF_CORE_READ(child, group_leader) != child)
		return 0; // a thread
	container = container_cgroup((u64)current_task());
	e = begin(slot, OP_FORK, container);
	if (!e)
		return 0;
	e->header.other_pid = visible_pid(forked);
	e->header.other_start = BPF_CORE_READ(child, start_boottime);
	send(slot, container, 0, 0, 0);
	return 0;
}

static __always_inline int on_exec(u32 slot)
{
	struct task_struct *task = current_task();
	u64 container = container_cgroup((u64)task);
	struct event *e = begin(slot, OP_EXEC, container);

	if (!e)
		return 0;
	if (bpf_core_field_exists(task->ioac.syscw))
		e->header.writes = BPF_CORE_READ(task, ioac.syscw);
	send(slot, container, 0, 0, 0);
	return 0;
}

// on_exit runs for every thread.
static __always_inline int on_exit(u32 slot)
{
	struct task_struct *task = current_task();
	u64 container;

	if (BPF_CORE_READ(task, signal, live.counter))
		return 0;
	container = container_cgroup((u64)task);
	if (begin(slot, OP_EXIT, container))
		send(slot, container, 0, 0, 0);
	return 0;
}
