package agenttest

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

// PrebuiltEnv names a directory of ready binaries, for a guest or a user that
// cannot build them.
const PrebuiltEnv = "MOUNTSIGHT_TEST_BIN"

// builds holds each command's build. Its lock is not held while one compiles:
// starting a container asks for App, and a test must not stall there, with grace
// periods running, while another test compiles something else.
var builds = struct {
	sync.Mutex
	byPackage map[string]func() (string, error)
}{byPackage: map[string]func() (string, error){}}

// Binary returns the path of the mountsight binary.
func Binary(t T) string {
	t.Helper()
	return Build(t, "cmd/mountsight")
}

// App returns the path of the test application, which is static.
func App(t T) string {
	t.Helper()
	return Build(t, "test/app")
}

// Build builds a command of this module, such as "test/app", into bin/test and
// returns its path. It does so once in each process.
func Build(t T, pkg string) string {
	t.Helper()
	if dir := os.Getenv(PrebuiltEnv); dir != "" {
		return filepath.Join(dir, path.Base(pkg))
	}
	builds.Lock()
	if builds.byPackage[pkg] == nil {
		builds.byPackage[pkg] = sync.OnceValues(func() (string, error) { return build(pkg) })
	}
	once := builds.byPackage[pkg]
	builds.Unlock()
	binary, err := once()
	Must(t, err)
	return binary
}

// ModuleRoot returns the top of the source tree.
func ModuleRoot(t T) string {
	t.Helper()
	root, err := moduleRoot()
	Must(t, err)
	return root
}

func moduleRoot() (string, error) {
	list := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/mountsight/mountsight")
	out, err := list.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("find the source tree: %w: %s", err, out)
	}
	return strings.TrimSpace(string(out)), nil
}

func build(pkg string) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "bin", "test")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	// Test packages run side by side and write the same file.
	lock, err := syscall.Open(dir, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return "", fmt.Errorf("open %s: %w", dir, err)
	}
	defer syscall.Close(lock)
	if err := syscall.Flock(lock, syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("lock %s: %w", dir, err)
	}
	// go test reuses a result until something that the test opened changes, and
	// it does not see what the compiler opens.
	for _, sources := range []string{pkg, "internal", "pkg"} {
		visit := func(_ string, _ fs.DirEntry, err error) error { return err }
		if err := filepath.WalkDir(filepath.Join(root, sources), visit); err != nil {
			return "", err
		}
	}
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", dir+"/", "./"+pkg)
	cmd.Dir = root
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	return filepath.Join(dir, path.Base(pkg)), nil
}
