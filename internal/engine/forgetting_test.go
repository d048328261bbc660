package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/pkg/api"
)

// These tests make the agent forget something, and check that it does not forget that it did.

func manyFiles(value string) enginetest.Files {
	all := enginetest.Files{"k": value}
	for i := range 3000 {
		all[fmt.Sprint("key", i)] = "same"
	}
	return all
}

// lost plays something of a container whose events do not arrive.
func lost(w *enginetest.World, c *enginetest.Container, play func()) {
	send, from := w.Send, w.Now()
	w.Send = func(fact.Fact) {}
	play()
	w.Send = send
	w.Send(fact.Lost{Via: fact.BPF, From: from, At: w.Now(), Container: c.ID, Streams: fact.Opens | fact.Copies})
}

func shedAndResume(t *testing.T, w *enginetest.World) {
	t.Helper()
	shed := w.Engine.Shed(1)
	w.Node.Now = w.Node.Now.Add(6 * time.Minute)
	if w.Wait(time.Second); len(shed) != 1 || w.Engine.Resume(1<<30) == nil {
		t.Fatalf("shed %d pods, or resumed none", len(shed))
	}
	w.Wait(10 * time.Second)
}

func TestARestartKeepsAnOldGap(t *testing.T) {
	w := enginetest.New()
	pod := w.AddPod("web")
	v, app := pod.AddVolume("config", enginetest.Files{"k": "one"}), pod.Start("app")
	w.Wait(time.Second)
	lost(w, app, func() { app.Read(v, "k") })
	w.Wait(11 * time.Minute)
	v.Write(enginetest.Files{"k": "two"})
	w.Wait(time.Minute)
	w.Unseen(w.Save(), func() {})
	if w.Wait(time.Minute); w.Verdict("config").State != api.Unknown {
		t.Errorf("got %+v", w.Verdict("config"))
	}
}

func TestAForgottenInitCopyNeverPasses(t *testing.T) {
	type story struct {
		losesEvents, scanned bool
		then                 func(*testing.T, *enginetest.World)
	}
	for name, story := range map[string]story{
		"shed": {then: shedAndResume},
		"left out of the checkpoint": {then: func(_ *testing.T, w *enginetest.World) {
			w.Engine.Shed(1)
			w.Unseen(w.Save(), func() {})
		}},
		"events lost":                  {losesEvents: true, scanned: true},
		"events lost, and never found": {losesEvents: true},
	} {
		t.Run(name, func(t *testing.T) {
			files := manyFiles
			if story.losesEvents {
				files = func(value string) enginetest.Files { return enginetest.Files{"k": value} }
			}
			w := enginetest.New(enginetest.WithAPI)
			w.Wait(time.Minute)
			pod := w.AddPod("web")
			pod.Start("pause").Infra = true
			v, init := pod.AddVolume("config", files("one")), pod.Start("init")
			if story.scanned {
				w.Look()
			}
			copyKey := func() { init.Read(v, "k"); init.WriteFile("k") }
			if story.losesEvents {
				lost(w, init, copyKey)
			} else {
				copyKey()
			}
			init.Stop()
			app := pod.Start("app")
			app.Mounts = nil
			app.ReadFile("k")
			pod.Declare(func(spec *fact.PodSpec) {
				work := fact.MountHint{Volume: "work", Path: "/work"}
				spec.Containers = []fact.ContainerSpec{
					{
						Name:   "init",
						ID:     init.ID,
						Init:   true,
						Done:   true,
						Mounts: []fact.MountHint{{Volume: "config"}, work},
					},
					{Name: "app", ID: app.ID, Running: true, Mounts: []fact.MountHint{work}},
				}
			})
			w.Object("config", "uid", false, files("one"))
			if w.Wait(10 * time.Second); story.then != nil {
				story.then(t, w)
			} else {
				w.Wait(11 * time.Minute)
			}
			w.Object("config", "uid", false, files("two"))
			v.Write(files("two"))
			if w.Wait(10 * time.Second); w.Verdict("config").State != api.Failed {
				t.Errorf("got %+v", w.Verdict("config"))
			}
		})
	}
}

func TestAResumedPodIsNotPresumedStale(t *testing.T) {
	w := enginetest.New()
	pod := w.AddPod("web")
	v, app := pod.AddVolume("config", manyFiles("one")), pod.Start("app")
	app.Read(v, "k")
	w.Wait(10 * time.Second)
	v.Lives = map[string]*credential.Life{
		"two": {Kind: credential.Certificate, Start: w.Now(), End: w.Now().AddDate(0, 0, 90)},
	}
	v.Write(manyFiles("two"))
	app.Read(v, "k")
	w.Wait(10 * time.Second)
	shedAndResume(t, w)
	if hop := w.Verdict("config"); hop.State != api.Unknown || w.Findings() != "" {
		t.Errorf("got %+v, with findings %q", hop, w.Findings())
	}
}

func TestAShedPodKeepsAFindingAboutItsDisk(t *testing.T) {
	w := enginetest.New(enginetest.WithAPI)
	pod := w.AddPod("web")
	pod.AddVolume("config", manyFiles("one"))
	pod.Start("app")
	pod.Declare()
	w.Object("config", "uid", false, manyFiles("one"))
	w.Wait(time.Second)
	w.Object("config", "uid", false, manyFiles("two"))
	w.Wait(4 * time.Minute)
	w.Engine.Shed(1)
	if w.Wait(10 * time.Second); !strings.Contains(w.Findings(), "VolumeStale") || !w.Node.Pods[pod.UID].IsShed() {
		t.Errorf("got findings %q", w.Findings())
	}
}

func TestOneVariableDoesNotSaveItsWholeObject(t *testing.T) {
	w := enginetest.New(enginetest.WithAPI)
	pod := w.AddPod("web")
	pod.Start("app")
	pod.Declare(func(spec *fact.PodSpec) {
		spec.Containers[0].Env = []fact.EnvSource{{Ref: enginetest.Ref("large"), Key: "k", Name: "K"}}
	})
	w.Object("large", "uid", false, manyFiles("one"))
	w.Wait(time.Second)
	if saved := string(w.Save()); !strings.Contains(saved, `"k"`) || strings.Contains(saved, "key7") {
		t.Errorf("want just that key in the checkpoint, which has %d bytes", len(saved))
	}
}
