// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// System call numbers and registers, for each architecture and its 32-bit mode.
#pragma once
#include "kernel.h"

#define NONE(call) (-1 - CALL_##call) // distinct, and never a real number

// X(name, x86-64, i386, arm64, arm)
#define CALLS(X) \
	X(open, 2, 5, NONE(open), 5) \
	X(openat, 257, 295, 56, 322) \
	X(openat2, 437, 437, 437, 437) \
	X(inotify_init, 253, 291, NONE(inotify_init), 316) \
	X(inotify_init1, 294, 332, 26, 360) \
	X(inotify_add_watch, 254, 292, 27, 317) \
	X(inotify_rm_watch, 255, 293, 28, 318) \
	X(getdents64, 217, 220, 61, 217) \
	X(rename, 82, 38, NONE(rename), 38) \
	X(renameat, 264, 302, 38, 329) \
	X(renameat2, 316, 353, 276, 382) \
	X(symlink, 88, 83, NONE(symlink), 83) \
	X(symlinkat, 266, 304, 36, 331) \
	X(mkdir, 83, 39, NONE(mkdir), 39) \
	X(mkdirat, 258, 296, 34, 323) \
	X(unlink, 87, 10, NONE(unlink), 10) \
	X(unlinkat, 263, 301, 35, 328) \
	X(rmdir, 84, 40, NONE(rmdir), 40) \
	X(readlink, 89, 85, NONE(readlink), 85) \
	X(readlinkat, 267, 305, 78, 332) \
	X(chmod, 90, 15, NONE(chmod), 15) \
	X(fchmod, 91, 94, 52, 94) \
	X(fchmodat, 268, 306, 53, 333) \
	X(ioctl, 16, 54, 29, 54) \
	X(quotactl, 179, 131, 60, 131) \
	X(quotactl_fd, 443, 443, 443, 443) \
	X(newstat, 4, NONE(newstat), NONE(newstat), NONE(newstat)) \
	X(newlstat, 6, NONE(newlstat), NONE(newlstat), NONE(newlstat)) \
	X(newfstatat, 262, NONE(newfstatat), 79, NONE(newfstatat)) \
	X(statx, 332, NONE(statx), 291, NONE(statx)) \
	X(access, 21, 33, NONE(access), 33) \
	X(faccessat, 269, 307, 48, 334) \
	X(faccessat2, 439, 439, 439, 439) \
	X(kill, 62, 37, 129, 37) \
	X(write, 1, 4, 64, 4)

#define ENUMERATE(name, ...) CALL_##name,
enum call { CALL_none, CALLS(ENUMERATE) CALL_COUNT };

struct arguments {
	u64 a, b, c, d;
};

#if defined(__TARGET_ARCH_x86)

#define WRAPPER "__x64_sys_"
#define NATIVE(name, x64, i386, arm64, arm) case x64: return CALL_##name;
#define COMPAT(name, x64, i386, arm64, arm) case i386: return CALL_##name;

static __always_inline int call_number(struct pt_regs *regs)
{
	return regs->orig_ax;
}

static __always_inline bool is_32_bit(struct pt_regs *regs)
{
	return (u16)regs->cs == 0x23;
}

static __always_inline struct arguments arguments_of(struct pt_regs *regs)
{
	struct arguments native = { regs->di, regs->si, regs->dx, regs->r10 };
	u64 bx = regs->bx, cx = regs->cx;

	// The verifier wants each load at a fixed offset, not one from a chosen pointer.
	barrier_var(native.a); barrier_var(native.b); barrier_var(native.c); barrier_var(native.d);
	barrier_var(bx); barrier_var(cx);
	if (is_32_bit(regs))
		return (struct arguments){ (u32)bx, (u32)cx, (u32)native.c, (u32)native.b };
	return native;
}

static __always_inline u64 fifth_argument(struct pt_regs *regs)
{
	return regs->r8;
}

#else

#define WRAPPER "__arm64_sys_"
#define NATIVE(name, x64, i386, arm64, arm) case arm64: return CALL_##name;
#define COMPAT(name, x64, i386, arm64, arm) case arm: return CALL_##name;

static __always_inline int call_number(struct pt_regs *regs)
{
	return regs->syscallno;
}

static __always_inline bool is_32_bit(struct pt_regs *regs)
{
	return regs->pstate & 0x10;
}

static __always_inline struct arguments arguments_of(struct pt_regs *regs)
{
	u64 width = is_32_bit(regs) ? 0xffffffff : ~0ULL;

	// x0 holds the result by now.
	return (struct arguments){ regs->orig_x0 & width, regs->regs[1] & width, regs->regs[2] & width,
				   regs->regs[3] & width };
}

static __always_inline u64 fifth_argument(struct pt_regs *regs)
{
	return regs->regs[4];
}

#endif

static __always_inline enum call call_of(struct pt_regs *regs)
{
	int number = call_number(regs);

	if (number < 0)
		return CALL_none;
	if (is_32_bit(regs)) {
		switch (number) { CALLS(COMPAT) }
	} else {
		switch (number) { CALLS(NATIVE) }
	}
	return CALL_none;
}
