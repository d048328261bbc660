package proc

import (
	"os"
	"strings"
	"testing"

	"github.com/prometheus/procfs"
)

func TestStatAgreesWithProcfs(t *testing.T) {
	fs, err := Open("/proc")
	if err != nil {
		t.Fatal(err)
	}
	self, err := procfs.Self()
	if err != nil {
		t.Fatal(err)
	}
	want, wantErr := self.Stat()
	got, err := fs.Stat(os.Getpid())
	if err != nil || wantErr != nil || got.Name != want.Comm || got.Parent != want.PPID || got.Start != want.Starttime {
		t.Errorf("got %+v (%v), want %+v (%v)", got, err, want, wantErr)
	}
}

func statLine(name, state, threads string) string {
	return "7 (" + name + ") " + state + " 3" + strings.Repeat(" 0", 15) + " " + threads + " 0 99 0 0\n"
}

func TestZombieIsGoneUnlessItHasThreads(t *testing.T) {
	if p, err := parseStat(7, statLine("app", "Z", "1")); err == nil {
		t.Errorf("a zombie is %+v", p)
	}
	if _, err := parseStat(7, statLine("app", "Z", "2")); err != nil {
		t.Errorf("with a live thread: %v", err)
	}
}

func FuzzParseStat(f *testing.F) {
	f.Add("a) Z 1 (b\n")
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = parseStat(7, text)
		if p, err := parseStat(7,
			statLine(text, "T", "1")); err != nil || p.Name != text || p.Parent != 3 || p.Start != 99 ||
			!p.Stopped {
			t.Errorf("with the name %q: %+v, %v", text, p, err)
		}
	})
}
