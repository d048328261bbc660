//go:build linux && bench

// Package bench measures the agent against its targets. Each benchmark runs once
// and adds rows to one table; a missed target is reported, and is no failure.
package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

var table = tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)

func TestMain(m *testing.M) {
	sim.Main(func() int {
		fmt.Fprintln(table, "MEASURE\tRESULT\tTARGET\t")
		code := m.Run()
		table.Flush()
		return code
	})
}

func report(measure, result, target string, met bool) {
	verdict := "met"
	if !met {
		verdict = "MISSED"
	}
	fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", measure, result, target, verdict)
}

// cpuTime returns what a process has used, from its CPU clock.
func cpuTime(b *testing.B, pid int) time.Duration {
	b.Helper()
	const schedulerClock = 2
	var used unix.Timespec
	agenttest.Must(b, unix.ClockGettime(int32(^pid<<3|schedulerClock), &used))
	return time.Duration(used.Nano())
}

// percentOfCore measures a process for a period.
func percentOfCore(b *testing.B, pid int, period time.Duration) float64 {
	b.Helper()
	before, start := cpuTime(b, pid), time.Now()
	time.Sleep(period)
	return 100 * float64(cpuTime(b, pid)-before) / float64(time.Since(start))
}

// residentMiB returns a process's resident memory, now and at its peak.
func residentMiB(b *testing.B, pid int) (now, peak float64) {
	b.Helper()
	process, err := procfs.NewProc(pid)
	agenttest.Must(b, err)
	status, err := process.NewStatus()
	agenttest.Must(b, err)
	return float64(status.VmRSS) / (1 << 20), float64(status.VmHWM) / (1 << 20)
}

// runForPeak returns a command's output, and its peak RSS as of its last 10 ms.
// The rusage of a child would count this process's peak as well.
func runForPeak(b *testing.B, cmd *exec.Cmd) (output string, peakMiB float64, err error) {
	b.Helper()
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &out
	agenttest.Must(b, cmd.Start())
	for range time.Tick(10 * time.Millisecond) {
		_, peak := residentMiB(b, cmd.Process.Pid)
		if peak == 0 {
			break // it has ended
		}
		peakMiB = peak
	}
	err = cmd.Wait()
	return out.String(), peakMiB, err
}

var memlock = regexp.MustCompile(`(?m)^memlock:\s+(\d+)`)

// bpfMiB adds up what the kernel says of the maps and programs that the keeper holds, each by one descriptor.
func bpfMiB(b *testing.B, pid int) (total float64) {
	b.Helper()
	files, err := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", pid))
	agenttest.Must(b, err)
	for _, file := range files {
		info, err := os.ReadFile(file)
		agenttest.Must(b, err)
		if match := memlock.FindSubmatch(info); match != nil {
			bytes, _ := strconv.ParseFloat(string(match[1]), 64) // it is all digits
			total += bytes / (1 << 20)
		}
	}
	return total
}
