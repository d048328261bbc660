package agent

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/output/metrics"
	"github.com/mountsight/mountsight/internal/report"
	"github.com/mountsight/mountsight/internal/source/proc"
	"github.com/mountsight/mountsight/test/agenttest"
)

// saving is a saver of a played node, whose time the test moves.
type saving struct {
	*enginetest.World
	*saver
}

func newSaving(t *testing.T, dir string) saving {
	t.Helper()
	procfs, err := proc.Open("/proc")
	agenttest.Must(t, err)
	w := enginetest.New()
	a := &Agent{
		Config:  Config{StateDir: dir, Log: slog.New(slog.DiscardHandler)},
		Metrics: metrics.New(func(report.Request) *report.Snapshot { return &report.Snapshot{} }),
		clock:   clock.New(time.Now), key: enginetest.Key, engine: w.Engine, node: w.Node,
	}
	a.loadCheckpoint(procfs)
	return saving{w, a.saver}
}

// savesNext lets the shortest pause pass, and says by the metric whether the next offer is taken.
func (s saving) savesNext(t *testing.T) bool {
	t.Helper()
	s.Wait(saveGap)
	s.offer()
	s.writing <- struct{}{}
	<-s.writing
	families, err := s.Metrics.Registry.Gather()
	agenttest.Must(t, err)
	for _, family := range families {
		if family.GetName() == "mountsight_checkpoint_timestamp_seconds" {
			return int64(family.GetMetric()[0].GetGauge().GetValue()) == s.Node.Wall(s.Node.Now).Unix()
		}
	}
	t.Fatal("the checkpoint's time is no metric")
	return false
}

func TestTheSaverKeepsUp(t *testing.T) {
	s := newSaving(t, t.TempDir())
	pod := s.AddPod("web")
	v, app := pod.AddVolume("conf", enginetest.Files{"k": "1"}), pod.Start("app")
	app.Read(v, "k")
	if !s.savesNext(t) || s.savesNext(t) {
		t.Error("want a save after a change, and none without")
	}
	v.Write(enginetest.Files{"k": "2"})
	for range 2 {
		if !s.savesNext(t) {
			t.Error("a kill would forget for how long the process has been behind")
		}
	}
}

func TestAFailedSaveIsTriedAgain(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	s := newSaving(t, dir)
	agenttest.Must(t, os.WriteFile(dir, nil, 0o600))
	if s.savesNext(t) {
		t.Error("the metric moved without a save")
	}
	agenttest.Must(t, os.Remove(dir))
	if !s.savesNext(t) {
		t.Error("it waits for another change")
	}
}
