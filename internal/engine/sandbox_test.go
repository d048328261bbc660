package engine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
)

func TestASandboxHoldsItsPodsOtherContainers(t *testing.T) {
	w := enginetest.New(enginetest.WithAPI)
	pod := w.AddPod("web")
	pod.AddVolume("config", files{"k": "one"})
	sandbox := pod.Start("")
	sandbox.Sandbox, sandbox.Mounts = true, nil
	pod.Declare(func(spec *fact.PodSpec) {
		spec.Containers = []fact.ContainerSpec{
			{Name: "app", ID: "inside", Running: true, Mounts: []fact.MountHint{{Volume: "config"}}},
		}
	})
	w.Object("config", "uid", false, files{"k": "one"})
	if w.Wait(time.Second); !strings.Contains(w.Verdict("config").Reason, "in a sandbox") {
		t.Errorf("got %+v", w.Verdict("config"))
	}
}
