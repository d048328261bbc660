//go:build !guest

package agenttest

const slowdown = 1
