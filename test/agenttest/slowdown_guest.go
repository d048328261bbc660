//go:build guest

package agenttest

// Under emulation, on a busy host, loading the tracer alone can take a minute.
const slowdown = 4
