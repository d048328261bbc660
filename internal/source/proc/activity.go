package proc

import (
	"bufio"
	"bytes"
	"math"
	"os"
	"strconv"
	"strings"
)

// maxSocketLines bounds what is read of each table of sockets.
const maxSocketLines = 65536

// Listeners has the sockets that take requests, by inode.
type Listeners map[uint64]Listener

// Listener has a Port only if it is for TCP.
type Listener struct {
	OnNetwork bool
	Port      uint16
}

// SocketOf finds the inode in the target of a socket's descriptor.
func SocketOf(target string) (inode uint64, isSocket bool) {
	number, isSocket := strings.CutPrefix(target, "socket:[")
	if !isSocket {
		return 0, false
	}
	inode, err := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 64)
	return inode, err == nil
}

// Listeners reads those of a process's network namespace. It returns nil if the process has gone.
func (fs FS) Listeners(pid int) Listeners {
	const ipAddress, ipState, ipInode, unixFlags, unixInode = 1, 3, 9, 3, 6
	found := Listeners{}
	for _, table := range []struct {
		name, listening string
		column, inode   int
	}{
		{"tcp", "0A", ipState, ipInode}, {"tcp6", "0A", ipState, ipInode},
		{"udp", "07", ipState, ipInode}, {"udp6", "07", ipState, ipInode}, // bound, and not connected
		{"unix", "00010000", unixFlags, unixInode},
	} {
		fs.eachRow(pid, "net/"+table.name, func(fields []string) bool {
			if len(fields) <= table.inode || fields[table.column] != table.listening {
				// TCP lists its listeners first, and a busy server has thousands of connections after them.
				return !strings.HasPrefix(table.name, "tcp")
			}
			inode, _ := strconv.ParseUint(fields[table.inode], 10, 64) // no socket has inode 0
			listener := Listener{OnNetwork: table.name != "unix"}
			if _, digits, _ := strings.Cut(fields[ipAddress], ":"); strings.HasPrefix(table.name, "tcp") {
				port, _ := strconv.ParseUint(digits, 16, 16) // nor has any port 0
				listener.Port = uint16(port)
			}
			found[inode] = listener
			return true
		})
	}
	if _, err := fs.Stat(pid); err != nil {
		return nil
	}
	return found
}

// eachRow visits the rows below a table's heading, until visit returns false. A kernel without IPv6 lacks some tables.
func (fs FS) eachRow(pid int, table string, visit func(fields []string) bool) {
	f, err := os.Open(fs.Path(pid, table))
	if err != nil {
		return
	}
	defer f.Close()
	lines := bufio.NewScanner(f)
	for row := 0; row < maxSocketLines && lines.Scan(); row++ {
		if row > 0 && !visit(strings.Fields(lines.Text())) {
			return
		}
	}
}

// Writes counts a process's write calls, without those of its children. It is the highest number if it cannot.
func (fs FS) Writes(p Process) uint64 {
	if p.Threaded {
		return math.MaxUint64
	}
	writes, err := ioCount(fs.Path(p.PID, "task/"+strconv.Itoa(p.PID)+"/io"), "syscw: ")
	if err != nil {
		return math.MaxUint64
	}
	return writes
}

// Intake adds a process's page faults to its read calls, with those of the children that it has reaped.
// It is 0 if it cannot.
func (fs FS) Intake(p Process) uint64 {
	reads, err := ioCount(fs.Path(p.PID, "io"), "syscr: ")
	if err != nil || p.Faults == 0 {
		return 0
	}
	return reads + p.Faults
}

func ioCount(path, label string) (uint64, error) {
	counts, _ := readSmall(path) // then the number is missing
	_, rest, _ := bytes.Cut(counts, []byte(label))
	number, _, _ := bytes.Cut(rest, []byte("\n"))
	return strconv.ParseUint(string(number), 10, 64)
}
