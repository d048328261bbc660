//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/test/agenttest"
)

const width = 100

func heading(title string) {
	fmt.Println()
	say(title)
}

func say(words string) { fmt.Println(strings.Join(text.Wrap(words, width), "\n")) }

// kubectl runs the plugin, and ends the demo if it exits with another code.
func (d *demo) kubectl(args string, want int) {
	fmt.Printf("\n$ kubectl mountsight %s\n", args)
	cmd := exec.Command(d.plugin, strings.Fields(args)...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+d.api.kubeconfig)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stdout
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != want {
		d.Fatalf("kubectl mountsight %s should exit %d, and its error is: %v", args, want, err)
	}
	if want != 0 {
		fmt.Printf("(exit %d)\n", want)
	}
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
