// Command mountsight-keeper keeps the agent's BPF programs attached while the agent restarts.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/mountsight/mountsight/internal/keeper"
)

const usage = `Usage: mountsight-keeper DIR

Keeps the agent's BPF programs attached while the agent restarts, so that no event is missed.
DIR is where the agent keeps its checkpoint: --state.dir, and then --state.name if that is set.
`

func main() {
	if len(os.Args) != 2 || strings.HasPrefix(os.Args[1], "-") {
		fmt.Fprint(os.Stderr, usage)
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "mountsight-keeper:", err)
		os.Exit(2)
	}
}

func run(dir string) error {
	// As a container's first process, it gets only the signals that it asks for.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	server, err := keeper.Listen(dir)
	if err != nil {
		return err
	}
	go func() {
		<-signals
		os.Exit(0)
	}()
	fmt.Fprintln(os.Stderr, "keeping the agent's programs for", dir)
	return server.Serve()
}
