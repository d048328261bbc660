package cli

import (
	"cmp"
	"context"
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/mountsight/mountsight/internal/agent"
	"github.com/mountsight/mountsight/internal/output/web"
	"github.com/mountsight/mountsight/internal/source/tracer"
)

// gcPercent trades a little CPU, which the agent hardly uses, for memory on every node.
const gcPercent = 25

// defaultGCPercent leaves the last word to $GOGC.
func defaultGCPercent(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}

// cgroupMemoryLimit has a ceiling, so that no tenant can make an agent without a limit fill the node.
func cgroupMemoryLimit() int64 {
	const ceiling = 1 << 30
	limit, err := memlimit.FromCgroup()
	if err != nil || limit == 0 {
		return ceiling
	}
	return int64(min(limit, ceiling))
}

func runCommand(o *options) *cobra.Command {
	var ports web.Config
	var kind choice
	var watchConfigMaps bool
	var memoryLimit resource.QuantityValue
	cmd := &cobra.Command{
		Use: "run", Short: "Run the node agent", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.complete(cmd.ErrOrStderr()); err != nil {
				return err
			}
			o.Tracer, ports.Node = tracer.Kind(kind.value), o.Node
			o.SkipConfigMaps, o.MemoryLimit = !watchConfigMaps, cmp.Or(memoryLimit.Value(), cgroupMemoryLimit())
			return run(cmd.Context(), o.Config, ports)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&ports.Address, "web.listen-address", ":9753", "Where to serve metrics, /healthz and /readyz")
	flags.StringVar(&ports.MetricsPath, "web.telemetry-path", "/metrics", "The path of the metrics")
	flags.StringVar(&ports.ConfigFile, "web.config.file", "",
		"An exporter-toolkit file that turns on TLS or basic authentication for that port")
	flags.StringVar(&ports.APIAddress, "api.listen-address", "127.0.0.1:9754",
		"Where to serve /api/v1, which has no authentication of its own")
	flags.BoolVar(&o.Events, "events", false,
		"Post findings above info as Events on their pods; needs permission to create Events")
	flags.BoolVar(&o.TakeDigests, "secrets.digests", true,
		"Compare Secret volumes with digests that a caller of the API sends, where --secrets.compare is off")
	flags.BoolVar(&watchConfigMaps, "configmaps.watch", true,
		"Watch the ConfigMaps that the node's pods use; without it they are compared only with a caller's digests")
	flags.Var(&memoryLimit, "memory.limit",
		"The memory to stay within, such as 256Mi; by default the cgroup's limit, and at most 1Gi")
	flags.StringVar(&o.StateDir, "state.dir", "", "Where to keep what a restart would otherwise forget")
	flags.StringVar(&o.StateName, "state.name", "",
		"A directory of this agent's own in --state.dir, where a node has several installs")
	kind.register(flags, "tracer", "", "How to attach BPF", string(tracer.Auto), string(tracer.Fentry),
		string(tracer.Tracepoint), string(tracer.None))
	return cmd
}

func run(ctx context.Context, config agent.Config, ports web.Config) error {
	defaultGCPercent(gcPercent)
	if config.REST == nil && (config.Events || config.CompareSecrets) {
		config.Log.Warn(
			"--events and --secrets.compare do nothing without the Kubernetes API: " +
				"set --node.name, and --kubeconfig outside a pod",
		)
	}
	servers, err := web.Listen(ports, config.Log)
	if err != nil {
		return err
	}
	defer servers.Close()
	a, err := agent.New(ctx, config)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	servers.Serve(a, a.Metrics.Registry, stop)
	_, err = a.Run(ctx)
	return err
}
