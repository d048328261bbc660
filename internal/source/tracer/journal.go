package tracer

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
)

const (
	// JournalBytes of events can wait for a checkpoint. Past that, a kill before the next one costs a gap.
	JournalBytes = 16 << 20
	// indexBytes is the room for the index and the margin, before the records.
	indexBytes = 1 << 20
	// maxLosses fit in it. Any further one is put down to the whole node.
	maxLosses = 2048
)

// journal holds what has been taken from the kernel and is in no checkpoint yet. It is a file in memory
// that the keeper has too. Each record lies at its position in the ring, so writing one twice does no harm.
// A nil journal keeps nothing.
type journal struct {
	file *os.File
	index
	// jotted is where the margin's next line goes.
	jotted int
}

// index is read by the next agent, which may be of another release.
type index struct {
	// Recording names this run of positions.
	Recording string
	// Start is the position of the oldest record that is left.
	Start uint64
	// Counts are those of the programs that are reporting, as far as Losses or a checkpoint covers them.
	Counts lossCounts
	Losses []fact.Lost
	// Tries counts the agents that have taken over since the last checkpoint.
	Tries int
}

func newJournal(start uint64) (*journal, error) {
	fd, err := unix.MemfdCreate("mountsight-journal", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("make the journal: %w", err)
	}
	return &journal{file: os.NewFile(uintptr(fd), "journal"), index: index{Recording: rand.Text(), Start: start}}, nil
}

func (j *journal) readIndex() error {
	return json.NewDecoder(io.NewSectionReader(j.file, 0, marginStart)).Decode(&j.index)
}

func (j *journal) writeIndex() error {
	return json.NewEncoder(io.NewOffsetWriter(j.file, 0)).Encode(j.index)
}

func (j *journal) append(position uint64, chunk []byte) error {
	if j == nil || len(chunk) == 0 {
		return nil
	}
	_, err := j.file.WriteAt(chunk, int64(indexBytes+position))
	return err
}

// read returns the first records between two positions.
func (j *journal) read(from, to uint64) ([]byte, error) {
	data := make([]byte, min(to-from, chunkBytes))
	if _, err := j.file.ReadAt(data, int64(indexBytes+from)); err != nil {
		return nil, err
	} else if data = wholeRecords(data); len(data) == 0 {
		return nil, errors.New("the journal is corrupt")
	}
	return data, nil
}

// bound forgets what has been reported, once that is too much.
func (j *journal) bound(reported uint64) error {
	if j == nil || reported-j.Start <= JournalBytes {
		return nil
	}
	return j.trim(reported)
}

func (j *journal) trim(upTo uint64) error {
	j.Start = max(j.Start, upTo)
	if err := j.writeIndex(); err != nil || j.Start == 0 {
		return err
	}
	const punch = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE
	return unix.Fallocate(int(j.file.Fd()), punch, indexBytes, int64(j.Start))
}

// forget drops what a checkpoint holds.
func (j *journal) forget(saved fact.Mark) error {
	if j == nil || saved.Recording != j.Recording {
		return nil
	}
	j.Tries = 0
	j.forgetLosses(saved)
	return j.trim(saved.Position)
}

func (j *journal) forgetLosses(saved fact.Mark) {
	j.Losses = slices.DeleteFunc(j.Losses, func(lost fact.Lost) bool { return !lost.At.After(saved.At) })
}

func (j *journal) noteLosses(counts lossCounts, losses []fact.Lost) error {
	if j == nil || len(losses) == 0 && counts.Spared == j.Counts.Spared {
		return nil
	}
	j.Counts = counts
	for _, lost := range losses {
		if len(j.Losses) >= maxLosses {
			lost.Container, lost.Streams = "", lost.Streams|fact.ContainerCalls
		}
		at := slices.IndexFunc(j.Losses, func(old fact.Lost) bool {
			return old.Container == lost.Container && old.Streams == lost.Streams
		})
		if at >= 0 {
			j.Losses[at].At = clock.Later(j.Losses[at].At, lost.At)
		} else if lost.Streams != 0 {
			j.Losses = append(j.Losses, lost)
		}
	}
	return j.writeIndex()
}
