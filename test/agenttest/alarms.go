package agenttest

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/mountsight/mountsight/pkg/api"
)

// logField matches one NAME=VALUE of a log line. It takes a quoted value whole,
// so that the words of a message cannot pass for fields.
var logField = regexp.MustCompile(`([\w.]+)=("(?:[^"\\]|\\.)*"|\S*)`)

// LoggedFinding returns the fields of the finding that a log line is about.
func LoggedFinding(line string) api.Finding {
	fields := map[string]string{}
	for _, match := range logField.FindAllStringSubmatch(line, -1) {
		value, err := strconv.Unquote(match[2])
		if err != nil {
			value = match[2] // It needed no quotes.
		}
		fields[match[1]] = value
	}
	return api.Finding{
		Reason: api.Reason(fields["reason"]), Cause: api.Cause(fields["cause"]),
		Severity: api.Severity(fields["severity"]), Message: fields["message"], Remedy: fields["remedy"],
		Namespace: fields["namespace"], Pod: fields["pod"], PodUID: fields["podUID"], Container: fields["container"],
		Volume: fields["volume"], Key: fields["key"], Object: fields["object"], Path: fields["path"],
	}
}

// MatchesLog reports whether a log line is about a finding that m selects. It
// ignores Mentions, since a message can change after it was logged.
func (m Match) MatchesLog(line string) bool {
	m.Mentions = ""
	return m.matches(LoggedFinding(line))
}

// Alarms returns the log line of every finding above info that has ever opened,
// however briefly, and that contains every part.
func (a *Agent) Alarms(parts ...string) []string {
	lines := a.Lines(append([]string{`msg="finding opened"`}, parts...)...)
	return slices.DeleteFunc(lines, Match{Severity: api.Info}.MatchesLog)
}

// WaitAlarm waits until Alarms has a line that m selects. That shows that Alarms
// still understands the log, and that it has read all that was logged earlier.
func (a *Agent) WaitAlarm(t T, m Match) {
	t.Helper()
	a.wait(t, func() error {
		if !slices.ContainsFunc(a.Alarms(), m.MatchesLog) {
			return fmt.Errorf("the log has no alarm for %v", m)
		}
		return nil
	})
}
