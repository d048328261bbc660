package engine_test

import (
	"testing"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/pkg/api"
)

func TestKubectlDebugIsNoReader(t *testing.T) {
	for ephemeral, want := range map[bool]api.State{true: api.OK, false: api.Pending} {
		w := enginetest.New()
		pod := w.AddPod("web")
		v := pod.AddVolume("conf", enginetest.Files{"k": "old"})
		app, other := pod.Start("app"), pod.Start("other")
		pod.Declare(func(spec *fact.PodSpec) {
			if ephemeral {
				spec.Containers, spec.Debuggers = spec.Containers[:1], []string{other.ID}
			}
		})
		w.Look()
		app.Read(v, "k")
		other.Read(v, "k")
		v.Write(enginetest.Files{"k": "new"})
		w.Look()
		app.Read(v, "k")
		w.Look()
		if got := w.Verdict("conf"); got.State != want {
			t.Errorf("ephemeral %v: got %+v", ephemeral, got)
		}
	}
}
