//go:build linux

package main

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
)

const width = 100

func heading(title string) { fmt.Printf("\n%s\n", title) }

// say prints wrapped text, with its later lines aligned after the label.
func say(label, words string) {
	fmt.Println(label + strings.Join(text.Wrap(words, width-len(label)), "\n"+strings.Repeat(" ", len(label))))
}

func showHops(v api.Volume) {
	show := func(name api.HopName, hop api.Hop) {
		say(fmt.Sprintf("   %-10s %-8s ", name, hop.State), hop.Reason)
	}
	show(api.HopDisk, v.Hops.Disk)
	show(api.HopContainer, v.Hops.Container)
	show(api.HopRead, v.Hops.Read)
}

func (d *demo) showFinding(m agenttest.Match) {
	f := d.agent.WaitFinding(d, m)
	fmt.Printf("   %s/%s (%s)\n", f.Reason, f.Cause, f.Severity)
	say("   What: ", f.Message)
	say("   Fix:  ", f.Remedy)
}

var shownMetrics = regexp.MustCompile(
	`(?m)^mountsight_(findings|swaps_total|write_errors_total|watch_rearms_total|tracer_info)\{.*\} [1-9].*$`)

func (d *demo) showMetrics() {
	body, err := d.agent.Get(d.agent.WebAddress, "/metrics")
	agenttest.Must(d, err)
	for _, line := range shownMetrics.FindAll(body, -1) {
		fmt.Printf("   %s\n", line)
	}
}

func showTrace(spans []*tracepb.Span) {
	since := func(from, to uint64) time.Duration { return time.Duration(to - from).Round(time.Microsecond) }
	for _, depth := range []string{"", "  "} {
		for _, span := range spans {
			if isRoot := len(span.GetParentSpanId()) == 0; isRoot == (depth == "") {
				start := span.GetStartTimeUnixNano()
				fmt.Printf("   %-10s at +%-10v took %v\n", depth+span.GetName(),
					since(spans[0].GetStartTimeUnixNano(), start), since(start, span.GetEndTimeUnixNano()))
			}
		}
	}
}
