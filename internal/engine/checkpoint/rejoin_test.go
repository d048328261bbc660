package checkpoint_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/checkpoint"
	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/report"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
)

// run loads a state directory and saves it again, as an agent of this release does.
func run(t *testing.T, dir string) (*checkpoint.Checkpoint, []byte) {
	t.Helper()
	store := checkpoint.Store{Dir: dir}
	saved, err := store.Load(noProcess)
	agenttest.Must(t, err)
	data, err := saved.Draft().Encode()
	agenttest.Must(t, errors.Join(err, store.Save(data...), store.LeaveKey(*saved)))
	return saved, bytes.Join(data, nil)
}

func TestUpgradeRollBackUpgrade(t *testing.T) {
	w, dir := enginetest.New(), t.TempDir()
	earlierFile := filepath.Join(dir, "checkpoint.json")
	volumes, apps := map[string]*enginetest.Volume{}, map[string]*enginetest.Container{}
	start := func(names ...string) {
		for _, name := range names {
			pod := w.AddPod(name)
			volumes[name], apps[name] = pod.AddVolume(name, enginetest.Files{"k": "1", "other": "1"}), pod.Start("app")
			apps[name].Watch(volumes[name], "")
			apps[name].Read(volumes[name], "k")
		}
		w.Wait(10 * time.Second)
	}
	change := func(k, other string, names ...string) {
		for _, name := range names {
			volumes[name].Write(enginetest.Files{"k": k, "other": other})
		}
		w.Wait(6 * time.Minute)
	}
	start("stale-before", "mended", "stale-since", "healthy", "untouched")
	change("2", "1", "stale-before", "mended")
	since := w.Verdict("stale-before").Since
	agenttest.Must(t, (&checkpoint.Store{Dir: dir}).Save(w.Save()))
	run(t, dir)

	left, err := os.ReadFile(earlierFile)
	var header struct{ Version int }
	if agenttest.Must(t, err); json.Unmarshal(left, &header) != nil || header.Version != 2 {
		t.Fatalf("the release before cannot open %s", left)
	}
	w.Unseen(left, func() {})
	start("new")
	change("2", "2", "stale-before")
	change("2", "1", "stale-since", "healthy", "new")
	apps["mended"].Read(volumes["mended"], "k")
	apps["healthy"].Read(volumes["healthy"], "k")
	w.Wait(time.Second)
	agenttest.Must(t, os.WriteFile(earlierFile, w.Save(), 0o600))

	// The second start must not take anything in twice.
	run(t, dir)
	_, data := run(t, dir)
	w.Unseen(data, func() {})
	for name, want := range map[string]api.State{
		"stale-before": api.Failed, "stale-since": api.Failed, "new": api.Failed,
		"mended": api.OK, "healthy": api.OK, "untouched": api.OK,
	} {
		if got := w.Verdict(name); got.State != want || name == "stale-before" && !got.Since.Equal(since) {
			t.Errorf("%s: got %+v, want %s", name, got, want)
		}
	}
	rollouts := 0
	for _, record := range w.Engine.Snapshot(report.Request{History: true}).History {
		if record.Rollout != nil {
			rollouts++
		}
	}
	if rollouts != 6 {
		t.Errorf("the history has %d rollouts of 6", rollouts)
	}
}

// An agent that began afresh has another key. Its pods stand, and the histories add up.
func TestRollBackToAnotherKey(t *testing.T) {
	w, _ := troubled()
	dir := t.TempDir()
	agenttest.Must(t, (&checkpoint.Store{Dir: dir}).Save(w.Save()))
	own, _ := run(t, dir)
	_, fixture := readFixture[struct{}](t, "v2-busy.json")
	earlier, err := checkpoint.Decode(fixture, noProcess)
	agenttest.Must(t, errors.Join(err, os.WriteFile(filepath.Join(dir, "checkpoint.json"), fixture, 0o600)))
	got, _ := run(t, dir)
	if want := len(own.History) + len(earlier.History); len(got.History) != want || len(got.Pods) != len(earlier.Pods) {
		t.Errorf("got %d records of %d, and %d pods of %d", len(got.History), want, len(got.Pods), len(earlier.Pods))
	}
}
