// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A container's failed attempts to open or find a file in a volume.
//
// Such a call leaves only its path. Programs miss thousands of other files as they start, so
// a path is reported only if it starts in a volume, or has an element that is named like one of
// the container's mounts of a volume. User space makes the exact comparison.
#pragma once
#include "kubelet.h"
#include "reader.h"

#define MOST_MOUNTS 256
#define NAME_SLOTS 256
#define LOOKUP_BYTES 192

// One entry for each hash of a name's first eight bytes.
struct mount_names {
	u8 whole;
	u8 marked[NAME_SLOTS];
};

const struct mount_names no_names = {};

// The runtime makes every mount before it moves the process to its root.
struct root_key {
	u64 container, root;
};

LRU_MAP(mount_names, 2048, struct root_key, struct mount_names);

static __always_inline u8 *slot_of(struct mount_names *names, int mark)
{
	volatile u32 index = mark; // or the compiler drops the bound that the verifier needs

	return mark < 0 ? NULL : &names->marked[index % NAME_SLOTS];
}

static __always_inline u32 hash_step(u32 hash, u8 next)
{
	return (hash ^ next) * 16777619;
}

// volume_mark is the slot of a mount's name, or -1 unless it can be a volume: read-only, and
// either a tmpfs or a directory of one of the kubelet's plugins.
__noinline int volume_mark(u64 address)
{
	struct mount *mount = (void *)address;
	char name[32] = {};
	u32 hash = 0;

	if (!(BPF_CORE_READ(mount, mnt.mnt_flags) & MNT_READONLY))
		return -1;
	bpf_probe_read_kernel_str(name, sizeof(name), BPF_CORE_READ(mount, mnt.mnt_root, d_parent, d_name.name));
	if (name[sizeof("kubernetes.io") - 1] != '~' && BPF_CORE_READ(mount, mnt.mnt_sb, s_magic) != TMPFS_MAGIC)
		return -1;
	__builtin_memset(name, 0, sizeof(name));
	bpf_probe_read_kernel_str(name, sizeof(name), BPF_CORE_READ(mount, mnt_mountpoint, d_name.name));
	for (int i = 0; i < 8 && name[i]; i++)
		hash = hash_step(hash, name[i]);
	return (hash >> 16) % NAME_SLOTS;
}

// next_mount walks the tree below root, depth first, and returns 0 at its end.
__noinline u64 next_mount(u64 mount, u64 root)
{
	u64 children = bpf_core_field_offset(struct mount, mnt_mounts);
	u64 sibling = bpf_core_field_offset(struct mount, mnt_child);
	u64 next = (u64)pointer_at((void *)(mount + children));

	if (next != mount + children)
		return next - sibling;
	for (int i = 0; i < 8 && mount != root; i++) {
		u64 parent = (u64)BPF_CORE_READ((struct mount *)mount, mnt_parent);

		next = (u64)pointer_at((void *)(mount + sibling));
		if (next != parent + children)
			return next - sibling;
		mount = parent;
	}
	return 0;
}

static __always_inline struct root_key root_key_of(u64 container)
{
	u64 root = (u64)BPF_CORE_READ(current_task(), fs, root.mnt);

	return (struct root_key){ serial_of(container), root - bpf_core_field_offset(struct mount, mnt) };
}

__noinline int mark_mounts(u64 container)
{
	struct root_key key = root_key_of(container);
	struct mount_names *names;
	u64 mount = key.root;

	bpf_map_update_elem(&mount_names, &key, &no_names, BPF_NOEXIST);
	names = bpf_map_lookup_elem(&mount_names, &key);
	for (int i = 0; i < MOST_MOUNTS && names && (mount = next_mount(mount, key.root)); i++) {
		u8 *marked = slot_of(names, volume_mark(mount));

		if (marked)
			*marked = 1;
	}
	if (names)
		names->whole = true;
	return 0;
}

