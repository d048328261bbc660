// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// One handler for the return of a system call, attached in either of two ways,
// and one each for signals, forks, execs, exits and io_uring. They only observe.
#include "kubelet.h"
#include "lookup.h"
#include "open.h"
#include "process.h"
#include "signal.h"
#include "stat.h"
#include "watch.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

// A new agent attaches its programs beside the last one's, with the same maps, and then switches over.
volatile u8 reporting;

static __always_inline int path_call(u32 slot, enum op op, int dirfd, u64 path, long result)
{
	return on_path(slot << 8 | op, dirfd, path, 0, result);
}

static __always_inline void open_call(u32 slot, int dirfd, u64 path, u64 flags, long result)
{
	if (result >= 0)
		on_open(slot, result, flags);
	else if (flags & O_CREAT)
		path_call(slot, OP_CREATE, dirfd, path, result);
	else if (result == -ENOENT || result == -EACCES)
		on_open_failed(slot, dirfd, path, result);
}

// A rename is reported by its destination, or by its source if that leaves the
// pods directory.
static __always_inline void rename_call(enum call call, int from_fd, u64 from, int to_fd, u64 to, long result)
{
	if (!path_call(call, OP_RENAME, to_fd, to, result))
		path_call(call, OP_RENAME, from_fd, from, result);
}

static __always_inline bool is_storage_error(long result)
{
	return result < 0 && result > -ERESTARTSYS && result != -EAGAIN && result != -EINTR && result != -EPIPE &&
	       result != -EBADF;
}

static __always_inline int handle(enum call call, u32 open_slot, struct pt_regs *regs, long result)
{
	struct arguments x = arguments_of(regs);
	u64 flags = 0;

	if (!reporting)
		return 0;
	switch (call) {
	case CALL_none:
	case CALL_COUNT:
		break;
	case CALL_open:
		open_call(open_slot, AT_FDCWD, x.a, x.b, result);
		break;
	case CALL_openat:
		open_call(open_slot, x.a, x.b, x.c, result);
		break;
	case CALL_openat2:
		bpf_probe_read_user(&flags, sizeof(flags), (void *)x.c); // open_how.flags
		open_call(open_slot, x.a, x.b, flags, result);
		break;
	case CALL_inotify_init:
	case CALL_inotify_init1:
		if (result == -EMFILE)
			on_watch_failed(call, OP_INSTANCE, 0, result);
		break;
	case CALL_inotify_add_watch:
		if (result < 0)
			on_watch_failed(call, OP_WATCH_ADD, x.b, result);
		else
			on_watch_added(call, x.a, x.c, result);
		break;
	case CALL_inotify_rm_watch:
		if (result == 0)
			on_watch_removed(call, x.a, x.b);
		break;
	case CALL_getdents64:
		if (result > 0)
			on_listed(call, x.a);
		break;
	case CALL_rename:
		rename_call(call, AT_FDCWD, x.a, AT_FDCWD, x.b, result);
		break;
	case CALL_renameat:
	case CALL_renameat2:
		rename_call(call, x.a, x.b, x.c, x.d, result);
		break;
	case CALL_symlink:
		on_path(call << 8 | OP_SYMLINK, AT_FDCWD, x.b, x.a, result);
		break;
	case CALL_symlinkat:
		on_path(call << 8 | OP_SYMLINK, x.b, x.c, x.a, result);
		break;
	case CALL_mkdir:
		path_call(call, OP_MKDIR, AT_FDCWD, x.a, result);
		break;
	case CALL_mkdirat:
		path_call(call, OP_MKDIR, x.a, x.b, result);
		break;
	// Go removes a directory by trying unlink first, so EISDIR is routine.
	case CALL_unlink:
		if (result != -EISDIR)
			path_call(call, OP_UNLINK, AT_FDCWD, x.a, result);
		break;
	case CALL_unlinkat:
		if (result != -EISDIR)
			path_call(call, x.c & AT_REMOVEDIR ? OP_RMDIR : OP_UNLINK, x.a, x.b, result);
		break;
	case CALL_rmdir:
		path_call(call, OP_RMDIR, AT_FDCWD, x.a, result);
		break;
	case CALL_readlink:
		on_readlink(call, x.a, result);
		break;
	case CALL_readlinkat:
		on_readlink(call, x.b, result);
		break;
	case CALL_chmod:
		if (result < 0)
			path_call(call, OP_CHMOD, AT_FDCWD, x.a, result);
		break;
	case CALL_fchmod:
		if (result < 0)
			path_call(call, OP_CHMOD, x.a, 0, result);
		break;
	case CALL_fchmodat:
		if (result < 0)
			path_call(call, OP_CHMOD, x.a, x.b, result);
		break;
	case CALL_newstat:
	case CALL_newlstat:
		if (stats_wanted && result == 0)
			on_stat(call, x.b, false);
		on_lookup(call, AT_FDCWD, x.a, result);
		break;
	// With AT_EMPTY_PATH these are fstat, which never sees a swap.
	case CALL_newfstatat:
		if (stats_wanted && result == 0 && !(x.d & AT_EMPTY_PATH))
			on_stat(call, x.c, false);
		on_lookup(call, x.a, x.b, result);
		break;
	case CALL_statx:
		if (stats_wanted && result == 0 && !(x.c & AT_EMPTY_PATH))
			on_stat(call, fifth_argument(regs), true);
		on_lookup(call, x.a, x.b, result);
		break;
	case CALL_access:
		on_lookup(call, AT_FDCWD, x.a, result);
		break;
	case CALL_faccessat:
	case CALL_faccessat2:
		on_lookup(call, x.a, x.b, result);
		break;
	case CALL_kill:
		// Signal 0 only asks whether a process is there.
		if (result == -EPERM && (int)x.b != 0)
			on_signal_refused(call, x.b);
		break;
	case CALL_write:
		if (is_storage_error(result))
			path_call(call, OP_WRITE, x.a, 0, result);
		break;
	case CALL_ioctl:
		if ((u32)x.b == FS_IOC_FSSETXATTR)
			on_project_ioctl(call, OP_SET_PROJECT, x.a, x.c, result);
		else if ((u32)x.b == FS_IOC_FSGETXATTR && result < 0)
			on_project_ioctl(call, OP_GET_PROJECT, x.a, 0, result);
		break;
	case CALL_quotactl:
		on_quotactl(call, x.a, x.b, x.c, result);
		break;
	case CALL_quotactl_fd:
		on_quotactl(x.a << 8 | call, x.b, 0, x.c, result);
		break;
	}
	return 0;
}

