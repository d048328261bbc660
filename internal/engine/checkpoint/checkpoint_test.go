package checkpoint_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/checkpoint"
	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/pkg/api"
)

var write = flag.Bool("write-fixture", false, "store a fixture of the present format version, which must not exist")

const faults = "CredentialExpiring/NotReloaded, QuotaOwnerConflict/Reassigned, ReloadMissed/Notified, " +
	"WatchLost/NotRearmed"

// troubled plays the history that the fixtures record. It must never change.
func troubled() (*enginetest.World, *enginetest.Volume) {
	w := enginetest.New()
	pod := w.AddPod("web")
	v := pod.AddVolume("tls", enginetest.Files{"crt": "none", "ca": "1"})
	v.Lives = map[string]*credential.Life{
		"old": {Kind: credential.Certificate, Start: w.Now().AddDate(0, 0, -95), End: w.Now().AddDate(0, 0, 5)},
	}
	v.Write(enginetest.Files{"crt": "old", "ca": "1"})
	v.ProjectID = 5
	c := pod.Start("app")
	c.Watch(v, "crt")
	c.Read(v, "crt")
	c.Read(v, "ca")
	w.Look()
	v.Write(enginetest.Files{"crt": "new", "ca": "1"})
	v.ProjectID = 6
	w.Wait(6 * time.Minute)
	return w, v
}

// restart gives the world a new agent that knows only the checkpoint.
func restart(t *testing.T, w *enginetest.World, data []byte, sameBoot bool) {
	t.Helper()
	if err := w.Restart(data, sameBoot); err != nil {
		t.Fatal(err)
	}
	w.Wait(time.Minute)
}

func writeFixture(t *testing.T, name string, w *enginetest.World) {
	t.Helper()
	var indented bytes.Buffer
	f, err := os.OpenFile("testdata/"+name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil || json.Indent(&indented, append(w.Save(), '\n'), "", " ") != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if _, err := indented.WriteTo(f); err != nil {
		t.Fatal(err)
	}
}

func noProcess(int) (uint64, bool) { return 0, false }

func TestEveryVersionOpensWhole(t *testing.T) {
	if *write {
		w, _ := troubled()
		writeFixture(t, fmt.Sprintf("v%d.json", checkpoint.Version), w)
	}
	for version := 1; version <= checkpoint.Version; version++ {
		data, err := os.ReadFile(fmt.Sprintf("testdata/v%d.json", version))
		if err != nil {
			t.Fatal(err)
		}
		w, _ := troubled()
		// The first fixture was made when this world numbered the starts of processes, and did not time them.
		start := fmt.Sprintf(`"start": %d`, w.Pods[0].Containers[0].First.Start)
		data = bytes.ReplaceAll(data, []byte(`"start": 5`), []byte(start))
		if restart(t, w, data, true); w.Findings() != faults {
			t.Errorf("version %d: got %q", version, w.Findings())
		}
		if state := w.Snapshot().Volumes[0].Keys[0].Containers[0].Read.State; state != api.OK {
			t.Errorf("version %d: the unchanged key is %s", version, state)
		}
	}
}

func TestWhatHappensInTheGapIsUnknown(t *testing.T) {
	w, v := troubled()
	data := w.Save()
	v.Write(enginetest.Files{"crt": "new", "ca": "2"})
	restart(t, w, data, true)
	w.Wait(10 * time.Minute)
	if state := w.Snapshot().Volumes[0].Keys[0].Containers[0].Read.State; state != api.Unknown ||
		w.Findings() != faults {
		t.Errorf("the key that changed in the gap is %s; findings: %s", state, w.Findings())
	}
}

func TestRebootDiscardsProcessState(t *testing.T) {
	w, _ := troubled()
	if restart(t, w, w.Save(), false); w.Findings() != "QuotaOwnerConflict/Reassigned" {
		t.Errorf("got %q", w.Findings())
	}
}

func TestUnusableFileIsKeptAside(t *testing.T) {
	for content, says := range map[string]string{
		`{"version":1,"pods":{`: "corrupt", `{"version":99,"pods":[]}`: "newer", `{}`: "corrupt",
		`{"version":1,"key":"YQ==","epoch":"2026-01-01T00:00:00Z","pods":{"u":{"volumes":{"v":null}}}}`: "null entry",
	} {
		store := checkpoint.Store{Dir: t.TempDir()}
		if err := store.Save([]byte(content)); err != nil {
			t.Fatal(err)
		}
		if _, err := store.Load(noProcess); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v", content, err)
		}
		aside, _ := filepath.Glob(filepath.Join(store.Dir, "*"))
		if kept, _ := os.ReadFile(aside[0]); len(aside) != 1 || filepath.Base(aside[0]) == checkpoint.FileName ||
			string(kept) != content {
			t.Errorf("%s: the directory has %v", content, aside)
		}
	}
}

func FuzzDecode(f *testing.F) {
	w, _ := troubled()
	f.Add(w.Save())
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := checkpoint.Decode(data, noProcess); err == nil {
			w, v := troubled()
			if restart(t, w, data, true); !strings.Contains(fmt.Sprint(w.Snapshot().Volumes), v.Content.Generation) {
				t.Error("a scan did not repair the model")
			}
		}
	})
}
