// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The kubelet's side: changes under its pods directory, and project quotas.
#pragma once
#include "budget.h"

// Every absolute path by which the pods directory is known, with a final slash.
struct root {
	u32 bits;
	u8 path[252];
};

struct {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 16);
	__type(key, struct root);
	__type(value, u32); // length of the path
} roots SEC(".maps");

u64 pods_inode;
u32 pods_dev;
// layout_changes grows whenever a volume may have gained or lost an entry.
u64 layout_changes;

#define WALK_STEPS 20
#define VOLUME_DEPTH 4 // UID/volumes/PLUGIN/NAME
#define WALK_HIDDEN 0x100

static __always_inline bool is_dot_dot(const char *name)
{
	return name[0] == '.' && name[1] == '.';
}

// A kubelet can run in a container, as under kind, but its parent is then no pod's
// cgroup, whose name has at least "pod" and 32 digits.
static __always_inline bool is_in_pod(u64 container)
{
	u32 first = 0, size = sizeof("pod") + 32;
	char *name = bpf_map_lookup_elem(&ruler, &first);
	struct cgroup *cgroup = (void *)container;

	return cgroup && name &&
	       bpf_probe_read_kernel_str(name, size, BPF_CORE_READ(cgroup, self.parent, cgroup, kn, name)) == size;
}

// submit_call adds what user space needs to tell the kubelet from a process
// that only uses the same paths.
__noinline int submit_call(u32 slot, bool urgent)
{
	struct event *e = bpf_map_lookup_elem(&scratch, &slot);
	struct task_struct *task = current_task();
	u64 container = container_cgroup((u64)task);

	if (!e)
		return 0;
	// Any pod can make the kubelet's paths in its own filesystem.
	if (is_in_pod(container) && !within_budget(slot, container, CLASS_KUBELET))
		return note_loss(slot, container, CLASS_KUBELET);
	e->header.mount_namespace = BPF_CORE_READ(task, nsproxy, mnt_ns, ns.inum);
	append_cgroup(e, container);
	if (!submit(e, urgent))
		__sync_fetch_and_add(&dropped[CLASS_KUBELET], 1);
	return 0;
}

static __always_inline bool under_root(struct event *e)
{
	u32 length = e->header.length - 1;
	u32 *prefix;

	e->header.prefix_bits = 8 * (length < sizeof((struct root){}.path) ? length : sizeof((struct root){}.path));
	prefix = bpf_map_lookup_elem(&roots, &e->header.prefix_bits);
	if (prefix)
		e->header.prefix = *prefix;
	return prefix != NULL;
}

// walk_step appends one name. It returns 1, 2 for a name that starts with "..",
// 0 at the pods directory, or -1 if the text is full.
__noinline int walk_step(u32 slot, u64 dentry)
{
	struct event *e = bpf_map_lookup_elem(&scratch, &slot);
	struct dentry *d = (void *)dentry;
	struct inode *inode = BPF_CORE_READ(d, d_inode);
	char *name;

	if (!e)
		return -1;
	if (BPF_CORE_READ(inode, i_ino) == pods_inode && BPF_CORE_READ(inode, i_sb, s_dev) == pods_dev)
		return 0;
	name = text_end(e);
	if (!append_name(e, BPF_CORE_READ(d, d_name.name)))
		return -1;
	return is_dot_dot(name) ? 2 : 1;
}

// walk_to_pods appends the names from dirfd up to the pods directory, across
// mounts, since a Secret is its own tmpfs. It returns their number, with
// WALK_HIDDEN if one is the atomic writer's, or -1 for anywhere else.
__noinline int walk_to_pods(u32 slot, int dirfd)
{
	struct task_struct *task = current_task();
	struct vfsmount *visible;
	struct dentry *dentry;
	struct mount *mount;
	int found = 0;

	if (dirfd == AT_FDCWD) {
		visible = BPF_CORE_READ(task, fs, pwd.mnt);
		dentry = BPF_CORE_READ(task, fs, pwd.dentry);
	} else {
		struct file *file = file_of(dirfd);

		if (!file)
			return -1;
		visible = BPF_CORE_READ(file, f_path.mnt);
		dentry = BPF_CORE_READ(file, f_path.dentry);
	}
	mount = (void *)visible - bpf_core_field_offset(struct mount, mnt);

	for (int i = 0; i < WALK_STEPS; i++) {
		int step;

		if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
			struct inode *inode = BPF_CORE_READ(dentry, d_inode);
			struct mount *parent = BPF_CORE_READ(mount, mnt_parent);

			if (BPF_CORE_READ(inode, i_ino) == pods_inode && BPF_CORE_READ(inode, i_sb, s_dev) == pods_dev)
				return found;
			if (parent == mount)
				return -1;
			dentry = BPF_CORE_READ(mount, mnt_mountpoint);
			mount = parent;
			continue;
		}
		step = walk_step(slot, (u64)dentry);
		if (step <= 0)
			return step ? -1 : found;
		found = (found + 1) | (step & 2) * (WALK_HIDDEN / 2);
		dentry = BPF_CORE_READ(dentry, d_parent);
	}
	return -1;
}

