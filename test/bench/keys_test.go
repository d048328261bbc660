//go:build linux && bench

package bench

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

const manyKeys = 4000

// BenchmarkManyKeys edits a ConfigMap of 4,000 keys that every pod of a full node mounts,
// under the chart's memory limit. Then more and more of the pods read it all.
func BenchmarkManyKeys(b *testing.B) {
	f := newFleet(b, size{})
	files := sim.ManyFiles(manyKeys, "one", "")
	source := f.source(sim.ConfigMap, "large", files)
	var pods []*sim.Pod
	for i := range fullNodePods {
		pod := f.AddPod(b, fmt.Sprint("large-", i))
		v := pod.AddVolume(b, sim.ConfigMap, "v", files)
		c := pod.Start(b, sim.ContainerSpec{Command: sim.App("poll", "/v/k"), Mounts: []sim.Mount{v.At("/v")}})
		f.volumes, pods = append(f.volumes, v), append(pods, pod)
		f.declare(pod, c, corev1.PodSpec{
			NodeName: nodeName,
			Volumes:  []corev1.Volume{{Name: "v", VolumeSource: source}},
			Containers: []corev1.Container{
				{Name: "app", VolumeMounts: []corev1.VolumeMount{{Name: "v", MountPath: "/v"}}},
			},
		})
	}
	config := f.Config(f.serve(b)...).With("--state.dir=" + sim.TempDir(b))
	config.Prefix = sim.MemoryLimit(b, chartMemoryLimit)
	agent := agenttest.Start(b, config)
	agent.Patience = 5 * time.Minute
	measure := func(what, target string, most float64) {
		answer, err := agent.Get(agent.APIAddress, api.DeliveriesPath)
		agenttest.Must(b, err)
		_, peak := residentMiB(b, agent.PID())
		unknown := unknownPods(b, answer)
		report("Peak RSS, 110 pods of 4,000 keys, "+what, fmt.Sprintf("%.0f MiB, %d pods unknown", peak, unknown),
			target, peak <= most && unknown == 0)
	}
	f.edit("large", sim.ManyFiles(manyKeys, "two", ""))
	for i, v := range f.volumes {
		v.Update(b, sim.ManyFiles(manyKeys, "two", ""))
		agent.WaitDelivery(b, pods[i].Name, "v", "app", func(api.Delivery) error { return nil })
	}
	agent.WaitGeneration(b, pods[len(pods)-1].Name, "v", f.volumes[len(pods)-1].Generation(b))
	measure("over an edit", "at most 100 MiB", 100)

	for i, pod := range pods {
		mounts := []sim.Mount{f.volumes[i].At("/v")}
		pod.Start(b, sim.ContainerSpec{Name: "all", Command: sim.App("read-all", "/v/k"), Mounts: mounts, UID: uint32(100_000 + i)}).
			WaitLine(b, "ready")
		agent.WaitDelivery(b, pod.Name, "v", "all", func(api.Delivery) error { return nil })
		if i+1 == 20 {
			measure("20 reading them all", "at most 100 MiB", 100)
		}
	}
	measure("110 reading them all", "at most 128 MiB, none unknown", 128)
}

// unknownPods counts those that have an unknown hop in an answer about deliveries.
func unknownPods(b *testing.B, answer []byte) int {
	b.Helper()
	var list api.DeliveryList
	agenttest.Must(b, json.Unmarshal(answer, &list))
	pods := map[string]bool{}
	for _, d := range list.Items {
		for _, name := range api.HopNames() {
			if hop := d.Hops.At(name); hop.State == api.Unknown && !pods[d.Pod] {
				pods[d.Pod] = true
				b.Logf("%s/%s is unknown at %s: %s", d.Pod, d.Container, name, hop.Reason)
			}
		}
	}
	return len(pods)
}

func BenchmarkManyOpens(b *testing.B) {
	const volumes = 5
	node := sim.NewNode(b, sim.Options{SyncPeriod: time.Minute})
	agent := agenttest.Start(b, node.Config("--state.dir="+sim.TempDir(b)))
	pod := node.AddPod(b, "web")
	var mounts []sim.Mount
	for i := range volumes {
		v := pod.AddVolume(b, sim.Secret, fmt.Sprint("v", i), sim.ManyFiles(manyKeys, "one", ""))
		mounts = append(mounts, v.At("/v/"+v.Name))
	}
	pod.Start(b, sim.ContainerSpec{Command: sim.App("open-all", "/v/*/..data/*"), Mounts: mounts}).
		WaitLine(b, "opened 20000")
	time.Sleep(15 * time.Second) // Its first opens are rationed.
	// At first the agent also learns the loop's habits, and saves each.
	for _, when := range []string{"from its 15th second", "from its 45th"} {
		percent := percentOfCore(b, agent.PID(), 30*time.Second)
		report("CPU beside a loop over 20,000 files, "+when, fmt.Sprintf("%.1f%% of a core", percent), "at most 5%",
			percent <= 5)
	}
}
