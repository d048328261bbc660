package agenttest

import "os/exec"

// StartKeeper runs mountsight-keeper in a state directory until the test ends, and waits until it listens.
func StartKeeper(t T, dir string) *Process {
	t.Helper()
	process := StartProcess(t, exec.Command(Build(t, "cmd/mountsight-keeper"), dir))
	process.WaitLine(t, "keeping")
	return process
}
