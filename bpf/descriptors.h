// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The pipes and files through which what a process knows can flow on.
#pragma once
#include "task.h"

// Shells, and the programs that they start, keep their redirections below this.
#define DESCRIPTORS 32

static __always_inline bool is_regular(struct inode *inode)
{
	return (BPF_CORE_READ(inode, i_mode) & S_IFMT) == S_IFREG;
}

// note_descriptor keeps standard output in the first place, and the highest files in the others.
__noinline int note_descriptor(u32 slot, u64 open_file, u32 fd)
{
	struct event *e = bpf_map_lookup_elem(&scratch, &slot);
	struct file *file = (void *)open_file;
	struct inode *inode;
	struct inode_key key = {};
	u32 kind;

	if (!e || (fd > 0 && !(BPF_CORE_READ(file, f_mode) & FMODE_WRITE)))
		return 0;
	inode = BPF_CORE_READ(file, f_inode);
	kind = BPF_CORE_READ(inode, i_mode) & S_IFMT;
	key.inode = BPF_CORE_READ(inode, i_ino);
	if (kind == S_IFREG)
		key.dev = BPF_CORE_READ(inode, i_sb, s_dev);

	if (fd == 0 && kind == S_IFIFO) {
		e->header.input = key;
	} else if (fd == 1 && (kind == S_IFIFO || kind == S_IFREG)) {
		e->header.outputs[0] = key;
	} else if (fd > 2 && kind == S_IFREG) {
		e->header.outputs[3] = e->header.outputs[2];
		e->header.outputs[2] = e->header.outputs[1];
		e->header.outputs[1] = key;
	}
	return 0;
}

__noinline int note_descriptors(u32 slot, u64 task)
{
	struct fdtable *table = BPF_CORE_READ((struct task_struct *)task, files, fdt);
	struct file **files = BPF_CORE_READ(table, fd); // a table has room for 64 at the least

	for (u32 fd = 0; fd < DESCRIPTORS && files; fd++) {
		u64 file = (u64)pointer_at(files + fd);

		if (file)
			note_descriptor(slot, file, fd);
	}
	return 0;
}
