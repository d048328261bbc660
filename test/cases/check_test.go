//go:build linux

package cases

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/check"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// laptop is a directory that an ordinary user can reach, with the programs and a configuration in it.
type laptop struct{ dir string }

func newLaptop(t *testing.T) laptop {
	dir := sim.TempDir(t)
	sim.Command(t, "cp", agenttest.Binary(t), agenttest.App(t), agenttest.Build(t, "test/reloader"), dir)
	for name, content := range map[string]string{"from/k": "{}", "added/k": "{}", "added/l": "{}", "junk": "\x00",
		"keystore/k": "{}", "keystore/store": "\x00",
		"dies": "#!/bin/sh\nwhile sleep 1; do md5sum $1/k; done & exec ./absent"} {
		agenttest.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		agenttest.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o755))
	}
	return laptop{dir: dir}
}

// command runs check as nobody. It keeps its files in tmp, and the program can write to $OUT.
func (l laptop) command(t *testing.T, args ...string) (cmd *exec.Cmd, tmp string) {
	t.Helper()
	tmp, out := sim.TempDir(t), sim.TempDir(t)
	agenttest.Must(t, errors.Join(os.Chmod(tmp, 0o777), os.Chmod(out, 0o777)))
	args = append([]string{"check", "--from=from", "--timeout=5s"}, args...)
	cmd = exec.CommandContext(t.Context(), "./mountsight", args...)
	cmd.Dir, cmd.Env = l.dir, []string{"TMPDIR=" + tmp, "OUT=" + out, "PATH=/usr/bin:/bin"}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	// A process that was left would hold the pipes.
	cmd.WaitDelay = agenttest.Patience
	return cmd, tmp
}

