// Package agenttest builds and runs the real mountsight binary, and waits for
// what it reports. The tests, the demo and the benchmarks share it.
package agenttest

import (
	"os"
	"os/exec"
	"time"
)

// T is the part of testing.TB that the harnesses need, so that a program can
// use them too. Fatalf and Skipf do not return.
type T interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
}

// Patience bounds a wait. Only a failing test spends it, so it is generous
// enough for a busy machine or an emulated one.
const Patience = slowdown * time.Minute

// Unavailable ends a test that this machine cannot run. It is a skip, except
// with CI=true, where a skip would hide breakage.
func Unavailable(t T, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI must run this test: "+format, args...)
	}
	t.Skipf(format, args...)
}

// NeedRoot calls Unavailable unless the test runs as root.
func NeedRoot(t T) {
	t.Helper()
	if os.Geteuid() != 0 {
		Unavailable(t, "needs root")
	}
}

// NeedProgram returns the path of a program, or calls Unavailable.
func NeedProgram(t T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Unavailable(t, "needs %s: %v", name, err)
	}
	return path
}

// Must ends the test if err is not nil.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Eventually waits until check returns nil. Its error says what is still
// wrong, and the last one is the test's failure.
func Eventually(t T, check func() error) {
	t.Helper()
	Within(t, Patience, check)
}

// Within is Eventually with its own time limit.
func Within(t T, limit time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", limit, err)
		}
		time.Sleep(pause)
	}
}
