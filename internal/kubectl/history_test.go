package kubectl

import (
	"regexp"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/gate"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/fake"
)

func TestHistoryOfPodsThatAreGone(t *testing.T) {
	c := fake.NewCluster(t, Run)
	at := func(seconds time.Duration) time.Time {
		return time.Date(2020, 1, 1, 3, 0, 0, 0, time.UTC).Add(seconds * time.Second)
	}
	record := func(pod string) api.Record {
		return api.Record{Namespace: "shop", Pod: pod, PodUID: pod, Workload: "deployment/web", Volume: "config"}
	}
	change := func(pod string, after time.Duration, reads ...api.Reaction) api.Record {
		r := record(pod)
		r.Rollout = &api.Rollout{
			Objects: []api.ObjectVersion{
				fake.Version,
			},
			Writes:      []api.Write{{Object: "configmap/app", Manager: "helm", At: at(0)}},
			RequestedAt: at(1),
			StartedAt:   at(after),
			SwappedAt:   at(after),
			MountedAt:   at(after + 1),
			ChangedKeys: []string{"app.yaml"},
			Reads:       reads,
		}
		return r
	}
	missed, f := record("web-b"), fake.MissedReload("web-b")
	f.Since = at(20)
	missed.Finding, missed.EndedAt = &f, at(900)
	c.AddNode("n0", agents.Answer{History: []api.Record{change("web-a", 50, api.Reaction{At: at(52)})}})
	c.AddNode("n1", agents.Answer{History: []api.Record{change("web-b", 20), missed}})

	expectOutput(t, regexp.MustCompile(`\d+ days`).ReplaceAllString(c.Run("status deployment/web", 0), "long"), `
deployment/web (namespace shop) is not running. The agents remember 3 events.

Rollout of volume config, long ago
  On disk in 2 pods, read in 1. These are the times of web-b, on node n1.
  03:00:00.000Z  +0s   helm wrote configmap/app
  03:00:01.000Z  +1s   changed in the API: configmap/app@7
  03:00:20.000Z  +20s  the kubelet began to write
  03:00:20.000Z  +20s  on disk; changed keys: app.yaml
  03:00:21.000Z  +21s  seen in the container's mount

Ended warning ReloadMissed/Notified, from 1 Jan 03:00:20Z to 1 Jan 03:15:00Z
  In web-b/main, on node n1.
  It has not opened the new app.yaml.
`)
	c.Run("status pod/web-b -o json", 0, `"history"`, `"endedAt"`, `"manager": "helm"`)
	c.Run("status pod/web-c", gate.ExitError, "no agent remembers it")
	c.Run("status deployment/other", gate.ExitError, "deployment/other")

	successor := c.AddReplica("web-b", "n2", fake.OK, fake.OK)
	successor.OwnerReferences = []metav1.OwnerReference{{Kind: "StatefulSet", Name: "web", Controller: new(true)}}
	c.Run("status pod/web-b", 0, "Ended warning ReloadMissed/Notified", "on node n1")
	successor.Spec.NodeName = ""
	c.Run("status pod/web-b", 0, "Ended warning ReloadMissed/Notified")
}

func TestStatusOfATargetInEveryNamespace(t *testing.T) {
	c := fake.NewCluster(t, Run)
	c.AddReplica("web-0", "n0", fake.OK, fake.OK)
	c.Pods[0].Spec.Volumes = nil // the agent's
	c.Run("status configmap/app -A -n other", 0, "configmap/app in shop")
	c.Run("status configmap/absent -A", gate.ExitError, "no namespace has a live pod")
}
