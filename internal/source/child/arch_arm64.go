package child

import "golang.org/x/sys/unix"

const nativeArch = unix.AUDIT_ARCH_AARCH64

// These calls do not exist here, and none has their numbers.
const (
	sysOpen = 0xfff0 + iota
	sysCreat
	sysStat
	sysLstat
	sysAccess
	sysRename
)
