//go:build linux

package cases

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/mountsight/mountsight/internal/view/audit"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

func (s *scene) onChange(want api.OnChange, because string) {
	s.Helper()
	s.agent.WaitDelivery(s, s.pod.Name, "config", "app", func(d api.Delivery) error {
		if d.OnChange != want || !strings.Contains(d.OnChangeReason, because) {
			return fmt.Errorf("want %s, because of %q", want, because)
		}
		return nil
	})
}

func TestPollingWithStat(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	loop := func(command string) []string { return sim.Shell("while sleep 1; do " + command + " /config/k; done") }
	programs := []struct {
		command []string
		want    api.OnChange
		because string
	}{
		{sim.App("poll-stat", "/config/k"), api.Watches, "with stat"},
		{sim.App("poll-link", "/config/k"), api.Broken, "symbolic link"},
		// coreutils calls statx.
		{loop("stat -L -c %Y"), api.Watches, "with stat"},
		{loop("stat -c %Y"), api.Broken, "symbolic link"},
	}
	var scenes []*scene
	for _, program := range programs {
		s := n.scene(t)
		s.start("app", s.volume(sim.ConfigMap, k("one")), program.command...)
		scenes = append(scenes, s)
	}
	// The calls just after an update do not count, and must not use up the kernel's reports.
	updated := n.scene(t)
	v := updated.volume(sim.ConfigMap, k("one"))
	updated.pod.Run(t, "poll-link", v)
	n.start(t)
	updated.seen(v)
	updated.swap(v, k("two"))
	updated.onChange(api.Broken, "symbolic link")
	for i, program := range programs {
		scenes[i].onChange(program.want, program.because)
	}
}

func TestWhatAChangeBeforeTheAgentLeftBehind(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	old, oldEnd := certificate(t, 0.5)
	renewed, _ := certificate(t, 0)
	scenes, volumes := map[string]*scene{}, []*sim.Volume{}
	for _, mode := range []string{"hold", "watch-once", "rearm", "read-once"} {
		s := n.scene(t)
		v := s.volume(sim.Secret, k(old))
		s.pod.Run(t, mode, v)
		s.allow(api.WatchIneffective)
		scenes[mode], volumes = s, append(volumes, v)
	}
	unchanged := n.scene(t)
	unchanged.pod.Run(t, "watch-dir", unchanged.volume(sim.ConfigMap, k("one")))
	// A process's start is known only to 10 ms, which a whole scan outlasts.
	agenttest.Run(t, n.Config(), "scan")
	for _, v := range volumes {
		v.Update(t, k(renewed))
	}

	var scan struct{ Audit []audit.Item }
	agenttest.Must(t, json.Unmarshal([]byte(agenttest.Run(t, n.Config(), "scan", "-o", "json").Stdout), &scan))
	answers := map[string]string{}
	for _, item := range scan.Audit {
		answers[item.Workload] = fmt.Sprint(item.Current, " ", item.OnChange)
	}
	for s, want := range map[*scene]string{unchanged: "yes watches", scenes["hold"]: "no broken", scenes["rearm"]: "unknown watches"} {
		if got := answers["pod/"+s.pod.Name]; got != want {
			t.Errorf("scan says %q, want %q, in %+v", got, want, scan.Audit)
		}
	}

	n.start(t)
	scenes["watch-once"].onChange(api.Broken, "no watch left")
	scenes["rearm"].onChange(api.Watches, "watches the file")
	scenes["hold"].opens(api.ReloadMissed, api.HoldsOldFile, api.Info)
	scenes["read-once"].opens(api.ReloadMissed, api.NotOpened, api.Info)
	n.agent.WaitMetric(t, float64(oldEnd.Unix()), "mountsight_certificate_in_use_expiry_timestamp_seconds",
		"pod="+scenes["hold"].pod.Name, "stale=true")
}

func TestBadDigestsAreRefusedUnquoted(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for body, want := range map[string]string{
		`{"items": "canary"}`: "not JSON",
		`{"items": [{"namespace": "a", "uid": "b", "object": "secret/c", "sha256": {"k": "canary00"}}]}`: "no SHA-256",
		`{"items": [{"object": "` + strings.Repeat("canary", 1<<20) + `"}]}`:                             "over 4194304 bytes",
	} {
		response, err := http.Post("http://"+n.agent.APIAddress+api.DeliveriesPath, "application/json",
			strings.NewReader(body))
		agenttest.Must(t, err)
		answer, _ := io.ReadAll(response.Body) // a short one fails below
		response.Body.Close()
		if response.StatusCode != http.StatusBadRequest || !strings.Contains(string(answer), want) ||
			strings.Contains(string(answer), "canary") {
			t.Errorf("status %d: %.200s", response.StatusCode, answer)
		}
	}
}
