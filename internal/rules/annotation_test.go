package rules_test

import (
	"testing"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/pkg/api"
)

func TestIgnoreAnnotation(t *testing.T) {
	ignoring := func(annotation string) func(scene) {
		return func(s scene) {
			s.pod.Declare(func(spec *fact.PodSpec) { spec.Ignore = annotation })
			s.v.Stalled = true
		}
	}
	inNamespace := func(name, annotation string) func(scene) {
		return func(s scene) {
			s.Send(fact.Namespace{Name: name, Ignore: annotation})
			s.v.Stalled = true
		}
	}
	const accepted, open, reported = "SyncStalled/Unknown info", "SyncStalled/Unknown", "IgnoreUnknown info, SyncStalled/Unknown"
	run(t, []row{
		{name: "reason", play: ignoring("WatchLost, SyncStalled"), want: accepted},
		{name: "reason and volume", play: ignoring("SyncStalled/conf\r\n"), want: accepted},
		{name: "reason and cause", play: ignoring("SyncStalled/Unknown"), want: accepted},
		{name: "another cause", play: ignoring("SyncStalled/KubeletDown"), want: open},
		{name: "no such volume", play: ignoring("SyncStalled/tls"), want: reported, says: "SyncStalled/tls"},
		{name: "no such reason", play: ignoring("Sync"), want: reported, says: "nothing: Sync."},
		{name: "on the namespace", play: inNamespace("ns", "SyncStalled,WatchLost/tls"), want: accepted},
		{name: "on another namespace", play: inNamespace("other", "SyncStalled"), want: open},
		{name: "misspelt there", play: inNamespace("ns", "SyncStalled/unknown"), want: reported, says: "namespace ns"},
	}, enginetest.WithAPI)
}

func TestANamespaceOpensTheGate(t *testing.T) {
	s := newScene(enginetest.WithAPI)
	s.c.Read(s.v, "k")
	s.Send(fact.Namespace{Name: "ns", Ignore: "ReloadMissed"})
	s.Object("conf", "one", false, second)
	s.swap(second)
	if verdict := s.Verdict("conf"); verdict.State != api.Pending || !verdict.Accepted {
		t.Errorf("want it behind and accepted: %+v", verdict)
	}
}

func TestAnAcceptedMissingKeyOpensTheGateAtOnce(t *testing.T) {
	s := newScene(enginetest.WithAPI)
	s.project(false, fact.Item{Key: "k", Path: "k"}, fact.Item{Key: "other", Path: "other"})
	s.Send(fact.Namespace{Name: "ns", Ignore: "VolumeStale/MissingKey"})
	s.Object("conf", "one", false, files{"k": "1"})
	if hop := s.Snapshot().Deliveries[0].Hops.Disk; !hop.Stuck || !hop.Accepted {
		t.Errorf("want it stuck and accepted: %+v", hop)
	}
}
