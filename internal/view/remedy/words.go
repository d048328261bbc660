package remedy

import (
	"regexp"

	"github.com/mountsight/mountsight/pkg/api"
)

// gateAdvice is a clause or a sentence that offers a flag of "wait".
var gateAdvice = regexp.MustCompile(
	`(, or|;) (wait with|pass) --(for=container|ignore-env)| [A-Z][^.]* with --for=container\.` +
		`| \(environment variables; see --ignore-env\)`)

// WithoutGateFlags words an agent's reason or remedy for any command but "wait".
func WithoutGateFlags(words string) string { return gateAdvice.ReplaceAllString(words, "") }

// RewordHops is WithoutGateFlags for each hop.
func RewordHops(hops *api.Hops) {
	for _, hop := range []*api.Hop{&hops.Disk, &hops.Container, &hops.Read} {
		hop.Reason, hop.Doubt = WithoutGateFlags(hop.Reason), WithoutGateFlags(hop.Doubt)
	}
}
