package proc

import (
	"bytes"
	"strings"

	"github.com/mountsight/mountsight/internal/fact/blind"
	"github.com/mountsight/mountsight/pkg/api"
)

func (fs FS) text(file string) string {
	content, _ := readSmall(fs.dir + "/" + file) // what this kernel lacks confines nothing
	return string(bytes.TrimRight(content, "\x00\n"))
}

// WhyDenied is the likeliest reason if reading another process is refused.
func (fs FS) WhyDenied() api.BlindSpot {
	switch {
	case strings.HasSuffix(fs.text("self/attr/current"), "(enforce)"):
		return blind.AppArmor
	case fs.ConfinedBySELinux():
		return blind.SELinux
	default:
		return blind.NoReadCapability
	}
}

// ConfinedBySELinux says whether this process has the type of an ordinary container.
func (fs FS) ConfinedBySELinux() bool {
	label := fs.text("self/attr/current")
	return strings.Contains(label, ":container_t:") || strings.Contains(label, ":pod_t:")
}

// LockedDown says whether the kernel hides its memory even from root. A container has no securityfs of its own.
func (fs FS) LockedDown() bool {
	return strings.Contains(fs.text("1/root/sys/kernel/security/lockdown"), "[confidentiality]") ||
		strings.Contains(fs.text("cmdline"), "lockdown=confidentiality")
}

// IsContainersOwn says whether this /proc begins with this program, and so is not the node's.
func (fs FS) IsContainersOwn() bool { return fs.text("1/comm") == fs.text("self/comm") }
