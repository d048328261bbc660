//go:build e2e

package e2e

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/pkg/client"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
)

var (
	allPrograms     = flag.Bool("programs.all", false, "run every row of TestPrograms, not only the quick ones")
	updatePrograms  = flag.Bool("programs.update", false, "write the results into docs/programs.md")
	explainPrograms = flag.Bool("programs.explain", false, "on a wrong verdict, print all that wait and status say")
)

// The exit codes of kubectl mountsight wait.
const (
	gateReached = 0
	gateStopped = 1
	gateUnknown = 3
)

// applyTime is how long a program may take from reading a file to serving it.
const applyTime = 5 * time.Second

// The gate's timeouts: with the edit, and once the change has arrived.
const firstTimeout, secondTimeout = 90 * time.Second, 20 * time.Second

// TestPrograms compares the plugin's verdict with what real programs serve.
// See docs/programs.md.
func TestPrograms(t *testing.T) {
	agenttest.NeedRoot(t)
	rows := programRows()
	if *allPrograms {
		buildGoPrograms(t)
	} else {
		rows = slices.DeleteFunc(rows, func(row programRow) bool { return !row.quick })
	}
	node := sharedNode(t)
	installChart(t, node, gateValues)
	t.Cleanup(func() { uninstallChart(t, node) })
	plugin := newKubectlPlugin(&scene{Namespace: node.Namespace(t), t: t})
	agent := chartAgent(t, node)

	// The rows mostly wait, so they all start at once, whatever -parallel says. No
	// change is made until all have started, as starting takes the whole machine.
	results := make([]programResult, len(rows))
	var starting, running sync.WaitGroup
	starting.Add(len(rows))
	for i, row := range rows {
		running.Go(func() {
			started := sync.OnceFunc(starting.Done)
			defer started()
			t.Run(row.program.id+"/"+row.id, func(t *testing.T) {
				defer started()
				results[i] = programResult{row: row, version: row.program.version(t)}
				s := &scene{Namespace: node.Namespace(t), t: t}
				trial := &programTrial{kubectlPlugin: *plugin, row: row, api: agent, on: labNode{node}}
				trial.scene = s
				trial.start()
				started()
				starting.Wait()
				defer trial.takeTurn()()
				results[i].changes = trial.changes()
			})
		})
	}
	running.Wait()

	t.Log("\n" + programTable(results))
	if *updatePrograms {
		writeProgramTable(t, "results", programTable(results), !slices.ContainsFunc(results, programResult.incomplete))
	}
}

const chartAPI = "http://127.0.0.1:9754"

// chartAgent asks the chart's agent, which is on the node's network.
func chartAgent(t *testing.T, node *lab.Node) *client.Client {
	transport := &http.Transport{DialContext: node.Dial}
	t.Cleanup(transport.CloseIdleConnections)
	return client.New(chartAPI, &http.Client{Transport: transport})
}

// programTrial is one row while it runs.
type programTrial struct {
	kubectlPlugin
	row programRow
	api *client.Client
	on  programNode
	pod *corev1.Pod
}

func (p *programTrial) start() {
	p.Apply(configMap(programName, p.row.keys(p.t, firstVersion)))
	p.pod = p.row.pod(p.scene)
	p.pod.Spec.NodeName = p.on.nodeName()
	p.Start(p.pod)
	agenttest.Within(p.t, lab.Patience, func() error {
		for _, c := range p.pod.Spec.Containers {
			watches := strings.Contains(strings.Join(c.Command, " "), "inotifywait")
			if watches && !strings.Contains(p.Logs(p.pod.Name, c.Name), "Watches established") {
				return fmt.Errorf("container %s has not set its watch", c.Name)
			}
		}
		return nil
	})
	if got := p.served(); got != firstVersion {
		p.t.Fatalf("the program starts with version %d", got)
	}
}

// turns bounds the rows that change at one time. With a gate running for every
// row, a helper in Java or Python gets too little CPU to reload within the grace.
var turns = make(chan struct{}, 12)

func (p *programTrial) takeTurn() (done func()) {
	if p.row.drains { // it only waits, and for longest
		return func() {}
	}
	turns <- struct{}{}
	return func() { <-turns }
}

func (p *programTrial) changes() (changes []programChange) {
	if p.row.onDemand {
		p.sendTraffic() // requests only at its start would look like loading
	}
	for change, want := range p.row.truth {
		changes = append(changes, p.change(firstVersion+1+change, want))
	}
	return changes
}

