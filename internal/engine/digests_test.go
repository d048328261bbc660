package engine_test

import (
	"crypto/sha256"
	"fmt"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/report"
	"github.com/mountsight/mountsight/pkg/api"
)

type files = enginetest.Files

var secretRef = fact.Ref{Kind: fact.Secret, Namespace: "ns", Name: "db"}

// secretPod is a pod that uses secret/db, on an agent that may not read Secrets.
type secretPod struct {
	*enginetest.World
	v *enginetest.Volume
	c *enginetest.Container
}

func newSecretPod(onDisk files, declare func(*fact.PodSpec), options ...func(*model.Config)) secretPod {
	s := secretPod{World: enginetest.New(append(options, enginetest.WithAPI)...)}
	pod := s.AddPod("web")
	s.v = pod.AddVolumeOf(layout.Secret, "db", onDisk)
	s.Wait(time.Minute)
	s.c = pod.Start("app")
	pod.Declare(func(spec *fact.PodSpec) {
		spec.ResourceVersion, spec.Volumes["db"] = "100", []fact.Projection{{Ref: secretRef}}
	}, declare)
	s.Wait(10 * time.Second)
	return s
}

// offer returns the last delivery, given the digests of a version that was written at some time.
func (s secretPod) offer(data files, version string, writtenAt time.Time, more ...func(*api.Digests)) api.Delivery {
	digests := api.Digests{
		Namespace: "ns", WrittenAt: writtenAt, SHA256: map[string][]byte{},
		ObjectVersion: api.ObjectVersion{Object: "secret/db", UID: "uid", ResourceVersion: version},
	}
	for key, value := range data {
		hash := sha256.Sum256([]byte(value))
		digests.SHA256[key] = hash[:]
	}
	for _, change := range more {
		change(&digests)
	}
	request := report.Request{Deliveries: true, Object: digests.Object, Digests: []api.Digests{digests}}
	all := s.Engine.Snapshot(request).Deliveries
	return all[len(all)-1]
}

func (s secretPod) disk(data files) api.State { return s.offer(data, "7", time.Time{}).Hops.Disk.State }

func asItIs(*fact.PodSpec) {}

