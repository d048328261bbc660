// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Who made a call: its PID, its container, its topmost ancestor there.
//
// Functions that are not static are verified once each, which keeps the nested
// loops loadable. Linux 5.10 lets them take only scalars, hence u64 pointers.
#pragma once
#include "event.h"

const volatile u32 pid_namespace; // inode number of the one that PIDs are reported in
u32 agent_pid; // 0 once it has ended

#define PID_LEVELS 8
#define CGROUP_LEVELS 5
#define ANCESTORS 32
#define CONTAINER_ID_BYTES 64

static __always_inline struct task_struct *current_task(void)
{
	return (struct task_struct *)bpf_get_current_task();
}

static __always_inline struct file *file_of(u32 fd)
{
	struct task_struct *task = current_task();
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);

	if (fd >= BPF_CORE_READ(table, max_fds))
		return NULL;
	return pointer_at(BPF_CORE_READ(table, fd) + fd);
}

// visible_pid is 0 for a task outside the agent's PID namespace.
__noinline u32 visible_pid(u64 task)
{
	struct task_struct *t = (void *)task;
	struct pid *pid = BPF_CORE_READ(t, group_leader, thread_pid);
	u32 level = BPF_CORE_READ(pid, level);
	void *numbers = (void *)pid + bpf_core_field_offset(struct pid, numbers);

	// Rolled, this becomes a loop on level whose bound Linux 6.1 cannot see.
#pragma unroll
	for (u32 i = 0; i < PID_LEVELS; i++) {
		struct upid *upid = numbers + i * bpf_core_type_size(struct upid);

		if (i > level)
			break;
		if (BPF_CORE_READ(upid, ns, ns.inum) == pid_namespace)
			return BPF_CORE_READ(upid, nr);
	}
	return 0;
}

// identify fills in the caller, and says whether its calls are ours to report.
static __always_inline bool identify(struct event *e)
{
	struct task_struct *task = current_task();

	e->header.pid = visible_pid((u64)task);
	BPF_CORE_READ_STR_INTO(&e->header.comm, task, group_leader, comm);
	return e->header.pid != 0;
}

// Room to measure a name in. The deepest chain of calls has none to spare on the stack.
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, u32);
	__uint(value_size, CONTAINER_ID_BYTES + 1);
} ruler SEC(".maps");

// Every runtime names a container's cgroup after its ID, so it is the nearest
// one whose name is that long.
__noinline u64 enclosing_container(u64 start)
{
	struct cgroup *cgroup = (void *)start;
	u32 first = 0, size = CONTAINER_ID_BYTES + 1;
	char *name = bpf_map_lookup_elem(&ruler, &first);

	for (int i = 0; i < CGROUP_LEVELS && cgroup && name; i++) {
		if (bpf_probe_read_kernel_str(name, size, BPF_CORE_READ(cgroup, kn, name)) == size)
			return (u64)cgroup;
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	}
	return 0;
}

static __always_inline u64 v1_container(struct css_set *set, u32 controller)
{
	void *states = (void *)set + bpf_core_field_offset(struct css_set, subsys);
	struct cgroup_subsys_state *state = pointer_at(states + controller * sizeof(void *));

	return enclosing_container((u64)BPF_CORE_READ(state, cgroup));
}

// container_cgroup is 0 for a host process.
__noinline u64 container_cgroup(u64 task)
{
	struct task_struct *t = (void *)task;
	struct css_set *set = BPF_CORE_READ(t, cgroups);
	u64 found = 0;

	if (bpf_core_enum_value_exists(enum cgroup_subsys_id, pids_cgrp_id))
		found = v1_container(set, bpf_core_enum_value(enum cgroup_subsys_id, pids_cgrp_id));
	if (!found)
		found = enclosing_container((u64)BPF_CORE_READ(set, dfl_cgrp));
	if (!found && bpf_core_enum_value_exists(enum cgroup_subsys_id, memory_cgrp_id))
		found = v1_container(set, bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id));
	return found;
}

// serial_of is what maps know a container by. The cgroup's address alone would not do: a
// pod's next container often gets that of the init container which has just ended.
static __always_inline u64 serial_of(u64 container)
{
	return container ^ BPF_CORE_READ((struct cgroup *)container, kn, id) << 44;
}

// append_cgroup ends the text with "POD/CONTAINER", the names of a container's
// cgroup and of its parent, or with nothing for a host process.
static __always_inline void append_cgroup(struct event *e, u64 container)
{
	struct cgroup *cgroup = (void *)container;

	if (cgroup && append_name(e, BPF_CORE_READ(cgroup, self.parent, cgroup, kn, name)))
		e->text[(*(volatile u16 *)&e->header.length - 1) & (TEXT_BYTES - 1)] = '/';
	append_name(e, BPF_CORE_READ(cgroup, kn, name));
}

// topmost is the container's first process for its descendants, and something
// else for what kubectl exec or a probe started.
__noinline u64 topmost(u64 container)
{
	struct task_struct *task = current_task();
	struct css_set *set = BPF_CORE_READ(task, cgroups);

	for (int i = 0; i < ANCESTORS; i++) {
		struct task_struct *parent = BPF_CORE_READ(task, real_parent);

		if (BPF_CORE_READ(parent, cgroups) != set && container_cgroup((u64)parent) != container)
			break;
		task = parent;
	}
	return (u64)BPF_CORE_READ(task, group_leader);
}
