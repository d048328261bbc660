package engine_test

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/pkg/api"
)

// A process's first opens are kept whole and the rest packed, which must make no difference.
func TestTheLastOfManyKeysIsJudgedLikeTheFirst(t *testing.T) {
	const keys = 100
	type scene struct {
		w            *enginetest.World
		app          *enginetest.Process
		read, change func()
	}
	for name, c := range map[string]struct {
		play func(scene)
		want api.State
	}{
		"deaf":    {func(s scene) { s.change() }, api.Failed},
		"reloads": {func(s scene) { s.change(); s.read() }, api.OK},
		"a worker is left behind": {func(s scene) {
			s.app.Fork("").Listen()
			s.change()
			s.read()
		}, api.Failed},
		"a new worker": {func(s scene) {
			old := s.app.Fork("").Listen()
			s.change()
			s.read()
			s.app.Fork("").Listen()
			old.Exit()
		}, api.OK},
		"deaf over a restart": {func(s scene) {
			s.app.Fork("").Listen()
			s.change()
			s.w.Wait(time.Second)
			s.w.Unseen(s.w.Save(), func() {})
		}, api.Failed},
		"polls, and then stops": {func(s scene) {
			for range 20 {
				s.read()
				s.w.Wait(10 * time.Second)
			}
			s.change()
		}, api.Failed},
	} {
		var findings []string
		for _, key := range []string{"key0", fmt.Sprint("key", keys-1)} {
			w, content := enginetest.New(), files{}
			for i := range keys {
				content[fmt.Sprint("key", i)] = "one"
			}
			pod := w.AddPod("web")
			v, app := pod.AddVolume("config", content), pod.Start("app").Live[0].Listen()
			w.Wait(time.Second)
			for i := range keys {
				app.Read(v, fmt.Sprint("key", i))
			}
			w.Wait(time.Second)
			if _, packed := w.Node.Pods[pod.UID].Flow.Size(); packed == 0 || packed == keys {
				t.Fatalf("%d are packed", packed)
			}
			c.play(scene{w, app, func() { app.Read(v, key) }, func() {
				changed := maps.Clone(content)
				changed[key] = "two"
				v.Write(changed)
			}})
			w.Wait(10 * time.Minute)
			if got := w.Verdict("config"); got.State != c.want {
				t.Errorf("%s, %s: got %+v, want %s", name, key, got, c.want)
			}
			findings = append(findings, w.Findings())
		}
		if findings[0] != findings[1] {
			t.Errorf("%s: the findings differ: %q", name, findings)
		}
	}
}
