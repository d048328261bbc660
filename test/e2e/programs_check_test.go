//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/check"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
)

// TestProgramsUnderCheck gives each program to "mountsight check", as nobody and with no agent. Its verdict
// must be the one that TestPrograms requires of the agent. It leaves out the rows that cannot be one command.
func TestProgramsUnderCheck(t *testing.T) {
	if !*allPrograms {
		t.Skip("run it with make e2e-programs")
	}
	buildGoPrograms(t)
	node := sharedNode(t)
	for _, row := range programRows() {
		if !row.isOneCommand() {
			continue
		}
		t.Run(row.program.id+"/"+row.id, func(t *testing.T) {
			t.Parallel()
			result := (&scene{Namespace: node.Namespace(t), t: t}).check(row)
			if result.Followed != (row.truth == followsBoth && !row.drains) {
				t.Fatalf("the program is %v, and check says %+v", row.truth, result)
			}
			has := func(want func(api.Finding) bool) bool { return slices.ContainsFunc(result.Items, want) }
			if row.blames != "" &&
				!has(func(f api.Finding) bool { return f.Process != nil && f.Process.Name == row.blames }) ||
				row.finding != "" && !has(func(f api.Finding) bool { return kindOf(f) == row.finding }) ||
				row.warns != "" && !has(func(f api.Finding) bool { return f.Reason == row.warns }) {
				t.Errorf("the findings are not the agent's: %+v", result.Items)
			}
		})
	}
}

// isOneCommand is false for a row that needs an init container, a restart, a second UID or requests from outside.
func (row programRow) isOneCommand() bool {
	return row.initial == "" && !row.restarts && !row.otherUser && !row.onDemand
}

func (s *scene) check(row programRow) (result check.Result) {
	// A command gets the volume's own path. A file that names another key goes through a link.
	relink := strings.NewReplacer(configDir, "{}", "{}", "{ }")
	for name, version := range map[string]int{programName: firstVersion, "next": firstVersion + 1} {
		keys := row.keys(s.t, version)
		for key, value := range keys {
			keys[key] = strings.ReplaceAll(value, configDir, "/shared/volume")
		}
		s.Apply(configMap(name, keys))
	}
	script := "ln -s {} /shared/volume\n"
	if row.sidecar != "" {
		script += "(" + relink.Replace(row.sidecar) + ") &\n"
	}
	if row.drains {
		script += "until busybox wget -qO /dev/null " + endlessURL + "; do sleep 0.2; done &\n"
	}
	script += relink.Replace(row.command)
	flags := "-ojson --from=/config --to=/next"
	if row.slowStart {
		flags += " --settle=20s"
	}

	row.sidecar, row.copyOnly = "", false
	pod := row.pod(s)
	addVolume(pod, "next", fromConfigMap("next"))
	mountFromMachine(pod, map[string]string{"/opt/mountsight": agenttest.Binary(s.t)})
	pod.Spec.Containers[0].Command = []string{
		"dash", "-c", row.prepare + "/opt/mountsight check " + flags + ` -- dash -ec "$0" >/shared/result
			echo check has ended; exec sleep infinity`, script,
	}
	s.Start(pod)
	agenttest.Within(s.t, lab.Patience+2*time.Minute, func() error {
		if !strings.Contains(s.Logs(pod.Name, "app"), "check has ended") {
			return errors.New("check has not ended")
		}
		return nil
	})
	if err := json.Unmarshal([]byte(s.Exec(pod.Name, "cat /shared/result")), &result); err != nil {
		s.t.Fatalf("%v\n%s", err, s.Logs(pod.Name, "app"))
	}
	return result
}
