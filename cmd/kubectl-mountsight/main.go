// Command kubectl-mountsight is the kubectl plugin that asks the agents whether
// a ConfigMap or Secret change has arrived.
package main

import (
	"context"
	"os"
	"runtime/debug"

	_ "k8s.io/client-go/plugin/pkg/client/auth" // the same logins as kubectl

	"github.com/mountsight/mountsight/internal/kubectl"
)

// softMemoryLimit makes a look at a thousand nodes collect its garbage sooner.
const softMemoryLimit = 240 << 20

func main() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	os.Exit(kubectl.Run(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}
