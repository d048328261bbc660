package checkpoint_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/checkpoint"
	"github.com/mountsight/mountsight/internal/engine/enginetest"
)

// forked plays the history that the "forks" fixtures record. It must never change.
func forked() *enginetest.World {
	w := enginetest.New()
	var volumes []*enginetest.Volume
	start := func(name string) (*enginetest.Pod, *enginetest.Volume, *enginetest.Container) {
		pod := w.AddPod(name)
		v := pod.AddVolume("config", enginetest.Files{"k": "1"})
		c := pod.Start("app")
		volumes = append(volumes, v)
		w.Look()
		return pod, v, c
	}

	_, served, master := start("old-worker")
	master.Listen().Read(served, "k")
	master.Fork("app")

	_, reloaded, healthy := start("new-worker")
	healthy.Listen().Read(reloaded, "k")
	retired := healthy.Fork("app")

	_, v, script := start("copy-then-exec")
	script.Exec("sh")
	cat, filter := script.Fork("cat"), script.Fork("envsubst")
	cat.PipeTo(filter)
	filter.Redirect("conf")
	cat.Read(v, "k")
	cat.Exit()
	filter.Exit()
	script.Exec("nginx")
	script.Listen().ReadFile("conf")

	pod, copied, sidecar := start("sidecar")
	sidecar.Read(copied, "k")
	sidecar.WriteFile("conf")
	pod.Start("server").Listen().ReadFile("conf")

	_, v, early := start("looks-early")
	early.Miss(v, "added")

	w.Wait(time.Minute)
	for _, v := range volumes {
		v.Write(enginetest.Files{"k": "2", "added": "1"})
	}
	master.Read(served, "k")
	master.Fork("app")
	healthy.Read(reloaded, "k")
	healthy.Fork("app")
	retired.Exit()
	sidecar.Read(copied, "k")
	sidecar.WriteFile("conf")
	w.Wait(6 * time.Minute)
	return w
}

// verdict has the findings and the deliveries, without the words in which a new agent owns up to its restart.
func verdict(t *testing.T, w *enginetest.World) string {
	t.Helper()
	snapshot := w.Snapshot()
	for i := range snapshot.Deliveries {
		read := &snapshot.Deliveries[i].Hops.Read
		read.Reason, read.WaitedSeconds = "", 0
		snapshot.Deliveries[i].ReadsOnce = false // it needs a long look with no gap, and only hastens a failure
	}
	deliveries, err := json.MarshalIndent(snapshot.Deliveries, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintln(describeFindings(findingsOf(snapshot)), string(deliveries))
}

func TestVerdictOutlastsARestart(t *testing.T) {
	if *write {
		writeFixture(t, fmt.Sprintf("v%d-forks.json", checkpoint.Version), forked())
	}
	undisturbed := forked()
	undisturbed.Wait(time.Minute)
	for _, want := range []string{"CopyStale/NotRead", "/KeyAdded", "/OldWorker", "/ReadOnce"} {
		if !strings.Contains(undisturbed.Findings(), want) {
			t.Errorf("the history has no %s: %s", want, undisturbed.Findings())
		}
	}
	_, fixture := readFixture[struct{}](t, "v3-forks.json")
	for name, data := range map[string][]byte{"a new checkpoint": forked().Save(), "the fixture": fixture} {
		w := forked()
		restart(t, w, data, true)
		if got, want := verdict(t, w), verdict(t, undisturbed); got != want {
			t.Errorf("%s: got\n%s\nwant\n%s", name, got, want)
		}
	}
}
