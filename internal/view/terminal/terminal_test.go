//go:build linux

package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

// onTerminal returns what a real pseudo-terminal shows of one coloured word.
func onTerminal(t *testing.T) string {
	t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer master.Close()
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	if err != nil || unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0) != nil {
		t.Fatal("cannot unlock the terminal: ", err)
	}
	screen, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_WRONLY|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	New(screen).Labelled(Cell{"stale:", Red}, "web")
	screen.Close()
	shown, _ := io.ReadAll(master) // it ends with EIO
	return strings.TrimSpace(string(shown))
}

func TestOnlyATerminalGetsColour(t *testing.T) {
	var piped strings.Builder
	New(&piped).Labelled(Cell{"stale:", Red}, "web")
	if piped.String() != "stale: web\n" {
		t.Errorf("a pipe got %q", &piped)
	}
	t.Setenv("NO_COLOR", "")
	if got := onTerminal(t); got != "\x1b[31mstale:\x1b[0m web" {
		t.Errorf("a terminal got %q", got)
	}
	t.Setenv("NO_COLOR", "1")
	if got := onTerminal(t); got != "stale: web" {
		t.Errorf("with NO_COLOR it got %q", got)
	}
}

func TestEverythingFits(t *testing.T) {
	name := "first-" + strings.Repeat("x", 51) + "-last"
	var out strings.Builder
	p := New(&out)
	p.Table([][]Cell{Cells("A", "B", "C", "STATE"), Cells(name, name, name, "failed")})
	p.Heading(Cell{Words: "stale:"}, name+" in "+name)
	p.Detail(strings.Repeat("word ", 60) + strings.Repeat("/path", 30))
	p.Run("kubectl -n " + name + " rollout restart deployment/" + name)
	for line := range strings.Lines(out.String()) {
		if utf8.RuneCountInString(line) > Width+1 {
			t.Errorf("too long: %s", line)
		}
	}
	for _, part := range []string{"x…x", "-last  failed", " \\\n"} {
		if !strings.Contains(out.String(), part) {
			t.Errorf("no %q in:\n%s", part, &out)
		}
	}
}
