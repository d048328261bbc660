package environ

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/fact/digest"
)

// Scanned is the environment of a container's first process. It is empty if that could not be read.
type Scanned map[string]digest.Pair

var (
	shellName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*=?$`)
	// serviceSuffix is what the kubelet puts after the name of a Service.
	serviceSuffix = regexp.MustCompile(
		`_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)?)$`)
	// These come from runtimes and shells.
	ambient = []string{"PATH", "HOSTNAME", "HOME", "TERM", "PWD", "OLDPWD", "SHLVL", "_"}
)

// Has says whether a variable is set.
func (s Scanned) Has(name string) bool {
	_, set := s[name]
	return set
}

// ThroughShell says whether a shell has passed it on. Each exports PWD, and no runtime does.
func (s Scanned) ThroughShell() bool { return s.Has("PWD") }

// Drops tells the variables that cannot reach the process, whatever their value. dash, which alone
// among the shells sets no SHLVL, passes on none whose name a script could not spell.
func (s Scanned) Drops() func(name string) bool {
	dash := s.ThroughShell() && !s.Has("SHLVL")
	for name := range s {
		dash = dash && shellName.MatchString(name)
	}
	return func(name string) bool { return dash && !shellName.MatchString(name) }
}

// IsAmbient tells what a container has without its spec or its image asking for it.
func (s Scanned) IsAmbient(name string) bool {
	if slices.Contains(ambient, name) || strings.HasSuffix(name, "=") {
		return true
	}
	at := serviceSuffix.FindStringIndex(name)
	return at != nil && s.Has(name[:at[0]]+"_SERVICE_HOST")
}
