// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A program's first open of each version of a file is an event. Its other opens
// are counted here, and user space asks when it needs to know.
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
__noinline int send_first(u32 slot, u64 container, u64 path, u64 leaf, u64 last)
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
	if (!send(slot, container, path, leaf, last))
		return false;
	twin_put(open_counts, e->header.heavy, &e->header.file, &first);
	return true;
}
