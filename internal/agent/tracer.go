package agent

import (
	"fmt"

	"github.com/mountsight/mountsight/internal/fact/blind"
	"github.com/mountsight/mountsight/internal/source/inspect"
	"github.com/mountsight/mountsight/internal/source/proc"
	"github.com/mountsight/mountsight/internal/source/tracer"
)

// openTracer takes the first tracer that works. Only auto may end with none.
func (a *Agent) openTracer(procfs proc.FS) (err error) {
	config := tracer.Config{
		Clock: a.clock, Proc: procfs, Device: a.mounts.Device,
		SpeaksFor: inspect.NewWriters(a.KubeletRoot, procfs, a.mounts).SpeaksFor,
	}
	if a.saver != nil {
		a.keeping = &keeping{Agent: a}
		config.Handover = &tracer.Handover{
			Parcel: a.keeping.borrow(), Saved: a.saver.savedMark, PodsDir: inspect.PodsDir(a.KubeletRoot),
		}
		defer config.Handover.Parcel.Close()
	}
	chosen := tracer.None
	for _, kind := range a.Tracer.Candidates() {
		a.tracer, err = tracer.Open(kind, config)
		if err == nil {
			chosen = kind
			break
		} else if a.Tracer != tracer.Auto {
			return fmt.Errorf("cannot use --tracer=%s: %w", kind, err)
		}
		a.Log.Info("tracer not available", "tracer", kind, "why", err)
	}
	// Until the keeper has the new programs, a kill would lose them.
	if a.keeping != nil {
		a.keeping.give()
	}
	if err != nil {
		a.blind = append(a.blind, blind.OfTracer(err))
	}
	a.Metrics.SetTracer(string(chosen), err != nil)
	a.Log.Info("tracer chosen", "tracer", chosen)
	return nil
}
