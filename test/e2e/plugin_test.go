//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/mountsight/mountsight/internal/view/audit"
	"github.com/mountsight/mountsight/internal/view/terminal"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
)

// kubectlPlugin runs "kubectl mountsight" in a scene's namespace.
type kubectlPlugin struct {
	*scene
	dir, kubeconfig string
}

func newKubectlPlugin(s *scene) *kubectlPlugin {
	s.Node.Grant(
		s.t,
		pipeline,
		rbacv1.PolicyRule{
			APIGroups: []string{""},
			Resources: []string{"configmaps", "secrets", "pods"},
			Verbs:     []string{"get"},
		},
		rbacv1.PolicyRule{APIGroups: []string{"apps"}, Resources: []string{"deployments"}, Verbs: []string{"get"}},
		rbacv1.PolicyRule{APIGroups: []string{"batch"}, Resources: []string{"jobs"}, Verbs: []string{"get"}},
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods", "nodes"}, Verbs: []string{"list"}},
	)
	return &kubectlPlugin{
		s,
		filepath.Dir(agenttest.Build(s.t, "cmd/kubectl-mountsight")),
		s.Node.KubeconfigFor(s.t, pipeline),
	}
}

// run returns the plugin's exit code and all that it printed.
func (k *kubectlPlugin) run(args string) (int, string) {
	k.t.Helper()
	var out strings.Builder
	code := k.exit(k.command(&out, &out, "kubectl", strings.Fields("mountsight "+args)...))
	return code, out.String()
}

// command has the plugin on its PATH, and ends in the scene's namespace.
func (k *kubectlPlugin) command(stdout, stderr io.Writer, name string, args ...string) *exec.Cmd {
	cmd := k.Node.Command(name, append(args, "-n", k.Name)...)
	cmd.Env = append(cmd.Env, "PATH="+k.dir+":"+filepath.Dir(k.Node.Command("kubectl").Path)+":"+os.Getenv("PATH"),
		"KUBECONFIG="+k.kubeconfig)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	return cmd
}

func (k *kubectlPlugin) exit(cmd *exec.Cmd) int {
	k.t.Helper()
	agenttest.Must(k.t, k.Node.Launch(cmd))
	if err := cmd.Wait(); !errors.As(err, new(*exec.ExitError)) {
		agenttest.Must(k.t, err)
	}
	return cmd.ProcessState.ExitCode()
}

// expect also requires the output to fit a terminal. A part may be folded over lines.
func (k *kubectlPlugin) expect(code int, args string, parts ...string) string {
	k.t.Helper()
	got, out := k.run(args)
	k.t.Logf("$ kubectl mountsight %s\n%s", args, out)
	if got != code {
		k.t.Fatalf("exit %d, want %d", got, code)
	}
	requireContains(k.t, strings.Join(strings.Fields(out), " "), parts...)
	for line := range strings.Lines(out) {
		if utf8.RuneCountInString(line) > terminal.Width+1 && code != 2 && !strings.Contains(args, "json") {
			k.t.Errorf("the line is too long: %s", line)
		}
	}
	return out
}

// awaitItems runs a command with -o json until check accepts its items.
func awaitItems[Item audit.Item | api.Certificate](k *kubectlPlugin, command string, check func([]Item) error) []Item {
	k.t.Helper()
	var list struct{ Items []Item }
	agenttest.Within(k.t, lab.Patience, func() error {
		_, out := k.run(command + " -o json")
		list.Items = nil
		if err := json.Unmarshal([]byte(out), &list); err != nil || len(list.Items) == 0 {
			return fmt.Errorf("no items in: %s", out)
		} else if err := check(list.Items); err != nil {
			return fmt.Errorf("%w, in: %s", err, out)
		}
		return nil
	})
	return list.Items
}

func (k *kubectlPlugin) awaitAudit(check func([]audit.Item) error) []audit.Item {
	k.t.Helper()
	return awaitItems(k, "audit", check)
}

// awaitOutput runs a command until it prints every part, however that is folded.
func (k *kubectlPlugin) awaitOutput(args string, parts ...string) {
	k.t.Helper()
	var out string
	agenttest.Within(k.t, sitePatience, func() error {
		_, out = k.run(args)
		unfolded := strings.Join(strings.Fields(out), " ")
		if slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(unfolded, part) }) {
			return fmt.Errorf("want %q in:\n%s", parts, out)
		}
		return nil
	})
	k.t.Logf("$ kubectl mountsight %s\n%s", args, out)
}
