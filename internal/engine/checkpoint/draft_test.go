package checkpoint_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
)

// A heavy pod's bytes are kept between checkpoints. Here each checkpoint follows one event, and no scan.
func TestAHeavyPodIsSavedAsOfItsLastEvent(t *testing.T) {
	w := enginetest.New()
	files := enginetest.Files{}
	for i := range 2000 {
		files[fmt.Sprint(i)] = "one"
	}
	pod := w.AddPod("web")
	v, app := pod.AddVolume("conf", files), pod.Start("app")
	w.Wait(time.Minute)
	app.Read(v, "0")
	files["0"] = "two"
	v.Write(files)
	w.Wait(time.Minute)
	if w.Save(); len(w.Engine.State().Drafted) != 1 {
		t.Fatal("the pod's bytes are not kept")
	}

	app.Read(v, "0")
	w.Save()
	w.Node.Now = w.Node.Now.Add(time.Minute)
	v.Call(fact.Readlink, layout.DataLink, 0)
	synced := w.Node.Pods[pod.UID].Volumes["conf"].LastSync

	w.Kill(func() {}, func() {})
	if got := w.Node.Pods[pod.UID].Volumes["conf"].LastSync; !got.Equal(synced) {
		t.Errorf("the last sync was at %v, and is restored as %v", synced, got)
	}
	if hop := w.Verdict("conf"); hop.State != api.OK {
		t.Errorf("the read is lost: %+v", hop)
	}

	w.Save()
	w.Pods = nil
	w.Look()
	agenttest.Must(t, w.Restart(w.Save(), true))
	if len(w.Node.Pods) > 0 {
		t.Error("a pod that has gone is restored")
	}
}
