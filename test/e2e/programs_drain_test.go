//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
)

const (
	endlessPage = "/endless"
	endlessURL  = "http://127.0.0.1:8080" + endlessPage
	// drainTimeout is for a gate that has to run out. It leaves room for the kubelet and the grace.
	drainTimeout = 45 * time.Second
)

// download is a response that keeps one worker alive.
type download struct {
	body  io.Closer
	ended chan struct{}
}

// startDownload returns once a worker that has this version is sending.
func (p *programTrial) startDownload(version int) *download {
	web := http.Client{Transport: &http.Transport{DialContext: p.dial, DisableKeepAlives: true}}
	response, err := web.Get(endlessURL) //nolint:bodyclose // the clean-up does
	agenttest.Must(p.t, err)
	d := &download{body: response.Body, ended: make(chan struct{})}
	p.t.Cleanup(d.stop)
	go func() {
		defer close(d.ended)
		_, _ = io.Copy(io.Discard, response.Body) // any end is too early, and requireRunning reports it
	}()
	if mark := response.Header.Get("Mark"); mark != versionMark(version) {
		p.t.Fatalf("the set-up does not work: the download is %s, from %q", response.Status, mark)
	}
	return d
}

func (d *download) stop() { d.body.Close() }

func (p *programTrial) requireRunning(d *download) {
	select {
	case <-d.ended:
		p.t.Fatalf("the set-up does not work: the download has ended\n%s", p.podLogs())
	default:
	}
}

// changeWhileDraining is change while an old worker finishes a response. The
// first gate must wait for that worker, and the second runs once it is free to end.
func (p *programTrial) changeWhileDraining(version int) programChange {
	d := p.startDownload(version - 1)
	keys := p.edit(version)
	c := programChange{truth: servesCurrent, first: p.gate(drainTimeout)}
	p.requireTruth(keys, version, servesCurrent)
	p.requireRunning(d)
	c.faults = p.judgeDraining(c.first)

	d.stop()
	if c.second = p.gate(secondTimeout); c.second.code != gateReached {
		c.faults = append(c.faults, "should be 0 once the worker has ended")
	}
	for _, reason := range p.alarms() {
		c.faults = append(c.faults, fmt.Sprintf("false `%s`", reason))
	}
	return c
}

func (p *programTrial) judgeDraining(answer gateAnswer) []string {
	switch {
	case answer.code == gateReached:
		return []string{"false pass"}
	case answer.code != gateStopped || !strings.Contains(answer.output, "timed out"):
		return []string{"should wait"}
	}
	faults := p.judgeNames(answer)
	if !slices.ContainsFunc(p.findings(), func(f api.Finding) bool { return kindOf(f) == p.row.finding }) {
		faults = append(faults, fmt.Sprintf("no `%s`", p.row.finding))
	}
	return faults
}