func TestDigestsStandInForASecret(t *testing.T) {
	onDisk := files{"user": "ann", "password": "one"}
	s := newSecretPod(onDisk, asItIs)
	for name, c := range map[string]struct {
		data files
		want api.State
	}{
		"the same":      {onDisk, api.OK},
		"a new value":   {files{"user": "ann", "password": "two"}, api.Pending},
		"a new key":     {files{"user": "ann", "password": "one", "host": "db"}, api.Pending},
		"a removed key": {files{"user": "ann"}, api.Pending},
	} {
		if got := s.disk(c.data); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
	s.Wait(10 * time.Minute)
	if d := s.Snapshot().Deliveries[0]; d.Hops.Disk.State != api.Unknown || !d.WantsDigests || s.Findings() != "" {
		t.Errorf("the digests outlasted their answer: %+v, %s", d, s.Findings())
	}
	off := newSecretPod(onDisk, asItIs, func(config *model.Config) { config.TakesDigests = false })
	if d := off.offer(onDisk, "7", time.Time{}); d.Hops.Disk.State != api.Unknown || d.WantsDigests {
		t.Errorf("turned off: %+v", d)
	}
}

func TestWrongGuessesAreLimited(t *testing.T) {
	s := newSecretPod(files{"password": "right"}, asItIs)
	// Changes that arrive cost nothing, however many there are and however often they are asked about.
	for i := range 3 * model.MaxGuesses {
		next := files{"password": fmt.Sprint("change ", i)}
		before := []api.State{s.disk(next), s.disk(next)}
		s.v.Write(next)
		s.Look()
		if after := s.disk(next); before[0] != api.Pending || before[1] != api.Pending || after != api.OK {
			t.Fatalf("change %d: %v, then %s", i, before, after)
		}
	}
	s.v.Write(files{"password": "right"})
	s.Look()
	for i := range model.MaxGuesses {
		if got := s.disk(files{"password": fmt.Sprint(i)}); got != api.Pending {
			t.Fatalf("guess %d: %s", i, got)
		}
	}
	if wrong, right := s.disk(files{"password": "x"}), s.disk(files{"password": "right"}); wrong != api.Unknown ||
		right != api.Unknown {
		t.Errorf("past the limit a wrong guess is %s, and the right one %s", wrong, right)
	}
	s.Node.Now = s.Node.Now.Add(model.GuessWindow)
	s.Wait(time.Minute)
	if got := s.disk(files{"password": "right"}); got != api.OK {
		t.Errorf("a day later: %s", got)
	}
}

func TestVariablesFromASecret(t *testing.T) {
	one, two := files{"PASSWORD": "one"}, files{"PASSWORD": "two"}
	const before, after = -time.Minute, time.Second
	for name, c := range map[string]struct {
		// has is the process's environment, and key the variable's, or "" for envFrom.
		has, data    files
		key, version string
		written      time.Duration
		want         api.State
	}{
		"unchanged since the start":            {nil, one, "", "50", before, api.OK},
		"started within a second of the write": {one, one, "", "50", -time.Second, api.OK},
		"the kubelet gave it an old copy":      {one, two, "", "50", before, api.Unknown},
		"its launcher unset the variable":      {files{"PWD": "/"}, one, "", "50", before, api.OK},
		"changed":                              {one, two, "", "200", after, api.Failed},
		"changed, in a process like nginx":     {nil, two, "", "200", after, api.Unknown},
		"another key changed":                  {one, files{"PASSWORD": "one", "B": "2"}, "PASSWORD", "200", after, api.OK},
		"a key was added":                      {one, files{"PASSWORD": "one", "B": "2"}, "", "200", after, api.Failed},
		"a key was removed, which has no time": {files{"PASSWORD": "one", "B": "2"}, one, "", "200", before, api.Unknown},
	} {
		s := newSecretPod(one, func(spec *fact.PodSpec) {
			spec.Containers[0].Env = []fact.EnvSource{{Ref: secretRef, Key: c.key, Name: c.key}}
		})
		s.c.Variables = map[string]digest.Pair{}
		for name, value := range c.has {
			s.c.Variables[name] = enginetest.Key.Both([]byte(value))
		}
		s.Look()
		d := s.offer(c.data, c.version, s.c.StartedAt.Add(c.written))
		if hop := d.Hops.Container; !d.Env || hop.State != c.want || hop.Stuck != (c.want == api.Failed) {
			t.Errorf("%s: got %+v, want %s", name, hop, c.want)
		}
	}
}

func TestVariablesOverSeveralReleases(t *testing.T) {
	both := files{"USER": "ann", "PASSWORD": "one"}
	s := newSecretPod(both, func(spec *fact.PodSpec) { spec.Containers[0].Env = []fact.EnvSource{{Ref: secretRef}} })
	s.c.Variables = map[string]digest.Pair{
		"USER":     enginetest.Key.Both([]byte("ann")),
		"PASSWORD": enginetest.Key.Both([]byte("one")),
	}
	s.Look()
	before := s.c.StartedAt.Add(-time.Minute)
	for _, step := range []struct {
		name, version string
		data          files
		written       time.Time
		want          api.State
	}{
		{"the first release", "50", both, before, api.OK},
		{"a new label", "200", both, s.Now(), api.OK},
		{"a key less", "201", files{"USER": "ann"}, before, api.Failed},
	} {
		if hop := s.offer(step.data, step.version, step.written).Hops.Container; hop.State != step.want {
			t.Errorf("%s: got %+v, want %s", step.name, hop, step.want)
		}
	}
}

func TestAConfigMapBesideASecretIsAwaited(t *testing.T) {
	s := newSecretPod(files{"conf": "1", "password": "one"}, func(spec *fact.PodSpec) {
		spec.Volumes["db"] = []fact.Projection{{Ref: enginetest.Ref("app")}, {Ref: secretRef}}
	})
	s.Object("app", "uid", false, files{"conf": "1"})
	s.Object("app", "uid", false, files{"conf": "2"})
	disk := func() api.State {
		return s.Engine.Snapshot(report.Request{Deliveries: true, Object: "configmap/app"}).Deliveries[0].Hops.Disk.State
	}
	before := disk()
	s.v.Write(files{"conf": "2", "password": "one"})
	if s.Look(); before != api.Pending || disk() != api.OK {
		t.Errorf("got %s, and after the swap %s", before, disk())
	}
}

func TestDigestsStandInForAnObjectWithoutRoom(t *testing.T) {
	onDisk := files{"password": "one"}
	s := newSecretPod(onDisk, asItIs, func(config *model.Config) { config.CompareSecrets = true })
	s.Send(fact.WatchState{Resource: fact.Objects, Ref: secretRef, Problem: "no room", Refused: true})
	if same, other := s.disk(onDisk), s.disk(files{"password": "two"}); same != api.OK || other != api.Pending {
		t.Errorf("got %s for the same bytes, and %s for others", same, other)
	}
}

func TestAnotherManagersLabelLeavesVariablesCurrent(t *testing.T) {
	one := files{"PASSWORD": "one"}
	source := fact.EnvSource{Ref: secretRef, Key: "PASSWORD", Name: "PASSWORD"}
	for dataAge, want := range map[time.Duration]api.State{time.Hour: api.OK, 0: api.Unknown} {
		s := newSecretPod(one, func(spec *fact.PodSpec) { spec.Containers[0].Env = []fact.EnvSource{source} })
		now := s.Now()
		d := s.offer(one, "200", now, func(d *api.Digests) { d.DataWrittenAt = now.Add(-dataAge) })
		if d.Hops.Container.State != want {
			t.Errorf("with data %v old: got %+v, want %s", dataAge, d.Hops.Container, want)
		}
	}
}

func TestALaterSourceOverridesOnlyItsOwnKeys(t *testing.T) {
	for key, want := range map[string]api.State{"HOST": api.Failed, "PASSWORD": api.OK} {
		s := newSecretPod(nil, func(spec *fact.PodSpec) {
			spec.Containers[0].Env = []fact.EnvSource{{Ref: secretRef}, {Ref: enginetest.Ref("app")}}
		})
		s.Object("app", "uid", false, files{key: "one"})
		s.c.Variables = map[string]digest.Pair{"PASSWORD": enginetest.Key.Both([]byte("one"))}
		s.Look()
		if hop := s.offer(files{"PASSWORD": "two"}, "200", s.Now()).Hops.Container; hop.State != want {
			t.Errorf("beside %s: got %+v, want %s", key, hop, want)
		}
	}
}

func TestVariablesOfAFinishedInitContainer(t *testing.T) {
	for name, c := range map[string]struct {
		mounts, version string
		written         time.Duration
		want            api.State
	}{
		"a migration":           {"other", "200", time.Minute, api.Unused},
		"unchanged":             {"work", "50", -time.Minute, api.OK},
		"may have rendered one": {"work", "200", time.Minute, api.Unknown},
	} {
		started := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
		s := newSecretPod(nil, func(spec *fact.PodSpec) {
			spec.Containers[0].Mounts = []fact.MountHint{{Volume: "work"}}
			spec.Containers = append(spec.Containers, fact.ContainerSpec{
				Name: "init", Init: true, Done: true, StartedAt: started,
				Mounts: []fact.MountHint{{Volume: c.mounts}}, Env: []fact.EnvSource{{Ref: secretRef}},
			})
		})
		d := s.offer(files{"PASSWORD": "two"}, c.version, started.Add(c.written))
		if d.Container != "init" || d.Hops.Container.State != c.want {
			t.Errorf("%s: got %+v, want %s", name, d, c.want)
		}
	}
}
