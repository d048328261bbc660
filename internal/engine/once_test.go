package engine_test

import (
	"slices"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

func TestOnlyALoneReaderThatWasLongWatchedReadsOnce(t *testing.T) {
	const grace = 5 * time.Minute
	type scene struct {
		*enginetest.World
		pod *enginetest.Pod
		app *enginetest.Container
		v   *enginetest.Volume
	}
	for name, c := range map[string]struct {
		play func(scene)
		want bool
	}{
		"long seen":    {func(s scene) { s.Wait(grace) }, true},
		"seen briefly": {func(s scene) { s.Wait(grace - time.Minute) }, false},
		"a slow poller": {func(s scene) {
			s.Wait(4 * time.Minute)
			s.app.Read(s.v, "k")
			s.Wait(2 * time.Minute)
		}, false},
		"a watcher":      {func(s scene) { s.app.Watch(s.v, ""); s.Wait(grace) }, false},
		"with a sidecar": {func(s scene) { s.pod.Start("sidecar"); s.Wait(grace) }, false},
		"with a helper":  {func(s scene) { s.app.Fork("controller"); s.Wait(grace) }, false},
		"signalled before": {func(s scene) {
			s.v.Write(enginetest.Files{"k": "between"})
			s.Wait(time.Minute)
			s.app.Read(s.v, "k")
			s.Wait(2 * grace)
		}, false},
		"the agent was away": {func(s scene) { s.Unseen(s.Save(), func() { s.Wait(grace) }) }, false},
	} {
		s := scene{World: enginetest.New(func(config *model.Config) { config.Graces.Reload = grace })}
		s.pod = s.AddPod("web")
		s.v = s.pod.AddVolume("conf", enginetest.Files{"k": "old"})
		s.app = s.pod.Start("app")
		s.app.Read(s.v, "k")
		s.Look()
		c.play(s)
		s.v.Write(enginetest.Files{"k": "new"})
		s.Wait(time.Second)
		if got := s.Snapshot().Deliveries; slices.ContainsFunc(got, func(d api.Delivery) bool {
			return d.ReadsOnce
		}) != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
