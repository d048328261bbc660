//go:build linux

package cases

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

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

// check runs as nobody, and requires that nothing is left behind.
func (l laptop) check(t *testing.T, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	tmp := sim.TempDir(t)
	agenttest.Must(t, os.Chmod(tmp, 0o777))
	var out, errOut bytes.Buffer
	cmd := exec.CommandContext(
		t.Context(),
		"./mountsight",
		append([]string{"check", "--from=from", "--timeout=5s"}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = l.dir, &out, &errOut
	cmd.Env = []string{"TMPDIR=" + tmp, "PATH=/usr/bin:/bin"}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	// A process that was left would hold the pipes.
	cmd.WaitDelay = agenttest.Patience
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

func TestCheck(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	app := func(mode string) []string { return []string{"./app", "--mode=" + mode, "--file={}/k"} }
	for name, row := range map[string]struct {
		args     []string
		needs    string
		findings []string
	}{
		"watches the directory": {args: app("watch-dir")},
		"watches again":         {args: app("rearm")},
		"polls":                 {args: app("poll")},
		"the Go example":        {args: []string{"./reloader", "{}/k"}},
		"the Python example":    {args: []string{"python3", "-c", documented(t, "python"), "{}/k"}, needs: "/usr/bin/python3"},
		"a daemon":              {args: sim.Shell("setsid ./app --mode=watch-dir --file={}/k &")},
		"loads an added key":    {args: append([]string{"--to=added"}, app("read-all")...)},
		"reads once":            {args: app("read-once"), findings: []string{"ReloadMissed/ReadOnce"}},
		"watches the file once": {args: app("watch-once"), findings: []string{"WatchLost/NotRearmed", "ReloadMissed/Notified"}},
		"filters by name":       {args: app("watch-dir-key"), findings: []string{"ReloadMissed/Notified"}},
		"holds the file":        {args: app("hold"), findings: []string{"ReloadMissed/HoldsOldFile", "WatchIneffective/DeletedInode"}},
		"exits at an update":    {args: app("exit-on-swap"), findings: []string{"RestartedOnUpdate/Exited"}},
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
