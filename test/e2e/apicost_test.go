//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/source/kube"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
)

var apiCost = flag.Bool("api-cost", false, "measure what the agents' watches cost the API server")

// TestAPICost runs the API clients of many agents against one API server. It is the source of a table in docs/api-load.md.
func TestAPICost(t *testing.T) {
	if !*apiCost {
		t.Skip("it is a measurement: pass -api-cost")
	}
	const agents, objects, others = 200, 30, 10_000
	node := ownNode(t, lab.Config{})
	s := &scene{Namespace: node.Namespace(t), t: t}
	names := []string{"kube-root-ca.crt"}
	pod := podWith("load", fromConfigMap(names[0]), app("idle"))
	for i := 1; i < objects; i++ {
		names = append(names, fmt.Sprint("source-", i))
		addVolume(pod, fmt.Sprint("v", i), fromConfigMap(names[i]))
	}
	edits := 0
	edit := func(names ...string) {
		for _, name := range names {
			edits++
			s.Apply(configMap(name, data{"key": fmt.Sprint(edits, strings.Repeat("x", 3<<10))}))
		}
	}
	edit(names[1:]...)
	s.Start(pod)
	var creating errgroup.Group
	creating.SetLimit(16)
	for i := range others {
		creating.Go(func() error {
			_, err := node.Client.CoreV1().ConfigMaps(s.Name).
				Create(t.Context(), configMap(fmt.Sprint("other-", i), nil), metav1.CreateOptions{})
			return err
		})
	}
	agenttest.Must(t, creating.Wait())

	// A role that names the objects forbids a watch on the namespace.
	named := canRead("", "configmaps")
	named.ResourceNames = names
	for _, way := range []struct {
		name string
		rule rbacv1.PolicyRule
	}{{"shared", canRead("", "configmaps")}, {"named", named}} {
		node.Grant(t, way.name, canRead("", "pods", "namespaces"), canRead("storage.k8s.io", "csinodes"), way.rule)
		var current atomic.Int64
		step := func(what string, versions int, do func()) {
			want, before, began := current.Load()+int64(
				versions,
			), serverMetric(
				t,
				node,
				"process_cpu_seconds_total",
			), time.Now()
			do()
			for current.Load() < want && time.Since(began) < lab.Patience {
				time.Sleep(20 * time.Millisecond)
			}
			if current.Load() < want {
				t.Fatalf("%s, %s: %d versions have not arrived", way.name, what, want-current.Load())
			}
			t.Logf("%s, %s: %.2f s of CPU in %.1f s", way.name, what,
				serverMetric(t, node, "process_cpu_seconds_total")-before, time.Since(began).Seconds())
		}
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		before := serverMiB(t, node)
		step(
			"start",
			agents*objects,
			func() { runClients(ctx, t, node, way.name, agents, &running, &current) },
		)
		step("idle", 0, func() { time.Sleep(20 * time.Second) })
		t.Logf("%s: %.0f MiB more", way.name, serverMiB(t, node)-before)
		step("29 edits", agents*(objects-1), func() { edit(names[1:]...) })
		step("100 edits of another object", agents, func() {
			for range 100 {
				edit("other-0")
			}
			edit(names[1])
		})
		stop()
		running.Wait()
	}
}

func runClients(
	ctx context.Context,
	t *testing.T,
	node *lab.Node,
	account string,
	count int,
	running *sync.WaitGroup,
	current *atomic.Int64,
) {
	config, err := kube.LoadConfig(node.KubeconfigFor(t, account), lab.NodeName)
	agenttest.Must(t, err)
	config.Dial = node.Dial // the lab has a network of its own
	for range count {
		client, err := kube.New(kube.Config{
			REST: config, Node: lab.NodeName, Watching: fact.Watching{ConfigMaps: true}, Key: digest.NewKey(),
			Clock: clock.New(time.Now), Log: slog.New(slog.DiscardHandler),
		})
		agenttest.Must(t, err)
		var seen sync.Map
		running.Go(func() {
			client.Run(ctx, func(f fact.Fact) {
				if version, ok := f.(*fact.Object); ok {
					if _, again := seen.LoadOrStore(version.ResourceVersion, true); !again {
						current.Add(1)
					}
				}
			})
		})
	}
}

// serverMiB is the API server's live heap and stacks.
func serverMiB(t *testing.T, node *lab.Node) float64 {
	for range 2 { // the second collection empties the pools
		_, err := node.Client.CoreV1().
			RESTClient().
			Get().
			AbsPath("/debug/pprof/heap").
			Param("gc", "1").
			DoRaw(t.Context())
		agenttest.Must(t, err)
	}
	return (serverMetric(t, node, "go_gc_heap_live_bytes") + serverMetric(t, node, "go_memstats_stack_inuse_bytes")) / (1 << 20)
}

func serverMetric(t *testing.T, node *lab.Node, name string) float64 {
	body, err := node.Client.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
	agenttest.Must(t, err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(body))
	agenttest.Must(t, err)
	return agenttest.Metrics(families).Sum(t, name)
}
