package engine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/pkg/api"
)

func TestNothingPassesWhileItsObjectIsFetched(t *testing.T) {
	w, ref := enginetest.New(enginetest.WithAPI), enginetest.Ref("config")
	pod := w.AddPod("web")
	declare := func() {
		pod.Declare(func(spec *fact.PodSpec) { spec.Containers[0].Env = sources{{Ref: ref}} })
	}
	pod.AddVolume("config", files{"k": "one"})
	pod.Declare(func(spec *fact.PodSpec) { spec.Containers = []fact.ContainerSpec{{Name: "app"}} })
	w.Object("config", "uid", false, files{"k": "one"})
	w.Wait(time.Minute)
	pod.Start("app")
	declare()
	expect := func(want api.State) {
		t.Helper()
		w.Wait(time.Second)
		s := w.Snapshot()
		hops := []api.Hop{s.Volumes[0].Keys[0].Disk}
		for _, d := range s.Deliveries {
			hops = append(hops, map[bool]api.Hop{false: d.Hops.Disk, true: d.Hops.Container}[d.Env])
		}
		for _, hop := range hops {
			if len(hops) != 3 || hop.State != want {
				t.Fatalf("want the key, the volume and the variables %s, got %+v", want, hops)
			}
		}
	}
	expect(api.OK)
	w.Send(fact.Outdated{Ref: ref})
	expect(api.Unknown)
	w.Object("config", "uid", false, files{"k": "one"})
	expect(api.OK)

	w.Object("config", "uid", false, files{"k": "two"})
	w.Wait(4 * time.Minute)
	before := w.Findings()
	w.Send(fact.Outdated{Ref: ref})
	if w.Wait(10 * time.Second); !strings.Contains(before, "VolumeStale") || w.Findings() != before {
		t.Errorf("the findings went from %q to %q", before, w.Findings())
	}
}
