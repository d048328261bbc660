// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The one definition of what crosses to user space; bpf2go generates the Go side.
#pragma once
#include "syscall.h"

enum op : u8 {
	OP_MKDIR,
	OP_SYMLINK,
	OP_RENAME,
	OP_UNLINK,
	OP_RMDIR,
	OP_READLINK,
	OP_CREATE,
	OP_WRITE,
	OP_CHMOD,
	OP_SET_PROJECT,
	OP_GET_PROJECT,
	OP_QUOTACTL,
	// The rest name a container.
	OP_OPEN,
	OP_WATCH_ADD,
	OP_WATCH_REMOVE,
	OP_WATCH_GRANTED,
	OP_INSTANCE,
	OP_LIST,
	OP_STAT,
	OP_OPEN_FAILED,
	OP_FORK,
	OP_EXEC,
	OP_EXIT,
	OP_WRITTEN,
	OP_COPY_OPEN,
	OP_SIGNAL,
	OP_OUTSIDE_SIGNAL,
	OP_LOOSE_OPEN,
};

// What a watch is on.
enum target : u8 { TARGET_NONE, TARGET_ROOT, TARGET_LINK, TARGET_IN_GENERATION };

// Events are lost and rationed by class, so that one kind of flood does not
// put the others in doubt.
enum class : u8 {
	CLASS_KUBELET,
	CLASS_OPEN,
	CLASS_WATCH,
	CLASS_COPY,
	CLASS_WRITE,
	CLASS_PROCESS,
	CLASS_LOOKUP,
	CLASS_LOOSE,
	CLASS_COUNT,
};

// The argument of OP_WRITTEN, OP_COPY_OPEN and OP_LOOSE_OPEN.
enum file_state : u8 { FILE_EMPTY = 1, FILE_APPENDED = 2, FILE_BEING_WRITTEN = 4 };

// A pipe has dev 0.
struct inode_key {
	u64 inode;
	u64 dev;
};

#define OUTPUTS 4

// One version of one file or listing, opened by one program in one process.
struct open_key {
	u64 inode;
	u64 version; // tells apart what the inode does not
	u64 start; // of the process, in ns since boot
	u32 dev;
	u32 inode_generation;
	u32 pid;
	u32 exec_id;
};

struct header {
	u64 time; // CLOCK_MONOTONIC
	struct open_key file;
	struct inode_key input; // the caller's standard input, if that is a pipe
	struct inode_key outputs[OUTPUTS]; // pipes and files that it has open for writing
	u64 directory_inode; // of the volume
	u64 writes; // that a process had made by its exec; the time of a copy's last write; a loose file's ctime
	u64 size; // of either
	u64 top_start, parent_start, other_start;
	u32 top_pid, parent_pid;
	u32 other_pid; // the child of a fork, or the target of a signal
	u32 mount_namespace;
	s32 result;
	u32 pid;
	s32 fd;
	u32 argument; // inotify mask, project ID, signal or file_state; whether a stat is of a link
	u32 command; // of quotactl
	u16 prefix; // bytes of the path that name the pods directory
	u16 length; // of the text
	u8 comm[16];
	enum op op;
	enum target target;
	bool heavy; // its container is making more than its share of events
	u8 padding[1];
	// Must come last: with the text it forms a key of the roots trie.
	u32 prefix_bits;
};

#define RING_BYTES (2 << 20)
#define PATH_BYTES 1024
#define NAME_BYTES 256
#define TEXT_BYTES 2048

// The text is NUL-terminated strings: the path argument; a link's target; the
// names of a dentry and its ancestors, leaf first; and last the caller's cgroup.
struct event {
	struct header header;
	char text[TEXT_BYTES + PATH_BYTES];
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, RING_BYTES);
} events SEC(".maps");

// An LRU map forgets whoever is quietest, so a flood would cost the others their
// entries. Each such map has a twin, which takes those of heavy containers.
#define TWIN_MAPS(name, entries, heavy_entries, key_type, value_type) \
	LRU_MAP(name, entries, key_type, value_type); \
	LRU_MAP(name##_heavy, heavy_entries, key_type, value_type)

#define LRU_MAP(name, entries, key_type, value_type) \
	struct { \
		__uint(type, BPF_MAP_TYPE_LRU_HASH); \
		__uint(max_entries, entries); \
		__type(key, key_type); \
		__type(value, value_type); \
	} name SEC(".maps")

#define twin_find(name, key) (bpf_map_lookup_elem(&name, key) ?: bpf_map_lookup_elem(&name##_heavy, key))

#define twin_put(name, heavy, key, value) \
	do { \
		if ((heavy) && !bpf_map_lookup_elem(&name, key)) \
			bpf_map_update_elem(&name##_heavy, key, value, BPF_ANY); \
		else \
			bpf_map_update_elem(&name, key, value, BPF_ANY); \
	} while (0)

// twin_take says whether the key was there. The lookup spares an absent key the lock.
#define twin_take(name, key) \
	(twin_find(name, key) && (!bpf_map_delete_elem(&name, key) + !bpf_map_delete_elem(&name##_heavy, key)))

// One slot for each system call, since fexit programs can preempt each other,
// and one for each of the other hooks.
enum { SLOT_SIGNAL, SLOT_FORK = CALL_COUNT, SLOT_EXEC, SLOT_EXIT, SLOT_RING, SLOT_SPARE, SLOT_COUNT = SLOT_SPARE + 3 };

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, SLOT_COUNT);
	__type(key, u32);
	__uint(value_size, sizeof(struct event));
} scratch SEC(".maps");

// Lost events that cannot be put down to one container.
u64 dropped[CLASS_COUNT];

// These keep the types in BTF for bpf2go.
const struct header *unused_header __attribute__((unused));
const enum class *unused_class __attribute__((unused));
const enum file_state *unused_file_state __attribute__((unused));

static __always_inline struct event *new_event(u32 slot, enum op op, long result)
{
	struct event *e = bpf_map_lookup_elem(&scratch, &slot);

	if (e) {
		__builtin_memset(&e->header, 0, sizeof(e->header));
		e->header.op = op;
		e->header.result = result;
	}
	return e;
}

// text_end is where the next string goes. The mask only convinces the verifier.
static __always_inline char *text_end(struct event *e)
{
	return &e->text[*(volatile u16 *)&e->header.length & (TEXT_BYTES - 1)];
}

static __always_inline bool advance(struct event *e, long copied)
{
	if (copied <= 0) {
		*text_end(e) = 0;
		copied = 1;
	}
	e->header.length += copied;
	return e->header.length < TEXT_BYTES;
}

static __always_inline bool append_user(struct event *e, u64 string, u32 most)
{
	return advance(e, string ? bpf_probe_read_user_str(text_end(e), most, (void *)string) : 0);
}

static __always_inline bool append_name(struct event *e, const void *name)
{
	return advance(e, bpf_probe_read_kernel_str(text_end(e), NAME_BYTES, name));
}

// An event that is not urgent waits for the next one that is, or for the
// reader's timer, which spares an idle agent its wake-ups.
static __always_inline bool submit(struct event *e, bool urgent)
{
	u64 size = sizeof(e->header) + (*(volatile u16 *)&e->header.length & (TEXT_BYTES - 1));

	urgent |= bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) > 64 << 10;
	e->header.time = bpf_ktime_get_ns();
	return e->header.length < TEXT_BYTES &&
	       !bpf_ringbuf_output(&events, e, size, urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}
