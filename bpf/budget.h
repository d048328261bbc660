// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Rations each container's events, and owns up to those that are lost.
#pragma once
#include "task.h"

#define BUDGET_WINDOW (4 * SECOND)
#define OPEN_BUDGET 8192
#define WORK_BUDGET 4096 // a healthy start takes thousands: initdb alone writes 1,000 files in a second
#define OTHER_BUDGET 1024

// A container is heavy past this many events in one window, and for the next window too.
#define LIGHT_EVENTS 256
#define FEW_EVENTS 32

struct budget {
	u64 window_start;
	u32 spent[8]; // by class; a power of two, for the verifier
	u32 total;
	u32 heavy;
};

LRU_MAP(budgets, 4096, u64, struct budget); // by serial_of

struct loss_key {
	u64 container;
	u64 class;
};

// Containers that have lost events, with the name of their cgroup. User space
// takes the entries out.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 2048);
	__type(key, struct loss_key);
	__uint(value_size, NAME_BYTES);
} losses SEC(".maps");

// Lost events that losses accounts for.
u64 dropped_in_containers[CLASS_COUNT];

// note_loss spends the event in slot on saying that the container has lost one.
__noinline int note_loss(u32 slot, u64 container, u32 class)
{
	struct event *e = bpf_map_lookup_elem(&scratch, &slot);
	struct loss_key key = { serial_of(container), class };
	struct cgroup *cgroup = (void *)container;

	if (!e || class >= CLASS_COUNT)
		return 0;
	if (!bpf_map_lookup_elem(&losses, &key)) {
		bpf_probe_read_kernel_str(e->text, NAME_BYTES, BPF_CORE_READ(cgroup, kn, name));
		if (bpf_map_update_elem(&losses, &key, e->text, BPF_ANY)) {
			__sync_fetch_and_add(&dropped[class], 1);
			return 0;
		}
	}
	__sync_fetch_and_add(&dropped_in_containers[class], 1);
	return 0;
}

// The fuller the ring, the quieter a container must have been to use it, so any number
// of floods leave room for the rest. The last eighth is the kubelet's.
static __always_inline bool has_room(struct budget *budget)
{
	u64 eighths = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) / (RING_BYTES / 8);

	return eighths < 4 || (eighths < 5 && !budget->heavy) || (eighths < 7 && !budget->heavy && budget->total <= FEW_EVENTS);
}

static __always_inline u32 budget_of(enum class class)
{
	return class == CLASS_OPEN ? OPEN_BUDGET : class == CLASS_PROCESS || class == CLASS_WRITE ? WORK_BUDGET : OTHER_BUDGET;
}

// within_budget charges the container for the event in slot.
__noinline int within_budget(u32 slot, u64 container, u32 class)
{
	struct event *e = bpf_map_lookup_elem(&scratch, &slot);
	u64 serial = serial_of(container);
	struct budget *budget = bpf_map_lookup_elem(&budgets, &serial);
	struct budget fresh = { .window_start = bpf_ktime_get_ns() };

	if (!budget || fresh.window_start - budget->window_start > BUDGET_WINDOW) {
		fresh.heavy = budget && budget->total > LIGHT_EVENTS &&
			      fresh.window_start - budget->window_start < 2 * BUDGET_WINDOW;
		bpf_map_update_elem(&budgets, &serial, &fresh, BPF_ANY);
		budget = bpf_map_lookup_elem(&budgets, &serial);
	}
	if (!e || !budget || class >= CLASS_COUNT)
		return false;
	if (++budget->total > LIGHT_EVENTS)
		budget->heavy = true;
	e->header.heavy = budget->heavy;
	return has_room(budget) && budget->spent[*(volatile u32 *)&class & 7]++ < budget_of(class);
}
