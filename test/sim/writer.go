//go:build linux

package sim

import "github.com/mountsight/mountsight/internal/check/atomicwriter"

// The simulated kubelet writes as "mountsight check" does.
type (
	// Files is a volume's content.
	Files = atomicwriter.Files
	// Step is a point in a write at which the kubelet can die.
	Step = atomicwriter.Step
	// Writer updates one directory.
	Writer = atomicwriter.Writer
)

// Steps.
const (
	AfterTmpLink = atomicwriter.AfterTmpLink
	AfterCommit  = atomicwriter.AfterCommit
)
