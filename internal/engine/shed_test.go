package engine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/pkg/api"
)

func TestAShedPodKeepsItsFindingAndNeverPasses(t *testing.T) {
	w := enginetest.New()
	pod := w.AddPod("big")
	v := pod.AddVolume("config", manyFiles("one"))
	app := pod.Start("app")
	app.Read(v, "k")
	w.Wait(time.Second)
	v.Write(manyFiles("two"))
	w.Wait(6 * time.Minute)
	expect := func(when string, state api.State, finding bool) {
		t.Helper()
		w.Wait(time.Second)
		if hop := w.Verdict("config"); hop.State != state || strings.Contains(w.Findings(), "ReloadMissed") != finding {
			t.Errorf("%s: %+v, with findings %q", when, hop, w.Findings())
		}
	}
	expect("before", api.Failed, true)
	if shed := w.Engine.Shed(1); len(shed) != 1 || w.Engine.Resume(1<<30) != nil {
		t.Fatalf("shed %d pods, or resumed one at once", len(shed))
	}
	expect("shed", api.Unknown, true)
	w.Wait(6 * time.Minute)
	if w.Engine.Resume(1) != nil || w.Engine.Resume(1<<30) == nil {
		t.Fatal("want it resumed once there is room, and not before")
	}
	expect("resumed", api.Unknown, true)
	app.Read(v, "k")
	expect("read again", api.Unknown, false)
	v.Write(manyFiles("three"))
	app.Read(v, "k")
	w.Wait(time.Second)
	if d := w.Snapshot().Deliveries[0]; len(d.Readers) != 1 || !d.Readers[0].Current {
		t.Errorf("its reads are not followed again: %+v", d)
	}
}
