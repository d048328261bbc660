// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The kernel types that we read, with only the fields that we need. CO-RE
// finds their offsets at load time.
#pragma once

typedef unsigned char __u8, u8;
typedef unsigned short __u16, u16, __be16;
typedef unsigned int __u32, u32, __be32, __wsum;
typedef unsigned long long __u64, u64;
typedef short __s16;
typedef int __s32, s32;
typedef long long __s64;
typedef _Bool bool;
enum { false, true };

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>

#define BPF_MAP_TYPE_HASH 1
#define BPF_MAP_TYPE_ARRAY 2
#define BPF_MAP_TYPE_PERCPU_ARRAY 6
#define BPF_MAP_TYPE_LRU_HASH 9
#define BPF_MAP_TYPE_LPM_TRIE 11
#define BPF_MAP_TYPE_RINGBUF 27
#define BPF_F_NO_PREALLOC 1
#define BPF_ANY 0
#define BPF_NOEXIST 1
#define BPF_RB_NO_WAKEUP 1
#define BPF_RB_FORCE_WAKEUP 2
#define BPF_RB_AVAIL_DATA 0

#define EPERM 1
#define ENOENT 2
#define EINTR 4
#define EBADF 9
#define EAGAIN 11
#define EACCES 13
#define EISDIR 21
#define EMFILE 24
#define ENOSPC 28
#define EPIPE 32
#define ERESTARTSYS 512

#define SIGKILL 9
#define SIGCONT 18
#define SIGSTOP 19
#define SI_USER 0

#define AT_FDCWD -100
#define AT_REMOVEDIR 0x200
#define O_WRONLY 01
#define O_RDWR 02
#define O_ACCMODE 03
#define O_CREAT 0100
#define O_TRUNC 01000
#define O_APPEND 02000
#define O_PATH 010000000
#define S_IFMT 0170000
#define S_IFIFO 0010000
#define S_IFREG 0100000
#define S_IFLNK 0120000
#define FS_IOC_FSGETXATTR 0x801c581f
#define FS_IOC_FSSETXATTR 0x401c5820
#define PRJQUOTA 2
#define TMPFS_MAGIC 0x01021994
#define PROC_SUPER_MAGIC 0x9fa0
#define FMODE_WRITE 2
#define MNT_READONLY 0x40
#define IORING_OP_OPENAT 18
#define IORING_OP_OPENAT2 28

#define SECOND 1000000000ULL

enum cgroup_subsys_id { memory_cgrp_id, pids_cgrp_id };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

#if defined(__TARGET_ARCH_x86)
struct pt_regs {
	unsigned long bx, cx, dx, si, di, r8, r10, orig_ax, cs;
};
#else
struct pt_regs {
	u64 regs[31], pstate, orig_x0;
	s32 syscallno;
};
#endif

struct list_head {
	struct list_head *next;
};
struct hlist_node {
	struct hlist_node *next;
};
struct hlist_head {
	struct hlist_node *first;
};
typedef struct {
	int counter;
} atomic_t;
struct super_block {
	u32 s_dev;
	unsigned long s_magic;
};
struct timespec64 {
	long long tv_sec;
	long tv_nsec;
};
// An inode's change time was kept in these ways up to Linux 6.5 and 6.10.
struct inode___6_5 {
	struct timespec64 i_ctime;
};
struct inode___6_10 {
	struct timespec64 __i_ctime;
};
struct inode {
	u16 i_mode;
	struct super_block *i_sb;
	unsigned long i_ino;
	u32 i_generation;
	long long i_size, i_ctime_sec;
	u32 i_ctime_nsec;
	atomic_t i_writecount;
	struct hlist_head i_dentry;
	struct fsnotify_mark_connector *i_fsnotify_marks;
};
struct qstr {
	u32 hash, len;
	const unsigned char *name;
};
struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
	struct inode *d_inode;
	struct hlist_node d_alias;
};
// Older kernels keep d_alias in a named union.
struct dentry___old {
	union {
		struct hlist_node d_alias;
	} d_u;
};
struct vfsmount {
	struct dentry *mnt_root;
	struct super_block *mnt_sb;
	int mnt_flags;
};
struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
	struct list_head mnt_mounts, mnt_child;
};
struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};
struct file {
	struct path f_path;
	struct inode *f_inode;
	unsigned int f_flags, f_mode;
	void *private_data;
};
struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};
struct files_struct {
	struct fdtable *fdt;
};
struct fs_struct {
	struct path root, pwd;
};
struct fsnotify_mark_connector {
	void *obj;
};
struct fsnotify_mark {
	struct list_head g_list;
	struct fsnotify_mark_connector *connector;
};
struct inotify_inode_mark {
	int wd;
};
struct fsnotify_group {
	struct list_head marks_list;
};
struct kernfs_node {
	u64 id;
	const char *name;
};
struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};
struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
};
struct css_set {
	struct cgroup_subsys_state *subsys[1];
	struct cgroup *dfl_cgrp;
};
struct ns_common {
	unsigned int inum;
};
struct pid_namespace {
	struct ns_common ns;
};
struct mnt_namespace {
	struct ns_common ns;
};
struct nsproxy {
	struct mnt_namespace *mnt_ns;
};
struct upid {
	int nr;
	struct pid_namespace *ns;
};
struct pid {
	unsigned int level;
	struct upid numbers[1];
};
struct kernel_siginfo {
	int si_code;
};
struct signal_struct {
	atomic_t live;
};
struct io_cqe {
	s32 res;
};
struct io_kiocb {
	u8 opcode;
	struct io_cqe cqe;
};
struct io_open {
	u32 file_slot;
};
struct task_io_accounting {
	u64 syscw;
};
struct task_struct {
	struct task_struct *real_parent, *group_leader;
	struct pid *thread_pid;
	struct task_io_accounting ioac;
	struct signal_struct *signal;
	struct nsproxy *nsproxy;
	u64 start_boottime, self_exec_id;
	char comm[16];
	struct fs_struct *fs;
	struct files_struct *files;
	struct css_set *cgroups;
};

#pragma clang attribute pop

static __always_inline void *pointer_at(const void *address)
{
	void *value = NULL;

	bpf_probe_read_kernel(&value, sizeof(value), address);
	return value;
}
