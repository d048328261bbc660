package proc

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Rights are what the kernel holds a file's mode against.
type Rights struct {
	user   string
	groups []string
	// overrides is set for the node's own root, if it has kept a capability to read anything.
	overrides bool
}

// Rights returns those of a process, or false if it has gone.
func (fs FS) Rights(pid int) (r Rights, ok bool) {
	status, _ := readSmall(fs.Path(pid, "status"))
	for line := range strings.Lines(string(status)) {
		name, rest, _ := strings.Cut(line, ":")
		switch values := strings.Fields(rest); {
		case name == "Uid" && len(values) == 4:
			r.user = values[3]
		case name == "Gid" && len(values) == 4:
			r.groups = append(r.groups, values[3])
		case name == "Groups":
			r.groups = append(r.groups, values...)
		case name == "CapEff" && len(values) == 1:
			capabilities, _ := strconv.ParseUint(values[0], 16, 64)
			r.overrides = r.user == "0" && capabilities&(1<<unix.CAP_DAC_OVERRIDE|1<<unix.CAP_DAC_READ_SEARCH) != 0
			ok = true
		}
	}
	return r, ok
}

// Allow says whether a file's mode grants one of the bits that it has for others.
func (r Rights) Allow(stat *unix.Stat_t, bit uint32) bool {
	switch {
	case r.overrides:
		return true
	case r.user == strconv.Itoa(int(stat.Uid)):
		return stat.Mode&(bit<<6) != 0
	case slices.Contains(r.groups, strconv.Itoa(int(stat.Gid))):
		return stat.Mode&(bit<<3) != 0
	default:
		return stat.Mode&bit != 0
	}
}

// Writing lists the paths of the files that a process has open for writing.
func (fs FS) Writing(pid int, matters func(path string) bool) (paths []string) {
	_, _ = fs.Descriptors(pid, func(fd int, target string) { // a process that has gone writes nothing
		if !matters(target) {
			return
		}
		if link, err := os.Lstat(fs.Path(pid, "fd/"+strconv.Itoa(fd))); err == nil && link.Mode()&0o200 != 0 {
			paths = append(paths, target)
		}
	})
	return paths
}

// Words splits a process's arguments wherever a path could begin or end.
func (fs FS) Words(pid int) (words []string) {
	for _, argument := range fs.arguments(pid) {
		words = append(words, strings.FieldsFunc(string(argument), func(r rune) bool {
			return strings.ContainsRune(" \t\n=,:;\"'", r)
		})...)
	}
	return words
}
