package tracer

import (
	"bytes"
	"slices"
)

// The journal's margin holds the agent's latest lines for the next agent. New ones overwrite the oldest.
const (
	marginBytes = 256 << 10
	marginStart = indexBytes - marginBytes
)

// Jot adds a line to the margin. One that is too long, or cannot be written, is left out.
func (t *Tracer) Jot(line []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	j := t.journal
	if line = slices.Concat([]byte("\n"), line, []byte("\n")); t.closed || j == nil || len(line) > marginBytes/8 {
		return
	}
	if j.jotted+len(line) > marginBytes {
		j.jotted = 0
	}
	written, _ := j.file.WriteAt(line, int64(marginStart+j.jotted))
	j.jotted += written
}

// Jotted returns the margin's lines in no order. Some may be only the remains of one.
func (t *Tracer) Jotted() [][]byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed || t.journal == nil {
		return nil
	}
	margin := make([]byte, marginBytes)
	read, _ := t.journal.file.ReadAt(margin, marginStart) // the file may end before the margin does
	return bytes.FieldsFunc(margin[:read], func(r rune) bool { return r == '\n' || r == 0 })
}
