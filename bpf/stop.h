// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The runtime's request that a container stop. The kubelet syncs a terminating
// pod no more, and nothing else on the node tells that from a stall.
#pragma once
#include "container.h"

static __always_inline struct cgroup_subsys_state *pod_of(u64 container)
{
	return BPF_CORE_READ((struct cgroup *)container, self.parent);
}

// An image can choose any stop signal, so only those that cannot be one are left out.
// The runtime has no name to know it by: crun runs as a number, and CRI-O can signal
// by itself. So any sender outside the pod counts, and the kubelet's next sync corrects it.
static __always_inline void on_signal(u32 slot, int signal, struct kernel_siginfo *info, struct task_struct *target)
{
	struct event *e;
	u64 container;
	int code;

	if (signal == SIGHUP || signal == SIGKILL || signal == SIGSTOP || signal == SIGCONT)
		return;
	// A timer's signal is sent from whichever task it interrupted. That of kill
	// has SI_USER, or on newer kernels no info at all.
	if (info && (bpf_core_read(&code, sizeof(code), &info->si_code) || code != SI_USER))
		return;
	container = container_cgroup((u64)target);
	e = new_event(slot, OP_STOP, 0);
	if (!container || !e || pod_of(container_cgroup((u64)current_task())) == pod_of(container))
		return;
	e->header.top_pid = visible_pid((u64)target);
	e->header.top_start = BPF_CORE_READ(target, group_leader, start_boottime);
	if (identify(e))
		send(slot, container, 0, 0, 0);
}
