package proc

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
)

func TestWatchesOfARealInstance(t *testing.T) {
	dir := t.TempDir()
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(fd)
	wd, err := unix.InotifyAddWatch(fd, dir, unix.IN_MOVED_TO)
	var stat unix.Stat_t
	if err != nil || unix.Stat(dir, &stat) != nil {
		t.Fatal(err)
	}
	fs, _ := Open("/proc")
	var got []fact.Watch
	complete, err := fs.Descriptors(os.Getpid(), func(fd int, target string) {
		if target == InotifyLink {
			_, _ = fs.Watches(os.Getpid(), fd, func(w fact.Watch) { got = append(got, w) })
		}
	})
	if err != nil || !complete || len(got) != 1 || got[0].FD != fd || got[0].WD != wd ||
		got[0].Mask != unix.IN_MOVED_TO ||
		got[0].Inode.Number != stat.Ino {
		t.Errorf("got %+v, %v", got, err)
	}
}

const line = "inotify wd:1f ino:9b2b04 sdev:fe00000 mask:fff ignored_mask:0 fhandle-bytes:8\n"

func TestTooManyWatchesAreNotComplete(t *testing.T) {
	var last fact.Watch
	complete, err := ParseWatches(strings.NewReader(strings.Repeat(line, maxWatches+2)),
		func(w fact.Watch) { last = w })
	if complete || err != nil || last.WD != 31 || last.Inode.Dev != fact.NewDev(254, 0) {
		t.Errorf("got %+v, complete %v, %v", last, complete, err)
	}
}

func FuzzParseWatches(f *testing.F) {
	f.Add("pos:\t0\n" + line)
	f.Fuzz(func(t *testing.T, text string) {
		count := 0
		if _, _ = ParseWatches(
			strings.NewReader(text), func(fact.Watch) { count++ },
		); count > strings.Count(
			text, "inotify ",
		) {
			t.Errorf("%d watches", count)
		}
	})
}
