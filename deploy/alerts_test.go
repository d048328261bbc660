// Package deploy_test checks the chart, and that the alerts, the catalogue and
// the runbooks agree.
package deploy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
)

type rule struct {
	Alert, Record, Expr, For string
	KeepFiringFor            string `json:"keep_firing_for"`
	Labels, Annotations      map[string]string
}

type ruleFile struct {
	Groups []struct{ Rules []rule }
}

func (f ruleFile) alerts() map[string]rule {
	alerts := map[string]rule{}
	for _, group := range f.Groups {
		for _, r := range group.Rules {
			if r.Alert != "" {
				alerts[r.Alert] = r
			}
		}
	}
	return alerts
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	agenttest.Must(t, err)
	return string(content)
}

func shippedRules(t *testing.T) (f ruleFile) {
	t.Helper()
	agenttest.Must(t, yaml.Unmarshal([]byte(read(t, "alerts.yaml")), &f))
	return f
}

// runbooks returns each section's text by its heading.
func runbooks(t *testing.T) map[string]string {
	sections := map[string]string{}
	for _, section := range strings.Split(read(t, "../docs/runbooks.md"), "\n## ")[1:] {
		heading, body, _ := strings.Cut(section, "\n")
		sections[heading] = body
	}
	return sections
}

func TestEveryReasonHasItsRunbookAndAlert(t *testing.T) {
	alerts, sections := shippedRules(t).alerts(), runbooks(t)
	for _, d := range api.Catalogue() {
		section, found := sections[string(d.Reason)]
		if !found {
			t.Errorf("%s has no runbook", d.Reason)
		}
		for _, cause := range d.Causes {
			if !strings.Contains(section, "| `"+string(cause)+"` |") {
				t.Errorf("the runbook for %s lacks the cause %s", d.Reason, cause)
			}
		}
		if _, alerts := alerts["Mountsight"+string(d.Reason)]; alerts != (d.Worst != api.Info) {
			t.Errorf("%s is at worst %s, and has an alert: %v", d.Reason, d.Worst, alerts)
		}
	}
}

func TestAlertsAndRunbooksMatch(t *testing.T) {
	alerts, sections := shippedRules(t).alerts(), runbooks(t)
	for name, alert := range alerts {
		heading := strings.TrimPrefix(name, "Mountsight")
		if url := alert.Annotations["runbook_url"]; sections[heading] == "" ||
			!strings.HasSuffix(url, "/docs/runbooks.md#"+strings.ToLower(heading)) {
			t.Errorf("%s links %q, which is not its runbook", name, url)
		}
		if alert.Annotations["summary"] == "" || alert.Annotations["description"] == "" ||
			alert.Labels["severity"] == "" {
			t.Errorf("%s lacks a summary, a description or a severity", name)
		}
	}
	for heading, section := range sections {
		_, isAlert := alerts["Mountsight"+heading]
		if !isAlert &&
			!slices.ContainsFunc(api.Catalogue(), func(d api.Description) bool { return string(d.Reason) == heading }) {
			t.Errorf("the runbook %s is for no reason and no alert", heading)
		}
		for _, part := range []string{"**Meaning.**", "**Confirm.**", "**Fix.**"} {
			if !strings.Contains(section, part) {
				t.Errorf("the runbook %s lacks %s", heading, part)
			}
		}
	}
}

func TestEveryAlertFiresAndStaysQuiet(t *testing.T) {
	files, err := filepath.Glob("rules/*_test.yaml")
	agenttest.Must(t, err)
	var cases string
	for _, file := range files {
		cases += read(t, file)
	}
	for name := range shippedRules(t).alerts() {
		for _, want := range []string{name + " fires", name + " stays quiet"} {
			if !strings.Contains(cases, "- name: "+want+"\n") {
				t.Errorf("no promtool test is named %q", want)
			}
		}
	}
	promtool := exec.Command(agenttest.NeedProgram(t, "promtool"), append([]string{"test", "rules"}, files...)...)
	if out, err := promtool.CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, out)
	}
}