// check requires that nothing is left behind.
func (l laptop) check(t *testing.T, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out, errOut bytes.Buffer
	cmd, tmp := l.command(t, args...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	agenttest.Must(t, cmd.Start())
	if err := cmd.Wait(); err != nil && cmd.ProcessState.Success() {
		t.Error(err)
	}
	if left, _ := os.ReadDir(tmp); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	return cmd.ProcessState.ExitCode(), out.String(), errOut.String()
}

// documented returns the example in a language from docs/reloading.md.
func documented(t *testing.T, language string) string {
	page, err := os.ReadFile("../../docs/reloading.md")
	agenttest.Must(t, err)
	_, rest, found := strings.Cut(string(page), "```"+language+"\n")
	if !found {
		t.Fatalf("no example in %s", language)
	}
	example, _, _ := strings.Cut(rest, "```")
	return example
}

// preforkServer forks a worker for each version, and keeps or replaces the one before.
const preforkServer = `
import os, signal, socket, sys, time
listener = socket.create_server(("127.0.0.1", 0))
seen, worker = None, 0
while True:
    with open(sys.argv[1]) as file:
        content = file.read()
    if content != seen:
        seen, old, worker = content, worker, os.fork()
        while worker == 0:
            listener.accept()
        if old and sys.argv[2] == "replace":
            os.kill(old, signal.SIGKILL)
            os.waitpid(old, 0)
    time.sleep(1)
`

func TestCheck(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	app := func(mode string) []string { return []string{"./app", "--mode=" + mode, "--file={}/k"} }
	script := func(text string) []string { return []string{"--", "sh", "-c", text} }
	added := func(text string) []string { return append([]string{"--to=added"}, script(text)...) }
	recopies := func(then string) string {
		return "cp {}/k $OUT/conf; while sleep 1; do cp {}/k $OUT/new; mv $OUT/new $OUT/conf; " + then + "; done & " +
			"exec ./app --mode=read-once --file=$OUT/conf"
	}
	prefork := func(old string) []string { return []string{"python3", "-c", preforkServer, "{}/k", old} }
	for name, row := range map[string]struct {
		args     []string
		needs    string
		findings []string
	}{
		"watches the directory": {args: app("watch-dir")},
		"watches again":         {args: app("rearm")},
		"polls":                 {args: app("poll")},
		"the Go example":        {args: []string{"./reloader", "{}/k"}},
		"the Python example": {
			args: []string{"python3", "-c", documented(t, "python"), "{}/k"}, needs: "/usr/bin/python3",
		},
		"a daemon":           {args: sim.Shell("setsid ./app --mode=watch-dir --file={}/k &")},
		"loads an added key": {args: append([]string{"--to=added"}, app("read-all")...)},
		"reads once":         {args: app("read-once"), findings: []string{"ReloadMissed/ReadOnce"}},
		"watches the file once": {
			args: app("watch-once"), findings: []string{"WatchLost/NotRearmed", "ReloadMissed/Notified"},
		},
		"filters by name": {args: app("watch-dir-key"), findings: []string{"ReloadMissed/Notified"}},
		"holds the file": {
			args: app("hold"), findings: []string{"ReloadMissed/HoldsOldFile", "WatchIneffective/DeletedInode"},
		},
		"exits at an update": {args: app("exit-on-swap"), findings: []string{"RestartedOnUpdate/Exited"}},
		"copies and execs": {
			args:     script("cp {}/k $OUT/conf; exec ./app --mode=read-once --file=$OUT/conf"),
			findings: []string{"ReloadMissed/ReadOnce"},
		},
		"copies again and signals": {args: script(recopies("kill -HUP $$"))},
		"copies again in silence":  {args: script(recopies(":")), findings: []string{"CopyStale/NotRead"}},
		"renders through a pipe": {
			args:     script("cat {}/k | tr a b >$OUT/conf; exec ./app --mode=read-once --file=$OUT/conf"),
			findings: []string{"ReloadMissed/ReadOnce"},
		},
		"Python keeps an old worker": {
			args: prefork("keep"), needs: "/usr/bin/python3", findings: []string{"ReloadMissed/OldWorker"},
		},
		"Python replaces its worker": {args: prefork("replace"), needs: "/usr/bin/python3"},
		"opens a key before it exists": {
			args:     added("cat {}/l; exec ./app --mode=poll --file={}/k"),
			findings: []string{"ReloadMissed/KeyAdded"},
		},
		"tests for a key before it exists": {
			args:     added("test -e {}/l; exec ./app --mode=poll --file={}/k"),
			findings: []string{"ReloadMissed/KeyAdded"},
		},
		"looks for a key again": {args: added("while sleep 1; do cat {}/l; done")},
		"is deaf beside a checksum": {
			args:     sim.Shell("while sleep 1; do md5sum {}/k; done & exec ./app --mode=read-once --file={}/k"),
			findings: []string{"ReloadMissed/ReadOnce"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if row.needs != "" {
				agenttest.NeedProgram(t, row.needs)
			}
			code, stdout, stderr := l.check(t, append([]string{"-ojson"}, row.args...)...)
			var result check.Result
			if err := json.Unmarshal([]byte(stdout), &result); err != nil {
				t.Fatalf("exit %d: %v\n%s", code, err, stderr)
			}
			follows := row.findings == nil
			if code != map[bool]int{true: 0, false: 1}[follows] || result.Followed != follows ||
				len(result.Unseen) == 0 {
				t.Errorf("exit %d\n%s%s", code, stdout, stderr)
			}
			for _, want := range row.findings {
				if !slices.ContainsFunc(
					result.Items, func(f api.Finding) bool { return string(f.Reason)+"/"+string(f.Cause) == want },
				) {
					t.Errorf("no %s in\n%s", want, stdout)
				}
			}
		})
	}
}

func TestCheckSaysWhyItCannotPass(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	for _, row := range []struct {
		args string
		code int
		says string
	}{
		{"-- absent {}", 2, "cannot run absent: executable file not found"},
		{"-- ./junk {}", 2, "cannot run ./junk: exec format error"},
		{"-- cat {}/k", 2, "cat exited with status 0 before the first update"},
		{"-- ./dies {}", 2, "exited with status 127 before the first update"},
		{"--from=keystore -- ./app --mode=read-all --file={}/k", 2, "it reads store, to which no line can be added"},
		{"--to=added --timeout=1s -- ./app --mode=poll --file={}/k", 1, "it did not open the files that changed"},
		{"-- sleep 60", 2, "the command has no {}"},
		{"--to=absent -- cat {}", 2, "--to: open absent: no such file"},
		{"--to=from -- cat {}", 2, "the same content"},
		{"--start-timeout=1s --timeout=1s -- env A={} sleep 60", 1, "failed: it never opened a file"},
	} {
		if code, stdout, stderr := l.check(
			t,
			strings.Fields(row.args)...); code != row.code ||
			!strings.Contains(stdout+stderr, row.says) {
			t.Errorf("%s: exit %d, want %d and %q:\n%s%s", row.args, code, row.code, row.says, stdout, stderr)
		}
	}
}

func TestCheckThatIsKilledTakesItsProgramAlong(t *testing.T) {
	t.Parallel()
	cmd, _ := newLaptop(t).command(t, "--", "sh", "-c",
		`: {}; mkfifo $OUT/f; exec 3<>$OUT/f; (setsid sh -c 'echo started; read line <&3' &); sleep 600`)
	output, theirs, err := os.Pipe()
	agenttest.Must(t, err)
	defer output.Close()
	cmd.Stderr = theirs
	agenttest.Must(t, errors.Join(cmd.Start(), theirs.Close(),
		output.SetReadDeadline(time.Now().Add(agenttest.Patience))))
	if line, err := bufio.NewReader(output).ReadString('\n'); line != "started\n" {
		t.Fatalf("got %q: %v", line, err)
	}
	agenttest.Must(t, cmd.Process.Kill())
	_ = cmd.Wait() // it was killed
	if _, err := io.ReadAll(output); err != nil {
		t.Errorf("a process still has the output open: %v", err)
	}
}
