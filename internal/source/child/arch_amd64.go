package child

import "golang.org/x/sys/unix"

const (
	nativeArch = unix.AUDIT_ARCH_X86_64
	sysOpen    = unix.SYS_OPEN
)
