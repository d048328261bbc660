package released

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/mountsight/mountsight/internal/kubectl"
	"github.com/mountsight/mountsight/test/agenttest"
)

func runPlugin(t *testing.T, kubeconfig, commandLine string) agenttest.Result {
	t.Helper()
	var stdout, stderr strings.Builder
	args := append(strings.Fields(commandLine), "--kubeconfig="+kubeconfig)
	code := kubectl.Run(t.Context(), args, &stdout, &stderr)
	return agenttest.Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: code}
}

func TestPluginExitCodes(t *testing.T) {
	kubeconfig := startCluster(t)
	for _, line := range pinned(t, "plugin-exit-codes.txt") {
		commandLine, want, _ := strings.Cut(line, ": ")
		result := runPlugin(t, kubeconfig, commandLine)
		if strconv.Itoa(result.Code) != want {
			t.Errorf("kubectl mountsight %s exited %s, and now %d:\n%s%s",
				commandLine, want, result.Code, result.Stdout, result.Stderr)
		}
	}
}

func TestPluginFields(t *testing.T) {
	kubeconfig := startCluster(t)
	var facts []string
	for _, commandLine := range []string{
		"audit", "certs", "fix", "status -A", "status configmap/deaf", "status pod/deaf",
		"wait configmap/healthy --key app.yaml", "holders configmap/deaf",
	} {
		result := runPlugin(t, kubeconfig, commandLine+" -o json")
		if result.Code > 1 {
			t.Fatalf("%s -o json: %+v", commandLine, result)
		}
		var report json.RawMessage
		agenttest.Must(t, json.Unmarshal([]byte(result.Stdout), &report))
		facts = append(facts, valueFacts(t, strings.Fields(commandLine)[0], report)...)
	}
	requirePinned(t, "plugin-fields.txt", facts)
}
