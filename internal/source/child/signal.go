package child

import (
	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
)

// signal chooses as on_signal in bpf/signal.h does. A pid below -1 names a group.
func (c *Calls) signal(thread, pid int, signal unix.Signal) {
	p := c.processOf(thread)
	if p == nil || signal == 0 || pid == 0 || pid == -1 {
		return
	}
	if unix.Kill(pid, 0) == unix.EPERM {
		c.report(fact.Signalled{Caller: c.caller(p), Refused: true})
		return
	}
	target := c.find(max(pid, -pid))
	if target == nil {
		return
	}
	// If the signal ends it, nothing will show whose its children were.
	c.settleChildren(target)
	if signal != unix.SIGKILL && signal != unix.SIGSTOP && signal != unix.SIGCONT && target.name != p.name {
		c.report(fact.Signalled{Caller: c.caller(p), Target: target.ProcessID})
	}
}
