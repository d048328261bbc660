//go:build linux

package cases

import (
	"encoding/json"
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
)

func TestHistoryOutlastsThePodAndTheAgent(t *testing.T) {
	t.Parallel()
	n, state := newNode(t), newStateDir(t)
	n.start(t, state.flag())
	s := n.scene(t)
	v, c := s.run("watch-dir-key")
	s.swap(v, k("two"))
	s.opens(api.ReloadMissed, api.Notified, api.Warning)
	c.Reload(t)
	s.clears(api.ReloadMissed)
	c.SignalAs(t, "runc", unix.SIGTERM) // or its end would be put down to the update
	s.end()
	n.agent.WaitMetric(t, 0, "mountsight_pods")
	n.agent.Stop(t)

	n.start(t, state.flag())
	body, err := n.agent.Get(n.agent.APIAddress, fmt.Sprint(api.HistoryPath, "?pod=", s.pod.Name))
	agenttest.Must(t, err)
	var list api.RecordList
	agenttest.Must(t, json.Unmarshal(body, &list))
	if len(list.Items) != 2 || list.Items[0].Rollout == nil || list.Items[1].Finding == nil {
		t.Fatalf("want a rollout and a finding: %s", body)
	}
	rollout, ended := list.Items[0].Rollout, list.Items[1]
	if len(rollout.Reads) != 1 || rollout.MountedAt.Before(rollout.SwappedAt) ||
		ended.Finding.Reason != api.ReloadMissed || ended.Interrupted || !ended.EndedAt.After(ended.Finding.Since) {
		t.Errorf("the history is wrong: %s", body)
	}
}