SEC("tp_btf/sys_exit")
int sys_exit(u64 *context)
{
	struct pt_regs *regs = (void *)context[0];
	enum call call = call_of(regs);

	return call == CALL_none ? 0 : handle(call, call, regs, (int)context[1]);
}

SEC("tp_btf/signal_generate")
int signal_generate(u64 *context)
{
	// Copied, the pointers are plain numbers, which shared functions can take.
	if (reporting)
		on_signal(SLOT_SIGNAL, context[0], pointer_at(&context[1]), pointer_at(&context[2]));
	return 0;
}

SEC("tp_btf/sched_process_fork")
int process_fork(u64 *context)
{
	return reporting ? on_fork(SLOT_FORK, (u64)pointer_at(&context[1])) : 0;
}

SEC("tp_btf/sched_process_exec")
int process_exec(u64 *context)
{
	return reporting ? on_exec(SLOT_EXEC) : 0;
}

SEC("tp_btf/sched_process_exit")
int process_exit(u64 *context)
{
	u64 ids = bpf_get_current_pid_tgid();

	// These programs outlive the agent, and its PID will be given to another.
	if ((u32)ids == ids >> 32 && visible_pid((u64)current_task()) == agent_pid)
		agent_pid = 0;
	return reporting ? on_exit(SLOT_EXIT) : 0;
}

// The loader leaves this out before Linux 5.19, where the request is not passed.
SEC("tp_btf/io_uring_complete")
int ring_complete(u64 *context)
{
	struct io_kiocb *request = pointer_at(&context[1]);
	u8 opcode = BPF_CORE_READ(request, opcode);
	struct file *file;
	u64 container;
	int fd;

	if (!reporting || (opcode != IORING_OP_OPENAT && opcode != IORING_OP_OPENAT2))
		return 0;
	fd = BPF_CORE_READ(request, cqe.res);
	if (fd < 0)
		return 0;
	// A direct descriptor is in the ring's own table, whose layout changes with each release.
	if (BPF_CORE_READ((struct io_open *)request, file_slot)) {
		container = container_cgroup((u64)current_task());
		return container ? note_loss(SLOT_RING, container, CLASS_OPEN) : 0;
	}
	file = file_of(fd);
	on_open(SLOT_RING, fd, BPF_CORE_READ(file, f_flags));
	return 0;
}

// A preemptible kernel skips a program while another task is stopped inside it on the
// same CPU. Every process opens files, so those skips would keep the whole node in
// doubt. The program marks each open that it takes, and a spare takes the others.
u32 marks[1024];
u64 spared;

static __always_inline u32 thread_id(void)
{
	return bpf_get_current_pid_tgid();
}

static __always_inline u32 *mark_of(u32 thread)
{
	return &marks[thread % (sizeof(marks) / sizeof(*marks))];
}

static __always_inline void mark(void)
{
	u32 thread = thread_id();

	*mark_of(thread) = thread;
}

#define SPARE(name) \
	SEC("fexit/" WRAPPER #name) \
	int exit_##name##_spare(u64 *context) \
	{ \
		u32 thread = thread_id(), *mark = mark_of(thread); \
		if (*mark == thread) \
			return *mark = 0; \
		__sync_fetch_and_add(&spared, 1); \
		return handle(CALL_##name, SLOT_SPARE + CALL_##name - CALL_open, (void *)context[0], (int)context[1]); \
	}

SPARE(open)
SPARE(openat)
SPARE(openat2)

// The loader leaves out write, which is too hot to hook, and the calls that
// the architecture lacks.
#define ON_RETURN(name, ...) \
	SEC("fexit/" WRAPPER #name) \
	int exit_##name(u64 *context) \
	{ \
		if (CALL_##name <= CALL_openat2) \
			mark(); \
		return handle(CALL_##name, CALL_##name, (void *)context[0], (int)context[1]); \
	}

CALLS(ON_RETURN)
