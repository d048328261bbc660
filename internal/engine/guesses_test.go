package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

func (s secretPod) useUpGuesses() {
	for i := range model.MaxGuesses {
		s.disk(files{"password": fmt.Sprint(i)})
	}
}

func TestOneChangeIsOneGuessInAnyNumberOfContainers(t *testing.T) {
	s := newSecretPod(nil, asItIs)
	pod, data := s.AddPod("worker"), files{}
	for i := range model.MaxGuesses + 2 {
		key := fmt.Sprint("k", i)
		pod.Start(key).Variables, data[key] = environment(files{key: "old " + key, "user": "ann"}), "new"
	}
	pod.Declare(func(spec *fact.PodSpec) {
		for i, c := range spec.Containers {
			spec.Containers[i].Env = sources{
				{Ref: secretRef, Key: c.Name, Name: c.Name}, {Ref: secretRef, Key: "user", Name: "user"},
			}
		}
	})
	data["user"] = "ann"
	s.Wait(time.Minute)
	if hop := s.offer(data, "200", s.Now()).Hops.Container; hop.State != api.Failed {
		t.Errorf("got %+v", hop)
	}
}

func TestVersionsThatNeverArriveCostOnlyTheOldValue(t *testing.T) {
	s := newSecretPod(files{"user": "ann", "password": "first"}, asItIs)
	for i := range 3 * model.MaxGuesses {
		if got := s.disk(files{"user": "ann", "password": fmt.Sprint("skipped ", i)}); got != api.Pending {
			t.Fatalf("change %d: %s", i, got)
		}
		s.v.Write(files{"user": "ann", "password": fmt.Sprint("arrived ", i)})
		s.Look()
	}
}

func TestAValueThatHasMatchedIsNotToldPastTheLimit(t *testing.T) {
	right := files{"password": "right"}
	s := newSecretPod(right, asItIs)
	before := s.disk(right)
	if s.useUpGuesses(); before != api.OK || s.disk(right) != api.Unknown {
		t.Errorf("got %s, and past the limit %s", before, s.disk(right))
	}
}

func TestARestartGivesNoNewGuesses(t *testing.T) {
	for _, sameBoot := range []bool{true, false} {
		s := newSecretPod(files{"password": "right"}, asItIs)
		revision := s.Node.Revision
		if s.useUpGuesses(); s.Node.Revision == revision {
			t.Error("the guesses would not be saved")
		}
		if err := s.Restart(s.Save(), sameBoot); err != nil {
			t.Fatal(err)
		}
		s.Wait(time.Minute)
		if old, fresh := s.disk(files{"password": "0"}), s.disk(files{"password": "x"}); old != api.Pending ||
			fresh != api.Unknown {
			t.Errorf("same boot %t: an earlier guess is %s, and a new one %s", sameBoot, old, fresh)
		}
	}
}
