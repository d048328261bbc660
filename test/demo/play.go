//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

const (
	volumeName = "config"
	key        = "app.conf"
)

var before, after = sim.Files{key: "colour = blue"}, sim.Files{key: "colour = green"}

type demo struct {
	agenttest.T
	node  *sim.Node
	agent *agenttest.Agent
	// isolated means real cgroups and mounts; traced means BPF as well.
	isolated, traced bool
}

func play(t agenttest.T) {
	d := &demo{T: t, node: sim.NewNode(t, sim.Options{AllowPlain: true}), isolated: sim.Isolated() == nil}
	collector := agenttest.StartCollector(t)
	config := d.node.Config("--grace.rearm=1s", "--grace.reload=3s")
	if !d.isolated {
		// BPF would see that the processes are in no container.
		config = config.With("--tracer=none")
	}
	config.Env = collector.Env
	d.agent = agenttest.Start(t, config)
	d.traced = d.agent.Traced(t)
	d.introduce()

	heading("1. Pod healthy re-adds its file watch after each update. Its ConfigMap changes.")
	healthy := d.updateHealthy()
	showHops(healthy)

	heading("2. Pod deaf watches the file and never re-adds the watch. Its ConfigMap changes.")
	v, _ := d.startPod("deaf", "watch-once", sim.ConfigMap)
	v.Update(t, after)
	d.showFinding(agenttest.Match{Reason: api.WatchLost, Severity: api.Warning})

	d.failWrite()

	heading("4. The projects file gives one quota ID to the volumes of pods db and cache.")
	db, _ := d.startPod("db", "watch-dir", sim.ConfigMap)
	cache, _ := d.startPod("cache", "watch-dir", sim.ConfigMap)
	d.write("projid", "volume1048577:1048577\n")
	d.write("projects", fmt.Sprintf("1048577:%s\n1048577:%s\n", db.Dir, cache.Dir))
	d.showFinding(agenttest.Match{Reason: api.QuotaOwnerConflict})

	if alarms := d.agent.Alarms("pod=healthy"); len(alarms) > 0 {
		t.Fatalf("the healthy pod was flagged: %q", alarms)
	}
	heading("Pod healthy has no finding. From /metrics:")
	d.showMetrics()

	spans := []string{"rollout", "write"}
	if d.traced {
		spans = append(spans, "rearm", "read")
	}
	heading("The trace of pod healthy's update, as an OTLP receiver got it:")
	showTrace(collector.WaitTrace(t, healthy.Rollouts[0].TraceID, spans...))
}

func (d *demo) introduce() {
	say(
		"",
		"This is the real mountsight agent, with real files and processes. "+
			"The kubelet is simulated, in a temporary directory.",
	)
	if !d.isolated {
		say(
			"",
			fmt.Sprintf(
				"There are no containers here (%v), so the agent is shown ordinary processes through a substitute "+
					"/proc.",
				sim.Isolated(),
			),
		)
	}
	if !d.traced {
		say(
			"",
			"Without BPF it cannot see reads, the kubelet's heartbeat, or why a write failed. "+
				"Run as root on Linux 5.10 or later to see it all.",
		)
	}
}

// startPod returns once the agent knows the pod's container.
func (d *demo) startPod(name, mode string, kind sim.VolumeType) (*sim.Volume, *sim.Container) {
	pod := d.node.AddPod(d, name)
	v := pod.AddVolume(d, kind, volumeName, before)
	c := pod.Start(d, sim.ContainerSpec{Command: sim.App(mode, "/config/"+key), Mounts: []sim.Mount{v.At("/config")}})
	d.agent.WaitHop(d, name, volumeName, api.HopContainer, api.OK)
	return v, c
}

func (d *demo) updateHealthy() api.Volume {
	v, c := d.startPod("healthy", "rearm", sim.ConfigMap)
	v.Update(d, after)
	c.WaitRead(d, after[key])
	d.agent.WaitGeneration(d, "healthy", volumeName, v.Generation(d))
	volume := d.agent.WaitHop(d, "healthy", volumeName, api.HopContainer, api.OK)
	if d.traced {
		volume = d.agent.WaitHop(d, "healthy", volumeName, api.HopRead, api.OK)
	}
	return volume
}

func (d *demo) failWrite() {
	v, _ := d.startPod("stuck", "watch-dir", sim.Secret)
	errno := unix.ENOSPC
	if d.traced {
		heading("3. Pod stuck's Secret changes while its volume is full.")
		sim.Fill(d, v.Dir)
	} else {
		heading("3. Pod stuck's Secret changes while a leftover link blocks the write.")
		v.Interrupt(d, after, sim.AfterTmpLink)
		errno = unix.EEXIST
	}
	if err := v.TryUpdate(after); !errors.Is(err, errno) {
		d.Fatalf("the write ended with %v, want %v", err, errno)
	}
	d.showFinding(agenttest.Match{Reason: api.WriteFailed})
}

func (d *demo) write(name, content string) {
	agenttest.Must(d, os.WriteFile(filepath.Join(d.node.Etc, name), []byte(content), 0o644))
}
