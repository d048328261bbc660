//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mountsight/mountsight/internal/view/audit"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
)

// TestProgramsOlderThanTheAgent starts every program, and only then installs the chart.
// Here the gate may be unable to tell, but it may never be wrong.
func TestProgramsOlderThanTheAgent(t *testing.T) {
	agenttest.NeedRoot(t)
	buildGoPrograms(t)
	node, rows := sharedNode(t), programRows()
	plugin, agent := newKubectlPlugin(&scene{Namespace: node.Namespace(t), t: t}), chartAgent(t, node)

	lines, installed := make([]string, len(rows)), make(chan struct{})
	var starting, running sync.WaitGroup
	starting.Add(len(rows))
	for i, row := range rows {
		running.Go(func() {
			started := sync.OnceFunc(starting.Done)
			defer started()
			t.Run(row.program.id+"/"+row.id, func(t *testing.T) {
				defer started()
				trial := &programTrial{kubectlPlugin: *plugin, row: row, api: agent, on: labNode{node}}
				trial.scene = &scene{Namespace: node.Namespace(t), t: t}
				trial.start()
				started()
				<-installed
				defer trial.takeTurn()()
				onChange, code, truth := trial.auditAndChange()
				lines[i] = fmt.Sprintf("| `%s/%s` | `%s` | %s | %d |\n", row.program.id, row.id, onChange, truth, code)
			})
		})
	}
	starting.Wait()
	func() {
		defer close(installed)
		installChart(t, node, gateValues)
	}()
	t.Cleanup(func() { uninstallChart(t, node) })
	running.Wait()

	table := "| Row | `audit`: on change | Truth | Verdict |\n|---|---|---|---|\n" + strings.Join(lines, "")
	t.Log("\n" + table)
	if *updatePrograms {
		writeProgramTable(t, "older", table, !slices.Contains(lines, ""))
	}
}

func (p *programTrial) auditAndChange() (api.OnChange, int, programTruth) {
	if p.row.onDemand {
		p.sendTraffic()
	}
	items := p.awaitAudit(func(items []audit.Item) error {
		// The agent has only just started, and fetches the objects at a bounded rate.
		early := func(item audit.Item) bool {
			return item.OnChange == api.OnChangeUnknown || strings.Contains(item.Reason, "is being fetched")
		}
		if slices.ContainsFunc(items, early) {
			return errors.New("want an answer about the next change")
		}
		// The kernel counts repeated opens, and the agent learns of those only at its next scan.
		if p.row.onDemand && len(items) > 0 && items[0].OnChange != api.Watches {
			return fmt.Errorf("want the requests to have been counted: %+v", items)
		}
		return nil
	})
	for _, item := range items {
		if item.Current != api.Current {
			p.t.Errorf("nothing has changed, and the audit says %+v", item)
		}
	}
	// The worst container speaks for the pod.
	onChange := items[0].OnChange
	if p.row.truth[0] == servesCurrent && !p.row.restarts && onChange != api.Watches {
		p.t.Errorf("the program follows changes, and the audit says %+v", items)
	}

	timeout := firstTimeout
	if p.row.drains {
		timeout = drainTimeout
		defer p.requireRunning(p.startDownload(firstVersion))
	}
	keys, truth := p.edit(firstVersion+1), p.row.truth[0]
	answer := p.gate(timeout)
	p.requireTruth(keys, firstVersion+1, truth)
	alarms := slices.DeleteFunc(p.alarms(), func(reason api.Reason) bool { return reason == p.row.warns })
	switch {
	case (truth == servesStale || p.row.drains) && answer.code == gateReached:
		p.t.Errorf("a false pass:\n%s", answer.output)
	case truth == servesCurrent && (answer.code == gateStopped && !p.row.drains || len(alarms) > 0):
		p.t.Errorf("a false alarm %v:\n%s", alarms, answer.output)
	case answer.code == gateUnknown:
		p.t.Log(answer.output)
		requireContains(p.t, answer.output, "--for=container")
	}
	return onChange, answer.code, truth
}
