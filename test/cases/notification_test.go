//go:build linux

package cases

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// notification is what Alertmanager posts to a webhook.
type notification struct {
	Status string
	Alerts []struct{ Labels, Annotations map[string]string }
}

// pager is Prometheus with the shipped rules, Alertmanager with the shipped route, and a webhook.
type pager struct {
	sync.Mutex
	received   []notification
	prometheus string
}

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	agenttest.Must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func startPager(t *testing.T, agents ...*agenttest.Agent) *pager {
	p, dir := &pager{prometheus: freeAddress(t)}, t.TempDir()
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var n notification
		if err := json.NewDecoder(r.Body).Decode(&n); err != nil {
			t.Error(err)
		}
		p.Lock()
		defer p.Unlock()
		p.received = append(p.received, n)
	}))
	t.Cleanup(webhook.Close)
	shipped := func(name string) []byte {
		content, err := os.ReadFile(filepath.Join(agenttest.ModuleRoot(t), "deploy", name))
		agenttest.Must(t, err)
		return content
	}
	route, err := yaml.YAMLToJSON(shipped("alertmanager-route.yaml"))
	agenttest.Must(t, err)
	alertmanager, targets := freeAddress(t), ""
	for _, agent := range agents {
		targets += fmt.Sprintf("%q,", agent.WebAddress)
	}
	for name, content := range map[string]string{
		"rules.yaml": regexp.MustCompile(`for: 5m`).ReplaceAllString(string(shipped("alerts.yaml")), "for: 3s"),
		"prometheus.yaml": fmt.Sprintf(`{global: {scrape_interval: 1s, evaluation_interval: 1s}, rule_files: [rules.yaml],
			alerting: {alertmanagers: [{static_configs: [{targets: [%q]}]}]},
			scrape_configs: [{job_name: mountsight, honor_labels: true, static_configs: [{targets: [%s]}]}]}`,
			alertmanager, targets),
		"alertmanager.yaml": fmt.Sprintf(`{route: {receiver: pager, group_wait: 1s, group_interval: 1s, routes: [%s]},
			receivers: [{name: pager, webhook_configs: [{url: %q}]}]}`, route, webhook.URL),
	} {
		agenttest.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	agenttest.StartProcess(t, exec.Command(agenttest.NeedProgram(t, "prometheus-alertmanager"),
		"--config.file="+dir+"/alertmanager.yaml", "--storage.path="+dir+"/alerts", "--cluster.listen-address=",
		"--web.listen-address="+alertmanager)).WaitLine(t, "Listening on")
	agenttest.StartProcess(t, exec.Command(agenttest.NeedProgram(t, "prometheus"),
		"--config.file="+dir+"/prometheus.yaml", "--storage.tsdb.path="+dir+"/data", "--rules.alert.resend-delay=1s",
		"--web.listen-address="+p.prometheus)).WaitLine(t, "ready to receive")
	return p
}

// await returns the notifications once the last has this status.
func (p *pager) await(t *testing.T, status string) (all []notification) {
	t.Helper()
	agenttest.Eventually(t, func() error {
		p.Lock()
		defer p.Unlock()
		if all = slices.Clone(p.received); len(all) == 0 || all[len(all)-1].Status != status {
			return fmt.Errorf("want one that is %s, have %+v", status, all)
		}
		return nil
	})
	return all
}

// awaitCount waits until the firing alert counts this many pods.
func (p *pager) awaitCount(t *testing.T, pods int) {
	t.Helper()
	agenttest.Eventually(t, func() error {
		response, err := http.Get("http://" + p.prometheus + "/api/v1/alerts")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if !strings.Contains(string(body), fmt.Sprintf("in %d pod(s)", pods)) {
			return fmt.Errorf("want %d pods in %s", pods, body)
		}
		return err
	})
}

func TestTwentyReplicasAreOneNotification(t *testing.T) {
	t.Parallel()
	nodes := []*node{startNode(t), startNode(t)}
	p := startPager(t, nodes[0].agent, nodes[1].agent)
	var volumes []*sim.Volume
	var replicas []*sim.Container
	for i, letter := range "bcdfghjklmnpqrstvwxz" {
		n := nodes[i%len(nodes)]
		pod := n.AddPodWith(t, sim.PodSpec{Namespace: "shop", Name: "web-7d9f8b6c54-x2x4" + string(letter)})
		v := pod.AddVolume(t, sim.ConfigMap, "config", k("one"))
		volumes, replicas = append(volumes, v), append(replicas, pod.Run(t, "watch-dir-key", v))
		n.agent.WaitHop(t, pod.Name, "config", api.HopRead, api.OK)
	}

	// The change reaches the first replica well before the rest, as with real kubelets.
	volumes[0].Update(t, k("two"))
	first := p.await(t, "firing")[0].Alerts[0]
	mentions(t, first.Annotations["description"], "of shop/web",
		"See: kubectl mountsight status pod/web-7d9f8b6c54-x2x4b -n shop")
	for _, v := range volumes[1:] {
		v.Update(t, k("two"))
	}
	p.awaitCount(t, 20)

	// The pod that it names is mended first, and for longer than a new alert would take to fire.
	for mended, replica := range replicas[:len(replicas)-1] {
		if replica.Reload(t); mended < 8 {
			p.awaitCount(t, 19-mended)
		}
	}
	p.awaitCount(t, 1)
	replicas[len(replicas)-1].Reload(t)
	if all := p.await(t, "resolved"); len(all) != 2 || len(all[0].Alerts) != 1 || len(all[1].Alerts) != 1 {
		t.Errorf("want one alert that fires and resolves, have %+v", all)
	}
}
