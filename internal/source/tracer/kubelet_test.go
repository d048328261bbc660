package tracer

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// callsEnv makes the test binary a kubelet, since the tracer ignores its own process.
const callsEnv = "MOUNTSIGHT_TEST_CALLS"

const (
	volumePath = "uid/volumes/kubernetes.io~secret/v"
	generation = "..2026_12_25_08_50_19.42"
)

func makeCalls(root string) {
	// The same calls are made in a pod and beside the pods directory. Failures are the point.
	for _, v := range []string{root + "/pods/" + volumePath, root + "/pods-not/" + volumePath} {
		dir, _ := unix.Open(v, unix.O_DIRECTORY, 0)
		_, _ = os.Readlink(v + "/..data")
		_, _ = os.Readlink(v + "/k")
		_ = os.Mkdir(v+"/"+generation, 0o700)
		_ = os.WriteFile(v+"/"+generation+"/missing/k", nil, 0o600)
		_ = os.Chmod(v+"/"+generation+"/missing", 0o600)
		_ = os.WriteFile(v+"/"+generation+"/big", make([]byte, 1<<20), 0o600)
		_ = os.Symlink(generation, v+"/..data_tmp")
		_ = unix.Renameat2(dir, "..data_tmp", dir, "..data", 0)
		_ = unix.Unlinkat(dir, generation, 0)
		_ = unix.Unlinkat(dir, generation, unix.AT_REMOVEDIR)
		_ = os.Chdir(v + "/" + generation)
		_ = unix.Unlink("big")
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(dir), 0x401c5820, uintptr(unsafe.Pointer(&[7]uint32{3: 77})))
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(dir), 0x801c581f, 0)
		legacyCalls(v)
	}
	device := []byte("/dev/none\x00")
	for _, kind := range []uintptr{0, 2} { // user, project
		_, _, _ = unix.Syscall6(unix.SYS_QUOTACTL, 0x5804<<8|kind, uintptr(unsafe.Pointer(&device[0])), 77, 0, 0, 0)
	}
}

func (r *rig) testKubeletCalls(t *testing.T) {
	for _, dir := range []string{"/pods/", "/pods-not/"} {
		agenttest.Must(t, os.MkdirAll(r.node.Root+dir+volumePath, 0o755))
		sim.MountTmpfs(t, r.node.Root+dir+volumePath, "64k")
	}
	r.take(t)
	kubelet := exec.Command("/proc/self/exe")
	kubelet.Env = append(os.Environ(), callsEnv+"="+r.node.Root)
	before := r.config.Clock.Now()
	agenttest.Must(t, kubelet.Run())

	var got []string
	for _, f := range r.take(t) {
		switch call := f.(type) {
		case fact.PathCall:
			got = append(
				got,
				strings.Join(
					strings.Fields(
						fmt.Sprint(call.Step, " ", call.Path.Inside, " ", call.Target, " ", unix.ErrnoName(call.Errno)),
					),
					" ",
				),
			)
			if call.Path.Volume != "v" || call.Process.PID != kubelet.Process.Pid || call.At.Before(before) ||
				call.At.After(r.config.Clock.Now()) {
				t.Errorf("wrong volume, process or time: %+v", call)
			}
		case fact.QuotaCall:
			got = append(
				got,
				fmt.Sprint(call.Operation, " ", call.Path.Volume, " id:", call.ID, " dev:", call.Dev, " failed:",
					call.Errno != 0),
			)
		}
	}
	want := []string{
		"readlink ..data ENOENT",
		"mkdir " + generation,
		"create " + generation + "/missing/k ENOENT",
		"chmod " + generation + "/missing ENOENT",
		"write " + generation + "/big ENOSPC",
		"symlink ..data_tmp " + generation,
		"rename ..data",
		"rmdir " + generation + " ENOTEMPTY",
		"unlink " + generation + "/big",
		"FS_IOC_FSSETXATTR v id:77 dev:0 failed:true",
		"FS_IOC_FSGETXATTR v id:0 dev:0 failed:true",
	}
	want = append(append(want, legacyWant...), "Q_XSETQLIM  id:77 dev:42 failed:true")
	if r.kind == Fentry {
		want = slices.DeleteFunc(want, func(line string) bool { return strings.HasPrefix(line, "write") })
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