// change makes one edit, runs the gate at once as a pipeline would, and then
// asks the program.
func (p *programTrial) change(version int, want programTruth) (c programChange) {
	if p.row.drains {
		c = p.changeWhileDraining(version)
	} else {
		c = p.changeAtRest(version, want)
	}
	if len(c.faults) > 0 {
		p.t.Errorf("change %d: %s\n%s", version-firstVersion, strings.Join(c.faults, "; "), p.explain(c))
	}
	return c
}

func (p *programTrial) changeAtRest(version int, want programTruth) programChange {
	keys := p.edit(version)
	c := programChange{truth: want, first: p.gate(firstTimeout)}
	current := func() bool { return p.served() == version }
	passedEarly := c.first.code == gateReached && !p.holdsWithin(applyTime, current)
	p.requireTruth(keys, version, want)

	// The verdict must last, now that every grace has run out.
	if c.truth == servesCurrent {
		c.second = p.gate(secondTimeout)
		c.faults = p.judgeCurrent(c, passedEarly)
	} else {
		c.second = p.gate(0)
		c.faults = p.judgeStale(c)
	}
	return c
}

// edit gives the ConfigMap a version, and returns its keys.
func (p *programTrial) edit(version int) data {
	keys := p.row.keys(p.t, version)
	p.Apply(configMap(programName, keys))
	if p.row.restarts {
		p.awaitKeys(keys)
		p.restartContainer(p.pod)
	}
	return keys
}

func (p *programTrial) awaitKeys(keys data) {
	for key, value := range keys {
		agenttest.Within(p.t, lab.Patience, func() error {
			got, err := p.on.readFile(p.t, path.Join(volumeDir(p.pod, "config"), key))
			if err == nil && strings.TrimSpace(got) != strings.TrimSpace(value) {
				err = fmt.Errorf("key %s is %.40q on disk, want %.40q", key, got, value)
			}
			return err
		})
	}
}

// requireTruth ends the test unless the program, after the graces, shows what the row was written to produce.
func (p *programTrial) requireTruth(keys data, version int, want programTruth) {
	p.outlastGraces(keys)
	if truth := programTruth(p.served() == version); truth != want {
		p.t.Fatalf("the set-up does not work: version %d should leave the program %s\n%s", version, want, p.podLogs())
	}
}

func (p *programTrial) gate(timeout time.Duration) gateAnswer {
	code, output := p.run("wait configmap/" + programName + " --settle=0 --timeout=" + p.on.allow(timeout).String())
	return gateAnswer{code, output}
}

// served asks the program which version it has. It may be starting or reloading.
func (p *programTrial) served() int {
	var version int
	var err error
	answers := func() bool {
		version, err = p.row.ask(p)
		return err == nil
	}
	if !p.holdsWithin(lab.Patience, answers) {
		p.t.Fatalf("the program does not answer: %v\n%s", err, p.podLogs())
	}
	return version
}

// holdsWithin is a wait whose failure is a result, and does not end the test.
func (p *programTrial) holdsWithin(limit time.Duration, holds func() bool) bool {
	check := func(context.Context) (bool, error) { return holds(), nil }
	return wait.PollUntilContextTimeout(p.t.Context(), 250*time.Millisecond, p.on.allow(limit), true, check) == nil
}

// outlastGraces returns once the keys have been on the node's disk for so long
// that the program has reloaded if it ever will, and any finding has opened.
func (p *programTrial) outlastGraces(keys data) {
	const secondLook = 2 * time.Second
	p.awaitKeys(keys)
	end := p.on.modTime(p.t, path.Join(volumeDir(p.pod, "config"), "..data")).Add(p.on.allow(graceReload + secondLook))
	agenttest.Within(p.t, lab.Patience, func() error {
		volumes, err := p.api.Volumes(p.t.Context(), client.Filter{Namespace: p.Name})
		synced := func(v api.Volume) bool { return v.Name == "config" && v.LastSync.After(end) }
		if err == nil && !slices.ContainsFunc(volumes.Items, synced) {
			return fmt.Errorf("the agent has seen no sync after %v", end)
		}
		return err
	})
}

func (p *programTrial) podLogs() string {
	var logs strings.Builder
	for _, c := range p.pod.Spec.Containers {
		fmt.Fprintf(&logs, "$ kubectl logs -c %s\n%s", c.Name, p.Logs(p.pod.Name, c.Name))
	}
	return logs.String()
}