// path_mark is the slot of the element that begins at start in the event's text, or -1 if the path ends in it.
__noinline int path_mark(u32 slot, u32 start)
{
	struct event *e = bpf_map_lookup_elem(&scratch, &slot);
	u32 hash = 0;
	char *name;

	if (!e)
		return -1;
	name = &e->text[start & 0xff]; // the mask only convinces the verifier
	for (int i = 0; i < 8 && name[i] != '/'; i++) {
		if (!name[i])
			return -1;
		hash = hash_step(hash, name[i]);
	}
	return (hash >> 16) % NAME_SLOTS;
}

// names_a_volume looks at the path in the event's text.
__noinline int names_a_volume(u32 slot, u64 container)
{
	struct event *e = bpf_map_lookup_elem(&scratch, &slot);
	struct root_key key = root_key_of(container);
	struct mount_names *names = bpf_map_lookup_elem(&mount_names, &key);

	// Another process may be halfway through.
	if (!names || !names->whole) {
		mark_mounts(container);
		names = bpf_map_lookup_elem(&mount_names, &key);
	}
	if (!e || !names)
		return false;
	for (u32 i = 0, before = '/'; i < LOOKUP_BYTES && before; before = e->text[i++]) {
		u8 *marked = before == '/' ? slot_of(names, path_mark(slot, i)) : NULL;

		if (marked && *marked)
			return true;
	}
	return false;
}

__noinline u64 hash_of_path(u64 path)
{
	u64 words[LOOKUP_BYTES / 8] = {};
	u64 hash = 0;

	bpf_probe_read_user_str(words, sizeof(words), (void *)path);
	for (int i = 0; i < sizeof(words) / sizeof(*words); i++) {
		hash = (hash ^ words[i]) * 0x9e3779b97f4a7c15;
		hash ^= hash >> 32;
	}
	return hash;
}

// find_lookup prepares the event in slot. It returns the directory in a volume that the path
// starts from, or 1 if the path itself may name a volume, or else 0.
__noinline u64 find_lookup(u32 slot, u64 container, int dirfd, u64 path)
{
	struct event *e = bpf_map_lookup_elem(&scratch, &slot);
	struct dentry *start, *volume;
	struct file *directory;

	if (!e || bpf_probe_read_user_str(e->text, LOOKUP_BYTES, (void *)path) <= 1)
		return 0;
	if (e->text[0] != '/') {
		directory = file_of(dirfd);
		start = dirfd == AT_FDCWD ? BPF_CORE_READ(current_task(), fs, pwd.dentry) :
					    BPF_CORE_READ(directory, f_path.dentry);
		volume = (void *)generation_of((u64)start);
		volume = volume ? BPF_CORE_READ(volume, d_parent) : is_volume(start) ? start : NULL;
		if (volume) {
			e->header.directory_inode = BPF_CORE_READ(volume, d_inode, i_ino);
			e->header.file.dev = BPF_CORE_READ(volume, d_inode, i_sb, s_dev);
			return (u64)start;
		}
	}
	return names_a_volume(slot, container) != 0;
}

// on_open_failed runs for every file that anything on the node fails to find.
__noinline int on_open_failed(u32 slot, int dirfd, u64 path, long result)
{
	u64 container = container_cgroup((u64)current_task());
	struct event *e = container ? new_event(slot, OP_OPEN_FAILED, result) : NULL;
	u64 start = e ? find_lookup(slot, container, dirfd, path) : 0;
	u64 generation;

	if (!start || !identify_in(e))
		return 0;
	generation = start > 1 ? generation_of(start) : 0;
	e->header.file.inode = hash_of_path(path) ^ start;
	e->header.file.version = layout_changes;
	return send_first(slot, container, path, generation ? start : 0, generation);
}

// on_lookup covers the calls that only ask after a file.
static __always_inline void on_lookup(u32 slot, int dirfd, u64 path, long result)
{
	if (result == -ENOENT)
		on_open_failed(slot, dirfd, path, result);
}
