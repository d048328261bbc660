//go:build linux && guest

package cases

import (
	"testing"

	"github.com/mountsight/mountsight/internal/fact/blind"
)

// TestLockdown needs a guest that has been locked down, as test/guest/run-tests does last.
func TestLockdown(t *testing.T) {
	saysItIsBlind(t, newNode(t).runConfig("--tracer=auto"), blind.Lockdown)
}
