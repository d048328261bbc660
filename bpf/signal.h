// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Signals to a container's processes. One from outside the pod is the runtime's request that
// it stop, or an operator's that it reload. One from inside is a helper's.
#pragma once
#include "container.h"

static __always_inline bool has_same_name(struct task_struct *a, struct task_struct *b)
{
	u64 first[2] = {}, second[2] = {};

	BPF_CORE_READ_STR_INTO(&first, a, group_leader, comm);
	BPF_CORE_READ_STR_INTO(&second, b, group_leader, comm);
	return first[0] == second[0] && first[1] == second[1];
}

// An image can choose any stop signal, so only those that cannot be one are left out.
// The runtime has no name to know it by: crun runs as a number, and CRI-O can signal
// by itself. So any sender outside the pod counts, and the kubelet's next sync corrects it.
static __always_inline void on_signal(u32 slot, int signal, struct kernel_siginfo *info, struct task_struct *target)
{
	u64 container, sender;
	struct event *e;
	bool inside;
	int code;

	if (signal == SIGKILL || signal == SIGSTOP || signal == SIGCONT)
		return;
	// A timer's signal is sent from whichever task it interrupted. That of kill
	// has SI_USER, or on newer kernels no info at all.
	if (info && (bpf_core_read(&code, sizeof(code), &info->si_code) || code != SI_USER))
		return;
	container = container_cgroup((u64)target);
	if (!container)
		return;
	sender = container_cgroup((u64)current_task());
	inside = pod_of(sender) == pod_of(container);
	// The processes of one server wake each other all the time.
	if (sender == container && has_same_name(current_task(), target))
		return;
	e = new_event(slot, inside ? OP_SIGNAL : OP_OUTSIDE_SIGNAL, 0);
	if (!e || !identify_in(e))
		return;
	e->header.argument = signal;
	e->header.other_pid = visible_pid((u64)target);
	e->header.other_start = BPF_CORE_READ(target, group_leader, start_boottime);
	send(slot, inside ? sender : container, 0, 0, 0);
}

__noinline int on_signal_refused(u32 slot, u32 signal)
{
	u64 container = container_cgroup((u64)current_task());
	struct event *e = new_event(slot, OP_SIGNAL, -EPERM);

	if (!e || !container || !identify_in(e))
		return 0;
	e->header.argument = signal;
	return send(slot, container, 0, 0, 0);
}
