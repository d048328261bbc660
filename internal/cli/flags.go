package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/mountsight/mountsight/internal/agent"
	"github.com/mountsight/mountsight/internal/source/kube"
)

// options are the flags that run, scan and doctor share.
type options struct {
	agent.Config
	kubeconfig          string
	logLevel, logFormat choice
}

func (o *options) register(flags *pflag.FlagSet) {
	flags.StringVar(&o.KubeletRoot, "kubelet.root", "/var/lib/kubelet",
		"The kubelet's root directory; it may be a link or a bind mount")
	flags.StringVar(&o.Procfs, "path.procfs", "/proc", "The node's /proc")
	flags.StringVar(&o.Logs, "path.logs", "/var/log/pods", "The pod log directory, which names pods without the API")
	flags.StringVar(&o.Etc, "path.etc", "/etc", "The directory that holds the node's projects and projid files")
	flags.StringVar(&o.kubeconfig, "kubeconfig", "",
		"How to reach the Kubernetes API; by default the pod's service account, or no API")
	flags.StringVar(&o.Node, "node.name", "", "This node's name, which the API needs; by default $NODE_NAME")
	flags.BoolVar(&o.CompareSecrets, "secrets.compare", false,
		"Compare Secret volumes with the API; needs permission to list and watch Secrets")
	flags.BoolVar(&o.ProbeCSI, "csi.probe", false, "Call NodeGetInfo when a CSI driver appears or restarts")
	grace := func(into *time.Duration, name string, value time.Duration, usage string) {
		*into = value
		flags.Var((*positive)(into), "grace."+name, usage)
	}
	grace(&o.Graces.Rearm, "rearm", 10*time.Second, "How long a process has to set a watch again")
	grace(&o.Graces.Reload, "reload", 5*time.Minute, "How long a container has to open a changed key")
	grace(&o.Graces.Sync, "sync", 3*time.Minute,
		"How long the kubelet has to sync a volume; keep it above twice its syncFrequency")
	grace(&o.Graces.Orphan, "orphan", 2*time.Minute, "How long a dead pod's directory may stay")
	grace(&o.Graces.Plugin, "plugin", 3*time.Minute, "How long a plugin may stay unregistered")
	o.logLevel.register(flags, "log.level", "", "The least important messages to log", "info", "debug", "warn", "error")
	o.logFormat.register(flags, "log.format", "", "The log's format", "text", "json")
}

// complete fills in what the flags only point to.
func (o *options) complete(stderr io.Writer) (err error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(o.logLevel.value)); err != nil {
		return err
	}
	o.Log = slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: level}))
	if o.logFormat.value == "json" {
		o.Log = slog.New(slog.NewJSONHandler(stderr, &slog.HandlerOptions{Level: level}))
	}
	o.KubeletRoot, err = filepath.Abs(o.KubeletRoot)
	if err != nil {
		return err
	}
	o.Wall = time.Now
	if o.Node == "" {
		o.Node = os.Getenv("NODE_NAME")
	}
	o.REST, err = kube.LoadConfig(o.kubeconfig, o.Node)
	return err
}

// positive is a duration above zero.
type positive time.Duration

func (p *positive) String() string { return time.Duration(*p).String() }
func (*positive) Type() string     { return "duration" }

func (p *positive) Set(value string) error {
	d, err := time.ParseDuration(value)
	if err != nil || d <= 0 {
		return errors.New("want a positive duration such as 30s or 5m")
	}
	*p = positive(d)
	return nil
}

// choice is one of a few words; the first is the default.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) register(flags *pflag.FlagSet, name, shorthand, usage string, allowed ...string) {
	c.value, c.allowed = allowed[0], allowed
	flags.VarP(c, name, shorthand, usage+": "+strings.Join(allowed, ", "))
}

func (c *choice) String() string { return c.value }
func (*choice) Type() string     { return "string" }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("want one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}
