package child

import "golang.org/x/sys/unix"

const (
	nativeArch = unix.AUDIT_ARCH_AARCH64
	// There is no open(2) here, and no call has this number.
	sysOpen = 0xffff
)
