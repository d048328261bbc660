package released

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/mountsight/mountsight/internal/cli"
	"github.com/mountsight/mountsight/internal/kubectl"
	"github.com/mountsight/mountsight/test/agenttest"
)

// flagFacts keeps the shorthand on a line of its own, so that a flag can gain one.
func flagFacts(command, name, shorthand, kind, byDefault string) []string {
	facts := []string{fmt.Sprintf("%s --%s %s, default %q", command, name, kind, byDefault)}
	if shorthand != "" {
		facts = append(facts, fmt.Sprintf("%s --%s is also -%s", command, name, shorthand))
	}
	return facts
}

func TestAgentFlags(t *testing.T) {
	var facts []string
	for _, command := range cli.Command().Commands() {
		facts = append(facts, command.Name())
		// A flag may move between a command and the root, since users type the same.
		for _, flags := range []*pflag.FlagSet{command.LocalFlags(), command.InheritedFlags()} {
			flags.VisitAll(func(f *pflag.Flag) {
				facts = append(facts, flagFacts(command.Name(), f.Name, f.Shorthand, f.Value.Type(), f.DefValue)...)
			})
		}
	}
	requirePinned(t, "agent-flags.txt", facts)
}

func TestAgentFlagValues(t *testing.T) {
	for _, line := range pinned(t, "agent-flag-values.txt") {
		command, flags, err := cli.Command().Find(strings.Fields(line))
		agenttest.Must(t, err)
		if err := command.ParseFlags(flags); err != nil {
			t.Errorf("mountsight %s was accepted, and now: %v", line, err)
		}
	}
}

// helpFlag matches a flag in the help: shorthand, name, type (none for a bool) and default.
var helpFlag = regexp.MustCompile(`(?m)^ +(?:-(\w), )?--([\w.-]+)(?: (\w+))?  +.*?(?: \(default "?([^"()]*)"?\))?$`)

func TestPluginFlags(t *testing.T) {
	var facts []string
	for _, command := range []string{"audit", "certs", "fix", "holders", "status", "wait"} {
		var help strings.Builder
		if code := kubectl.Run(t.Context(), []string{command, "--help"}, &help, &help); code != 0 {
			t.Fatalf("%s --help exits %d:\n%s", command, code, &help)
		}
		facts = append(facts, command)
		for _, match := range helpFlag.FindAllStringSubmatch(help.String(), -1) {
			shorthand, name, kind, byDefault := match[1], match[2], match[3], match[4]
			if kind == "" {
				kind, byDefault = "bool", fmt.Sprint(byDefault == "true")
			}
			facts = append(facts, flagFacts(command, name, shorthand, kind, byDefault)...)
		}
	}
	requirePinned(t, "plugin-flags.txt", facts)
}
