package rules_test

import (
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
)

// restart ends the container and starts another, as the kubelet does.
func (s *scene) restart() {
	s.c.Stop()
	s.Look()
	s.c = s.pod.Start("app")
	s.Wait(4 * time.Second)
}

func TestRestartedOnUpdate(t *testing.T) {
	replicas := func(ending int) func(scene) {
		return func(s scene) {
			other := s
			other.pod = s.AddPod("web-2")
			other.v, other.c = other.pod.AddVolume("conf", first), other.pod.Start("app")
			for _, one := range []scene{s, other} {
				one.pod.Declare(func(spec *fact.PodSpec) { spec.Workload = "deployment/web" })
			}
			s.Wait(4 * time.Second)
			s.Object("conf", "one", false, second)
			for i, one := range []scene{s, other} {
				if one.swap(second); i < ending {
					one.restart()
				}
			}
		}
	}
	const soon = time.Minute
	run(t, []row{
		{name: "once", wait: soon, want: "RestartedOnUpdate/Exited info", says: "volume conf",
			play: func(s scene) { s.swap(second); s.restart() }},
		{name: "and ten minutes later", wait: 11 * time.Minute, play: func(s scene) { s.swap(second); s.restart() }},
		{name: "in a loop", wait: soon, want: "RestartedOnUpdate/Looping", says: "3 times",
			play: func(s scene) { s.swap(second); s.restart(); s.restart(); s.restart() }},
		{name: "long after the update", wait: soon, play: func(s scene) { s.swap(second); s.Wait(soon); s.restart() }},
		{name: "the update could not reach it", wait: soon,
			play: func(s scene) { s.c.Mounts[0].Detached = true; s.swap(second); s.restart() }},
		{name: "it was failing before", wait: soon,
			play: func(s scene) { s.restart(); s.swap(second); s.restart(); s.restart() }},
		{name: "the kubelet stopped it", wait: soon, play: func(s scene) {
			s.swap(second)
			s.Send(fact.OutsideSignal{At: s.Now(), Container: s.c.ID, Target: s.c.First})
			s.restart()
		}},
	})
	run(t, []row{
		{name: "one of two replicas", wait: soon, play: replicas(1), want: "RestartedOnUpdate/Exited info"},
		{name: "both replicas", wait: soon, play: replicas(2), says: "all 2 replicas",
			want: "RestartedOnUpdate/AllReplicas, RestartedOnUpdate/AllReplicas"},
		{
			name: "a loop that only the kubelet counts",
			wait: soon,
			want: "RestartedOnUpdate/Looping",
			play: func(s scene) {
				s.Object("conf", "one", false, second)
				s.swap(second)
				s.c.Stop()
				s.Look()
				s.pod.Declare(
					func(spec *fact.PodSpec) { spec.Containers = []fact.ContainerSpec{{Name: "app", Restarts: 3}} })
			},
		},
	}, enginetest.WithAPI)
}
