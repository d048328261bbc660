package released

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mountsight/mountsight/internal/cli"
	"github.com/mountsight/mountsight/internal/kubectl"
)

const plugin, agent = "kubectl mountsight", "mountsight"

var (
	// ourCommand matches a program and its arguments, up to the next operator or comment.
	// The bare word is also a namespace and a release, so it counts only where a command can start.
	ourCommand = regexp.MustCompile(
		`(?:(kubectl mountsight)|(?:^|\$ |&& |\| |-- |sudo )(?:bin/)?(mountsight)) ([^&|;>#]+)`,
	)
	flagName = regexp.MustCompile(`(?:^| )(--[\w.-]+|-\w\b)`)
	// helpCommand matches a line in the help's list of commands.
	helpCommand = regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`)
)

// othersFlags are those of other programs that the prose names by themselves.
var othersFlags = []string{
	"--enable-feature", "--preload", "--reset-then-reuse-values", "--reuse-values", "--root-dir", "--set", "--watch",
}

// help has a program parse the arguments, and do nothing but print its help.
func help(t *testing.T, program string, args ...string) (string, bool) {
	t.Helper()
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	run := cli.Main
	if program == plugin {
		run = kubectl.Run
	}
	var out strings.Builder
	code := run(t.Context(), slices.Concat(args, []string{"--help"}), &out, &out)
	return out.String(), code == 0
}

// commandFlags returns the flags of each command, by its name with and without the program's.
// The key "" has those of all commands.
func commandFlags(t *testing.T) map[string][]string {
	t.Helper()
	flags := map[string][]string{}
	add := func(text string, names ...string) {
		for _, match := range helpFlag.FindAllStringSubmatch(text, -1) {
			for _, name := range append(names, "") {
				flags[name] = append(flags[name], "-"+match[1], "--"+match[2])
			}
		}
	}
	for _, program := range []string{plugin, agent} {
		root, _ := help(t, program)
		add(root, program)
		for _, command := range captures(helpCommand, root) {
			text, _ := help(t, program, command)
			add(text, command, program+" "+command)
		}
	}
	return flags
}

// TestManualCommandsParse takes the command lines of the shell blocks, which people copy.
func TestManualCommandsParse(t *testing.T) {
	parsed := map[string]int{}
	for _, p := range readManual(t) {
		for _, line := range p.shell {
			for _, match := range ourCommand.FindAllStringSubmatch(line, -1) {
				program := match[1] + match[2]
				parsed[program]++
				if out, ok := help(t, program, strings.Fields(match[3])...); !ok {
					t.Errorf("%s: %s\n%s", p.path, line, out)
				}
			}
		}
	}
	if parsed[plugin] == 0 || parsed[agent] == 0 {
		t.Errorf("too few commands were found: %v", parsed)
	}
}

// TestManualFlagsExist also takes the prose, where a flag may lack its value or its command.
// It covers doctor too, which parses any flag.
func TestManualFlagsExist(t *testing.T) {
	flags := commandFlags(t)
	flags[""] = append(flags[""], othersFlags...)
	for _, p := range readManual(t) {
		check := func(command, args string) {
			known, found := flags[command]
			if !found {
				t.Errorf("%s shows %q, which is no command", p.path, command)
				return
			}
			args, _, _ = strings.Cut(" "+args, " -- ")
			for _, flag := range without(captures(flagName, args), known) {
				t.Errorf("%s shows %q, and there is no such flag", p.path, strings.TrimSpace(command+" "+flag))
			}
		}
		spans := captures(codeSpan, strings.ReplaceAll(p.prose, "\n", " "))
		for _, code := range slices.Concat(p.shell, spans) {
			for _, match := range ourCommand.FindAllStringSubmatch(code, -1) {
				command := match[1] + match[2]
				if word, _, _ := strings.Cut(match[3], " "); !strings.HasPrefix(word, "-") {
					command += " " + word
				}
				check(command, match[3])
			}
		}
		for _, code := range spans {
			if word, _, _ := strings.Cut(code, " "); strings.HasPrefix(word, "-") {
				check("", code)
			} else if word != agent && word != "" && flags[word] != nil {
				check(word, code)
			}
		}
	}
}
