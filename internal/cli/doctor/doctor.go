// Package doctor tries what the agent needs, and says how to mend what is missing.
package doctor

import (
	"context"
	"fmt"
	"io"

	"github.com/mountsight/mountsight/internal/agent"
	"github.com/mountsight/mountsight/internal/view/text"
)

// Status grades a Check.
type Status string

// Statuses. A note is a choice or a small loss; a failure leaves part of the job undone.
const (
	OK   Status = "ok"
	Note Status = "note"
	Fail Status = "FAIL"
)

// Check is the result of trying one thing.
type Check struct {
	Status       Status
	Name, Detail string
	Fix          string
}

// Examine runs every check. It changes nothing on the node.
func Examine(ctx context.Context, config agent.Config) []Check {
	checks := append([]Check{kernel()}, capabilities()...)
	checks = append(checks, node(config)...)
	return append(checks, cluster(ctx, config)...)
}

// Print says whether nothing failed.
func Print(w io.Writer, checks []Check) bool {
	failures := 0
	for _, check := range checks {
		fmt.Fprintf(w, "%-4s  %-20s %s\n", check.Status, check.Name, text.Printable(check.Detail))
		if check.Status != OK && check.Fix != "" {
			fmt.Fprintf(w, "%26s %s\n", "fix:", text.Printable(check.Fix))
		}
		if check.Status == Fail {
			failures++
		}
	}
	if failures == 0 {
		fmt.Fprintln(w, "\nThe agent can do its job here.")
	} else {
		fmt.Fprintf(w, "\n%d of %d checks failed.\n", failures, len(checks))
	}
	return failures == 0
}