// on_path reports a call on path, or on dirfd itself if there is none. The slot
// and the op share an argument, since there can be only five.
__noinline int on_path(u32 slot_and_op, int dirfd, u64 path, u64 target, long result)
{
	u32 slot = slot_and_op >> 8;
	enum op op = slot_and_op & 0xff;
	struct event *e = new_event(slot, op, result);
	bool for_one_key;
	char *link;

	if (!e)
		return 0;
	append_user(e, path, PATH_BYTES);
	if (e->text[0] == '/' && !under_root(e))
		return 0;
	link = text_end(e);
	append_user(e, target, NAME_BYTES);
	// A key's link leads to "..data/", and the temporary link to a timestamp.
	for_one_key = result == 0 && (op == OP_UNLINK || (op == OP_SYMLINK && link[2] == 'd'));
	if (e->text[0] != '/') {
		int walk = walk_to_pods(slot, dirfd);

		if (walk < 0)
			return 0;
		// Clearing out an emptyDir is the only flood that the kubelet makes.
		if (walk >= VOLUME_DEPTH && walk < WALK_HIDDEN && !is_dot_dot(e->text) && (result >= 0 || op > OP_RMDIR))
			return 0;
	}
	if (e->text[0] == '/' && result == 0)
		layout_changes++;
	// A volume can have thousands of keys. Scans find what these calls did, so they give way to all others.
	// A few still pass, to show that the kubelet is at work.
	if (for_one_key && bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) > RING_BYTES / 8 && bpf_get_prandom_u32() % 64)
		return 1;
	if (identify(e) && e->header.pid != agent_pid)
		submit_call(slot, op == OP_RENAME || (result < 0 && op != OP_RMDIR));
	return 1;
}

// The kubelet begins every sync of a volume by reading ..data by its full path.
__noinline int on_readlink(u32 slot, u64 path, long result)
{
	struct event *e = new_event(slot, OP_READLINK, result);
	const char link[] = "/..data";
	char *tail;

	if (!e)
		return 0;
	append_user(e, path, PATH_BYTES);
	tail = &e->text[(e->header.length - sizeof(link)) & (PATH_BYTES - 1)];
	for (int i = 0; i < sizeof(link); i++)
		if (tail[i] != link[i])
			return 0;
	if (!under_root(e) || !identify(e))
		return 0;
	advance(e, 0);
	submit_call(slot, false);
	return 0;
}

__noinline int on_project_ioctl(u32 slot, u32 op, int fd, u64 attributes, long result)
{
	struct event *e = new_event(slot, op, result);
	int walk;

	if (!e)
		return 0;
	// The path and the target are empty.
	advance(e, 0);
	advance(e, 0);
	walk = walk_to_pods(slot, fd);
	// Files inside a volume only follow their directory.
	if (walk < 1 || walk > VOLUME_DEPTH)
		return 0;
	if (op == OP_SET_PROJECT) // fsxattr.fsx_projid
		bpf_probe_read_user(&e->header.argument, sizeof(u32), (void *)attributes + 12);
	if (identify(e) && e->header.pid != agent_pid)
		submit_call(slot, true);
	return 0;
}

// quotactl names a device and no directory, so user space joins on the ID.
__noinline int on_quotactl(u32 slot_and_fd, u32 command, u64 device, u32 id, long result)
{
	struct event *e = new_event(slot_and_fd & 0xff, OP_QUOTACTL, result);

	if (!e || (command & 0xff) != PRJQUOTA)
		return 0;
	e->header.command = command >> 8;
	e->header.argument = id;
	append_user(e, device, NAME_BYTES);
	advance(e, 0);
	if (!device) {
		struct file *file = file_of(slot_and_fd >> 8);

		e->header.file.dev = BPF_CORE_READ(file, f_path.dentry, d_inode, i_sb, s_dev);
	}
	if (identify(e))
		submit_call(slot_and_fd & 0xff, false);
	return 0;
}
