package rules_test

import (
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/pkg/api"
)

func TestAVolumeThatASidecarLeavesOut(t *testing.T) {
	with := func(sidecar func(c *enginetest.Container, own, other *enginetest.Volume), readsOther bool) func(scene) {
		return func(s scene) {
			s.c.Stop()
			other := s.pod.AddVolume("rules", first)
			app, helper := s.pod.Start("app"), s.pod.Start("reloader")
			s.Wait(4 * time.Second)
			if app.Read(s.v, "k"); readsOther {
				app.Read(other, "k")
			}
			sidecar(helper, s.v, other)
			s.swap(second)
		}
	}
	watches := func(c *enginetest.Container, _, other *enginetest.Volume) { c.Watch(other, "") }
	forItself := func(c *enginetest.Container, _, other *enginetest.Volume) { c.Watch(other, ""); c.Read(other, "k") }
	run(t, []row{
		{
			name:    "it watches the other",
			play:    with(watches, true),
			want:    "ReloadMissed/ReadOnce",
			says:    "left out",
			verdict: api.Failed,
		},
		{
			name: "one that the application does not read",
			play: with(watches, false),
			want: "ReloadMissed/ReadOnce info",
		},
		{name: "a proxy with its own certificates", play: with(forItself, true), want: "ReloadMissed/ReadOnce info"},
	})
}

func TestANestedMountThatWentBeforeTheAgent(t *testing.T) {
	declaring := func(present ...fact.Nested) func(scene) {
		return func(s scene) {
			s.c.Nested = present
			s.Object("conf", "one", false, second)
			s.swap(second)
			s.pod.Declare(func(spec *fact.PodSpec) {
				spec.Containers[0].Mounts = []fact.MountHint{
					{
						Path:   "/conf",
						Volume: "conf",
					},
					{Path: "/conf/k", Volume: "extra"},
					{Path: "/conference", Volume: "beside"},
				}
			})
		}
	}
	run(t, []row{
		{
			name: "gone",
			play: declaring(),
			want: "MountDetached/Nested critical",
			says: "/conf/k was nested in the volume at /conf",
		},
		{name: "there", play: declaring(fact.Nested{Path: "/conf/k", Outer: "/conf"})},
	}, enginetest.WithAPI)
}

func TestFilesOfOtherSourcesAreOKOnlyOnEvidence(t *testing.T) {
	for from, want := range map[fact.Made]api.State{
		fact.FromToken: api.OK, fact.FromFixedField: api.OK,
		fact.FromField: api.Unknown, fact.FromTrustBundle: api.Unknown, fact.FromCertificate: api.Unknown, "": api.Unknown,
	} {
		s := newScene(enginetest.WithAPI)
		v := s.pod.AddVolumeOf(layout.Projected, "mixed", first)
		v.Lives = map[string]*credential.Life{
			"made": {Kind: credential.Token, Start: s.Now(), End: s.Now().Add(time.Hour)},
		}
		v.Write(files{"k": "1", "other": "1", "made": "made"})
		s.pod.Declare(func(spec *fact.PodSpec) {
			spec.Volumes["mixed"] = []fact.Projection{
				{Ref: enginetest.Ref("conf")},
				{Made: from, Items: []fact.Item{{Path: "made"}}},
			}
		})
		s.Wait(10 * time.Second)
		got := s.Snapshot().Volumes[1]
		if got.Hops.Disk.State != want || got.Keys[1].Disk.State != want || got.Objects[0].Disk.State != api.OK {
			t.Errorf("from %q: want %s, and the ConfigMap ok: %+v", from, want, got)
		}
	}
}
