// Package capability says what the process is allowed to do.
package capability

import "golang.org/x/sys/unix"

// Has says whether the capability, a unix.CAP_ constant, is effective.
func Has(capability int) bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[capability/32].Effective&(1<<(capability%32)) != 0
}

// CanTrace says whether the process may load tracing programs.
func CanTrace() bool {
	return Has(unix.CAP_SYS_ADMIN) || Has(unix.CAP_BPF) && Has(unix.CAP_PERFMON)
}
