package child

import "golang.org/x/sys/unix"

const nativeArch = unix.AUDIT_ARCH_X86_64

// The calls that newer architectures have only in their "at" forms.
const (
	sysOpen   = unix.SYS_OPEN
	sysCreat  = unix.SYS_CREAT
	sysStat   = unix.SYS_STAT
	sysLstat  = unix.SYS_LSTAT
	sysAccess = unix.SYS_ACCESS
	sysRename = unix.SYS_RENAME
)
