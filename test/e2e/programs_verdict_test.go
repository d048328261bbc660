//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/pkg/client"
	"github.com/mountsight/mountsight/test/agenttest"
)

// programTruth is what a program itself shows after a change.
type programTruth bool

const (
	servesCurrent programTruth = true
	servesStale   programTruth = false
)

func (truth programTruth) String() string {
	if truth == servesCurrent {
		return "current"
	}
	return "stale"
}

// gateAnswer is one run of kubectl mountsight wait.
type gateAnswer struct {
	code   int
	output string
}

// programChange is the outcome of one edit.
type programChange struct {
	truth programTruth
	// first is the gate that starts with the edit, and second the one after the graces.
	first, second gateAnswer
	// faults are the ways in which mountsight was wrong.
	faults []string
}

func (p *programTrial) judgeCurrent(c programChange, passedEarly bool) (faults []string) {
	wantFirst := gateReached
	if p.row.onDemand {
		wantFirst = gateUnknown
	}
	switch {
	case passedEarly:
		faults = append(faults, "passed before the program had the change")
	case c.first.code == gateStopped || c.second.code == gateStopped:
		faults = append(faults, "false alarm")
	case c.first.code != wantFirst || c.second.code != gateReached:
		faults = append(faults, fmt.Sprintf("should be %s", exitCodes(wantFirst, gateReached)))
	}
	if p.row.onDemand && !strings.Contains(c.first.output, "--for=container") {
		faults = append(faults, "does not suggest `--for=container`")
	}

	if p.row.warns != "" && !p.holdsWithin(graceSync, func() bool { return slices.Contains(p.alarms(), p.row.warns) }) {
		faults = append(faults, fmt.Sprintf("no `%s`", p.row.warns))
	}
	for _, reason := range p.alarms() {
		if reason != p.row.warns {
			faults = append(faults, fmt.Sprintf("false `%s`", reason))
		}
	}
	return faults
}

func (p *programTrial) judgeStale(c programChange) (faults []string) {
	switch {
	case c.first.code == gateReached || c.second.code == gateReached:
		return []string{"false pass"}
	case c.first.code != gateStopped || c.second.code != gateStopped:
		return []string{"should be 1"}
	case strings.Contains(c.first.output, "timed out"):
		return []string{"timed out"}
	}
	named := c.first
	if p.row.stuck {
		named = c.second
	}
	if p.row.finding != "" && !strings.Contains(named.output, p.row.finding) {
		faults = append(faults, fmt.Sprintf("no `%s`", p.row.finding))
	}
	if p.row.warns != "" && !slices.Contains(p.alarms(), p.row.warns) {
		faults = append(faults, fmt.Sprintf("no warning `%s`", p.row.warns))
	}
	return append(faults, p.judgeNames(c.first)...)
}

func (p *programTrial) judgeNames(answer gateAnswer) (faults []string) {
	// The gate can end before the finding opens.
	named := func() bool { return p.findingNames(p.row.blames) }
	if p.row.blames != "" && (!strings.Contains(answer.output, p.row.blames) || !p.holdsWithin(applyTime, named)) {
		faults = append(faults, fmt.Sprintf("does not name `%s`", p.row.blames))
	}
	for _, word := range p.row.says {
		if !strings.Contains(answer.output, word) {
			faults = append(faults, fmt.Sprintf("does not say `%s`", word))
		}
	}
	return faults
}

func (p *programTrial) findings() []api.Finding {
	findings, err := p.api.Findings(p.t.Context(), client.Filter{Namespace: p.Name})
	agenttest.Must(p.t, err)
	return findings.Items
}

func kindOf(f api.Finding) string { return fmt.Sprint(f.Reason, "/", f.Cause) }

// findingNames reports whether a finding names a live process of that name. A
// helper that ran the same binary has the name too, but is gone.
func (p *programTrial) findingNames(name string) bool {
	return slices.ContainsFunc(p.findings(), func(f api.Finding) bool {
		if f.Process == nil || f.Process.Name != name {
			return false
		}
		comm, err := p.on.readFile(p.t, fmt.Sprintf("/proc/%d/comm", f.Process.PID))
		return err == nil && strings.TrimSpace(comm) == name
	})
}

// alarms returns the reason of every finding above info that has opened for the
// row, however briefly.
func (p *programTrial) alarms() (reasons []api.Reason) {
	for _, line := range p.findingsLogged() {
		if !strings.Contains(line, " severity=info ") {
			_, rest, _ := strings.Cut(line, " reason=")
			reason, _, _ := strings.Cut(rest, " ")
			reasons = append(reasons, api.Reason(reason))
		}
	}
	slices.Sort(reasons)
	return slices.Compact(reasons)
}

func (p *programTrial) findingsLogged() (lines []string) {
	pods := p.Node.Client.CoreV1().Pods(agentNamespace)
	agents, err := pods.List(p.t.Context(), metav1.ListOptions{LabelSelector: agentLabel})
	agenttest.Must(p.t, err)
	if len(agents.Items) != 1 || agents.Items[0].Status.ContainerStatuses[0].RestartCount > 0 {
		p.t.Fatalf("want one agent that never restarted, so that its log is whole: %v", agents.Items)
	}
	log, err := pods.GetLogs(agents.Items[0].Name, &corev1.PodLogOptions{}).DoRaw(p.t.Context())
	agenttest.Must(p.t, err)
	for line := range strings.Lines(string(log)) {
		if strings.Contains(line, `msg="finding opened"`) && strings.Contains(line, " namespace="+p.Name+" ") {
			lines = append(lines, line)
		}
	}
	return lines
}

func (p *programTrial) explain(c programChange) string {
	if !*explainPrograms {
		return c.first.output + "(-programs.explain prints more)"
	}
	_, status := p.run("status pod/" + p.pod.Name)
	return fmt.Sprintf("$ wait (exit %d)\n%s$ wait, after the graces (exit %d)\n%s$ status\n%s$ the agent's log\n%s",
		c.first.code, c.first.output, c.second.code, c.second.output, status, strings.Join(p.findingsLogged(), ""))
}

func exitCodes(first, second int) string {
	if first == second {
		return fmt.Sprint(first)
	}
	return fmt.Sprintf("%d, then %d", first, second)
}
