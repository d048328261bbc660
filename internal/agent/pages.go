package agent

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// releaseProgram lets go of the pages of the agent's own binary. Many were needed only to start, and the kernel maps
// again those that are used. It leaves alone any mapping that has been written to, as by a loader or a debugger.
func releaseProgram() {
	self, err := os.Executable()
	if err != nil {
		return
	}
	smaps, _ := os.ReadFile("/proc/self/smaps") // without it nothing is released
	var from, to uint64
	for line := range strings.Lines(string(smaps)) {
		switch fields := strings.Fields(line); {
		case len(fields) > 1 && !strings.HasSuffix(fields[0], ":"):
			from, to = 0, 0
			if start, end, _ := strings.Cut(fields[0], "-"); !strings.Contains(fields[1], "w") &&
				strings.HasSuffix(line, " "+self+"\n") {
				from, _ = strconv.ParseUint(start, 16, 64)
				to, _ = strconv.ParseUint(end, 16, 64)
			}
		case len(fields) > 1 && fields[0] == "Anonymous:" && fields[1] == "0" && 0 < from && from < to:
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, uintptr(from), uintptr(to-from), unix.MADV_DONTNEED)
		}
	}
}
