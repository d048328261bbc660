//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/kubectl/gate"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

var before, between, after = sim.Files{key: "colour = blue"}, sim.Files{key: "colour = red"},
	sim.Files{key: "colour = green"}

type demo struct {
	*run
	node   *sim.Node
	api    *apiServer
	agent  *agenttest.Agent
	plugin string
	// isolated means real cgroups and mounts; traced means BPF as well.
	isolated, traced bool
}

func play(r *run) {
	d := &demo{
		run: r, node: sim.NewNode(r, sim.Options{AllowPlain: true}), api: startAPIServer(r),
		plugin: agenttest.Build(r, "cmd/kubectl-mountsight"), isolated: sim.Isolated() == nil,
	}
	collector := agenttest.StartCollector(d)
	config := d.node.Config("--grace.rearm=1s", "--grace.reload=3s",
		"--kubeconfig="+d.api.kubeconfig, "--node.name="+nodeName)
	if !d.isolated {
		// BPF would see that the processes are in no container.
		config = config.With("--tracer=none")
	}
	config.Env = collector.Env
	d.agent = agenttest.Start(d, config)
	d.traced = d.agent.Traced(d)
	d.introduce()

	healthy, deaf := d.deploy("api", "rearm", sim.ConfigMap), d.deploy("web", "watch-once", sim.ConfigMap)
	frozen := d.deploy("mailer", inEnvironment, sim.ConfigMap)
	d.announceAgent()
	rollout := d.findStale(healthy, deaf, frozen)
	d.fix()
	d.breakNode()
	if alarms := d.agent.Alarms("pod=" + healthy.pod.Name); len(alarms) > 0 {
		d.Fatalf("the healthy pod was flagged: %q", alarms)
	}

	heading("5. The same reaches Prometheus, and each update is a trace. This one is api's.")
	d.showMetrics()
	spans := []string{"rollout", "write"}
	if d.traced {
		spans = append(spans, "rearm", "read")
	}
	fmt.Println()
	showTrace(collector.WaitTrace(d, rollout.TraceID, spans...))
	heading("To try it on kind, k3d or minikube, see docs/try.md.")
}

func (d *demo) introduce() {
	say("This is the real agent and the real kubectl plugin, with real files and processes. " +
		"The kubelet is simulated, in a temporary directory, and so is the API server. No cluster of yours is touched.")
	if !d.isolated {
		say(fmt.Sprintf("There are no containers here (%v), so the agent is shown ordinary processes "+
			"through a substitute /proc.", sim.Isolated()))
	}
	if !d.traced {
		say("Without BPF it cannot see reads, the kubelet's heartbeat, or why a write failed, and the plugin " +
			"says unknown where it would need them. Run as root on Linux 5.10 or later to see it all.")
	}
}

// findStale returns the update of the healthy workload.
func (d *demo) findStale(healthy, deaf, frozen *workload) api.Rollout {
	heading("1. What is stale? The ConfigMaps of api, web and mailer have changed, and all their pods are Ready.")
	// The first change ends its watch, so it is the second that it misses.
	d.change(deaf, between)
	deaf.container.WaitRead(d, between[key])
	// By then a scan has seen this version. One that is replaced sooner would leave its reader unknown.
	d.agent.WaitFinding(d, agenttest.Match{Reason: api.WatchLost})
	for _, w := range []*workload{healthy, deaf, frozen} {
		d.change(w, after)
	}
	healthy.container.WaitRead(d, after[key])
	volume := d.agent.WaitHop(d, healthy.pod.Name, volumeName, api.HopContainer, api.OK)
	d.agent.WaitFinding(d, agenttest.Match{Reason: api.WatchLost, Severity: api.Warning})
	d.agent.WaitFinding(d, agenttest.Match{Reason: api.EnvStale})
	if d.traced {
		d.agent.WaitHop(d, deaf.pod.Name, volumeName, api.HopRead, api.Failed)
	}
	d.kubectl("audit", 0)

	heading("2. Why? A pipeline's gate does not pass web, and says where the change stopped.")
	if d.traced {
		d.kubectl("wait configmap/web", gate.ExitNotReached)
	} else {
		d.kubectl("wait configmap/web --timeout=0", gate.ExitCannotTell)
	}
	return volume.Rollouts[0]
}

func (d *demo) fix() {
	heading("3. The fix restarts what is known to be stale, and leaves api alone.")
	if d.traced {
		d.kubectl("fix --yes", 0)
		d.kubectl("wait configmap/api configmap/web configmap/mailer", 0)
	} else {
		d.kubectl("fix --yes deployment/mailer", 0)
		d.kubectl("wait configmap/mailer", 0)
	}
}

func (d *demo) breakNode() {
	stuck := d.deploy("worker", "watch-dir", sim.Secret)
	obstacle, errno := "its volume is full", unix.ENOSPC
	if d.traced {
		sim.Fill(d, stuck.volume.Dir)
	} else {
		obstacle, errno = "a leftover link blocks the write", unix.EEXIST
		stuck.volume.Interrupt(d, after, sim.AfterTmpLink)
	}
	heading("4. The node can be at fault too. The Secret of worker changes while " + obstacle +
		", and the volumes of db and cache get the same quota ID.")
	if err := stuck.volume.TryUpdate(after); !errors.Is(err, errno) {
		d.Fatalf("the write ended with %v, want %v", err, errno)
	}
	db, cache := d.deploy("db", "watch-dir", sim.ConfigMap), d.deploy("cache", "watch-dir", sim.ConfigMap)
	d.write("projid", "volume1048577:1048577\n")
	d.write("projects", fmt.Sprintf("1048577:%s\n1048577:%s\n", db.volume.Dir, cache.volume.Dir))
	d.agent.WaitFinding(d, agenttest.Match{Reason: api.WriteFailed})
	d.agent.WaitFinding(d, agenttest.Match{Reason: api.QuotaOwnerConflict})
	d.kubectl("status -A", 0)
}

func (d *demo) write(name, content string) {
	agenttest.Must(d, os.WriteFile(filepath.Join(d.node.Etc, name), []byte(content), 0o644))
}
