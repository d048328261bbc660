package proc

import (
	"cmp"
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/pkg/api"
)

// Process is the part of /proc/PID/stat that matters here.
type Process struct {
	api.Process
	Parent  int
	Start   uint64
	Stopped bool
	// Execed is false if it still runs the program that forked it.
	Execed   bool
	Threaded bool
	// Faults counts its page faults, minor and major.
	Faults uint64
}

// Stat reads a process. A zombie counts as gone. procfs would scan all 52 fields
// by reflection, which took a seventh of a scan's time.
func (fs FS) Stat(pid int) (Process, error) {
	line, err := readSmall(fs.Path(pid, "stat"))
	if err != nil {
		return Process{}, err
	}
	return parseStat(pid, string(line))
}

var errStat = errors.New("malformed stat file")

// parseStat reads "PID (NAME) STATE PARENT ...", where the name may hold anything.
func parseStat(pid int, line string) (Process, error) {
	const state, parent, flags, minorFaults, majorFaults, threads, start = 0, 1, 6, 7, 9, 17, 19
	const forkedWithoutExec = 0x40 // PF_FORKNOEXEC
	from, to := strings.IndexByte(line, '('), strings.LastIndex(line, ") ")
	if from < 0 || to < from {
		return Process{}, errStat
	}
	fields := strings.SplitN(line[to+2:], " ", start+2)
	if len(fields) <= start {
		return Process{}, errStat
	}
	// A process whose main thread alone has ended shows as a zombie too.
	if fields[state] == "Z" && (fields[threads] == "1" || fields[threads] == "0") {
		return Process{}, unix.ESRCH
	}
	p := Process{Process: api.Process{PID: pid, Name: strings.Clone(line[from+1 : to])}, Stopped: fields[state] == "T"}
	kernelFlags, _ := strconv.ParseUint(fields[flags], 10, 32) // without them it counts as a program of its own
	p.Execed, p.Threaded = kernelFlags&forkedWithoutExec == 0, fields[threads] != "1"
	minor, _ := strconv.ParseUint(fields[minorFaults], 10, 64) // without them its intake is not known
	major, _ := strconv.ParseUint(fields[majorFaults], 10, 64)
	p.Faults = minor + major
	var parentErr, startErr error
	p.Parent, parentErr = strconv.Atoi(fields[parent])
	p.Start, startErr = strconv.ParseUint(fields[start], 10, 64)
	return p, cmp.Or(parentErr, startErr)
}
