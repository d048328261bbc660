package history_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/report"
	"github.com/mountsight/mountsight/pkg/api"
)

func records(w *enginetest.World, request report.Request) []api.Record {
	request.History = true
	return w.Engine.Snapshot(request).History
}

// deaf makes a pod with an open finding.
func deaf(w *enginetest.World) (*enginetest.Container, *enginetest.Volume) {
	pod := w.AddPod("web")
	v := pod.AddVolume("conf", enginetest.Files{"k": "1"})
	c := pod.Start("app")
	w.Wait(5 * time.Second)
	c.Watch(v, "")
	c.Read(v, "k")
	v.Write(enginetest.Files{"k": "2"})
	w.Wait(6 * time.Minute)
	return c, v
}

func TestAFindingEndsOnceAcrossARestart(t *testing.T) {
	w := enginetest.New()
	c, v := deaf(w)
	w.Unseen(w.Save(), func() {})
	if got := records(w, report.Request{}); len(got) != 1 || got[0].Rollout == nil {
		t.Fatalf("want only the rollout while the finding holds: %+v", got)
	}
	c.Read(v, "k")
	w.Look()
	if got := records(w, report.Request{}); len(got) != 2 || got[1].Interrupted ||
		got[1].Finding.Severity != api.Warning {
		t.Errorf("want one warning that ended: %+v", got)
	}
}

func TestAPodThatWentWhileNoAgentRan(t *testing.T) {
	w := enginetest.New()
	deaf(w)
	w.Unseen(w.Save(), func() { w.Pods = nil })
	if got := records(w, report.Request{Pod: "web"}); len(got) != 2 || !got[1].Interrupted {
		t.Errorf("want its rollout, and its finding as interrupted: %+v", got)
	}
	w.Node.Now = w.Node.Now.Add(7 * 24 * time.Hour)
	if got := records(w, report.Request{}); len(got) > 0 {
		t.Errorf("kept for over a week: %+v", got)
	}
}

func TestABusyNamespaceCostsNoOtherItsHistory(t *testing.T) {
	w := enginetest.New()
	_, v := deaf(w)
	w.Node.Pods["uid-web"].Namespace = "quiet"
	v.Write(enginetest.Files{"k": "3"})
	w.Look()
	w.Pods = nil
	w.Look()
	for i := range 400 {
		v := w.AddPod(fmt.Sprint("busy-", i)).AddVolume("conf", enginetest.Files{"k": "0"})
		for change := range 8 {
			w.Look()
			v.Write(enginetest.Files{"k": fmt.Sprint(change + 1)})
		}
		w.Pods = nil
	}
	if all, quiet := records(w, report.Request{}), records(w, report.Request{Namespace: "quiet"}); len(all) != 2048 ||
		len(quiet) != 3 {
		t.Errorf("%d records, of which %d are the quiet namespace's", len(all), len(quiet))
	}
}
