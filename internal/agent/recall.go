package agent

import (
	"slices"

	"github.com/mountsight/mountsight/internal/engine/checkpoint"
	"github.com/mountsight/mountsight/internal/fact"
)

// maxJottedFiles spares the encoding of a generation that would not fit in the journal's margin.
const maxJottedFiles = 256

// jot leaves the next agent the generations that a scan has newly read. Call it before the model has the scan.
func (l *loop) jot(scan *fact.PodScan) {
	pod := l.node.Pods[scan.UID]
	if pod == nil || l.keeping == nil || !l.keeping.kept.Load() || l.NotReady() != "" {
		return
	}
	for _, found := range scan.Volumes {
		known := pod.Volumes[found.Name]
		if found.Content == nil || len(found.Content.Files) > maxJottedFiles ||
			known != nil && known.Content != nil && known.Content.Generation == found.Content.Generation {
			continue
		}
		if line, err := checkpoint.EncodeReading(fact.Recalled{At: scan.At, Pod: scan.UID, Volume: found}); err == nil {
			l.tracer.Jot(line)
		}
	}
}

// recall takes in what the last agent read after its checkpoint. It follows the events of that time.
func (l *loop) recall() {
	var recalled []fact.Recalled
	for _, line := range l.tracer.Jotted() {
		if r, err := checkpoint.DecodeReading(line); err == nil {
			recalled = append(recalled, r)
		}
	}
	slices.SortFunc(recalled, func(a, b fact.Recalled) int { return a.At.Compare(b.At) })
	for _, r := range recalled {
		l.engine.Apply(r)
	}
}
