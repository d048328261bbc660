// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The runtime's request that a container stop. The kubelet syncs a terminating
// pod no more, and nothing else on the node tells that from a stall.
#pragma once
#include "container.h"

static __always_inline bool is_runtime(struct task_struct *task)
{
	char name[8] = {};

	BPF_CORE_READ_STR_INTO(&name, task, group_leader, comm);
	return !__builtin_memcmp(name, "runc", 5) || !__builtin_memcmp(name, "crun", 5);
}

// An image can choose any stop signal, so only those that cannot be one are left out.
static __always_inline void on_signal(u32 slot, int signal, struct kernel_siginfo *info, struct task_struct *target)
{
	struct event *e;
	u64 container;
	int code;

	if (signal == SIGHUP || signal == SIGKILL || !is_runtime(current_task()))
		return;
	// A timer's signal is sent from whichever task it interrupted. That of kill
	// has SI_USER, or on newer kernels no info at all.
	if (info && (bpf_core_read(&code, sizeof(code), &info->si_code) || code != SI_USER))
		return;
	container = container_cgroup((u64)target);
	e = new_event(slot, OP_STOP, 0);
	if (!container || !e)
		return;
	e->header.top_pid = visible_pid((u64)target);
	e->header.top_start = BPF_CORE_READ(target, group_leader, start_boottime);
	if (identify(e))
		send(slot, container, 0, 0, 0);
}
