//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/chart"
	"github.com/mountsight/mountsight/test/lab"
)

// scrapeJob is the part of Prometheus's scrape_config that the project uses.
type scrapeJob struct {
	Name        string          `json:"job_name"`
	HonorLabels bool            `json:"honor_labels"`
	Discovery   json.RawMessage `json:"kubernetes_sd_configs,omitempty"`
	Targets     []targetGroup   `json:"static_configs"`
	Relabelings []relabeling    `json:"relabel_configs"`
}

type targetGroup struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}

// discoverAgents stands in for Kubernetes discovery, which Debian builds its
// Prometheus without: one target for each port of each agent.
func discoverAgents(t *testing.T, node *lab.Node) (groups []targetGroup) {
	pods, err := node.Client.CoreV1().Pods(agentNamespace).List(t.Context(), metav1.ListOptions{})
	agenttest.Must(t, err)
	for _, pod := range pods.Items {
		agent := pod.Spec.Containers[0]
		for _, port := range agent.Ports {
			groups = append(
				groups,
				targetGroup{[]string{fmt.Sprint(pod.Status.PodIP, ":", port.ContainerPort)}, map[string]string{
					"__meta_kubernetes_namespace":                        pod.Namespace,
					"__meta_kubernetes_pod_name":                         pod.Name,
					"__meta_kubernetes_pod_node_name":                    pod.Spec.NodeName,
					"__meta_kubernetes_pod_container_name":               agent.Name,
					"__meta_kubernetes_pod_container_port_name":          port.Name,
					"__meta_kubernetes_pod_label_app_kubernetes_io_name": pod.Labels["app.kubernetes.io/name"],
				}},
			)
		}
	}
	return groups
}

type relabeling struct {
	Action      string   `json:"action,omitempty"`
	Sources     []string `json:"source_labels,omitempty"`
	Regex       string   `json:"regex,omitempty"`
	Target      string   `json:"target_label,omitempty"`
	Replacement string   `json:"replacement,omitempty"`
}

// jobOfPodMonitor does what the Prometheus Operator does: it labels the target
// with the agent's own pod, and then applies the PodMonitor's relabelings.
func jobOfPodMonitor(t *testing.T, objects chart.Objects) scrapeJob {
	endpoint := chart.Decode[struct {
		Spec struct {
			PodMetricsEndpoints []struct {
				Port        string
				HonorLabels bool
				Relabelings []struct {
					Action, Regex, TargetLabel, Replacement string
					SourceLabels                            []string
				}
			}
		}
	}](t, objects, "PodMonitor").Spec.PodMetricsEndpoints[0]
	job := scrapeJob{Name: "podMonitor/mountsight/mountsight/0", HonorLabels: endpoint.HonorLabels,
		Relabelings: []relabeling{
			{Action: "keep", Sources: []string{"__meta_kubernetes_pod_container_port_name"}, Regex: endpoint.Port},
			{Target: "namespace", Sources: []string{"__meta_kubernetes_namespace"}},
			{Target: "pod", Sources: []string{"__meta_kubernetes_pod_name"}},
			{Target: "container", Sources: []string{"__meta_kubernetes_pod_container_name"}},
		}}
	for _, r := range endpoint.Relabelings {
		job.Relabelings = append(job.Relabelings,
			relabeling{r.Action, r.SourceLabels, r.Regex, r.TargetLabel, r.Replacement})
	}
	return job
}

// jobOfTheManual is the scrape_config that docs/monitoring.md tells users to copy.
func jobOfTheManual(t *testing.T) scrapeJob {
	page, err := os.ReadFile(filepath.Join(agenttest.ModuleRoot(t), "docs", "monitoring.md"))
	agenttest.Must(t, err)
	_, block, _ := strings.Cut(string(page), "scrape_configs:\n")
	block, _, _ = strings.Cut(block, "```")
	var jobs [1]scrapeJob
	agenttest.Must(t, yaml.UnmarshalStrict([]byte(block), &jobs))
	return jobs[0]
}

// prometheus is Debian's Prometheus, running on the node.
type prometheus struct {
	t       *testing.T
	url     string
	client  http.Client
	started time.Time
}

var prometheusesStarted atomic.Int32

func startPrometheus(t *testing.T, node *lab.Node, job scrapeJob, objects chart.Objects, flags ...string) *prometheus {
	dir := t.TempDir()
	job.Discovery, job.Targets = nil, discoverAgents(t, node)
	jobJSON, err := json.Marshal(job)
	agenttest.Must(t, err)
	config := "global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [rules.json]\nscrape_configs: [" + string(
		jobJSON,
	) + "]"
	rules := chart.Decode[struct{ Spec json.RawMessage }](t, objects, "PrometheusRule").Spec
	agenttest.Must(t, os.WriteFile(filepath.Join(dir, "rules.json"), rules, 0o600))
	agenttest.Must(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(config), 0o600))

	address := fmt.Sprint("127.0.0.1:", 9090+prometheusesStarted.Add(1)) // the lab's network is its own
	cmd := node.Command(
		agenttest.NeedProgram(t, "prometheus"),
		"--config.file="+dir+"/config.yaml",
		"--storage.tsdb.path="+dir+"/data",
		"--web.listen-address="+address,
		"--enable-feature=exemplar-storage",
		"--log.level=warn",
	)
	cmd.Args, cmd.Stderr = append(cmd.Args, flags...), t.Output()
	agenttest.Must(t, node.Launch(cmd))
	t.Cleanup(func() {
		agenttest.Must(t, cmd.Process.Kill())
		_ = cmd.Wait() // it reports the kill
	})
	return &prometheus{
		t,
		"http://" + address,
		http.Client{Transport: &http.Transport{DialContext: node.Dial}},
		time.Now(),
	}
}

func (p *prometheus) fetch(url string) ([]byte, error) {
	response, err := p.client.Get(url)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return body, err
}

func askPrometheus[Data any](p *prometheus, path string, query url.Values) (Data, error) {
	var answer struct{ Data Data }
	body, err := p.fetch(p.url + "/api/v1/" + path + "?" + query.Encode())
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	return answer.Data, err
}

// await waits until an instant query gets data.
func (p *prometheus) await(expr string) {
	p.t.Helper()
	agenttest.Eventually(p.t, func() error { return p.hasData(expr, "query", url.Values{}) })
}

// hasData does not count NaN, which a histogram gives for no observations.
func (p *prometheus) hasData(expr, path string, query url.Values) error {
	query.Set("query", expr)
	data, err := askPrometheus[struct {
		Result []struct {
			Value  *model.SamplePair
			Values []model.SamplePair
		}
	}](p, path, query)
	if err != nil {
		return err
	}
	isNumber := func(sample model.SamplePair) bool { return !math.IsNaN(float64(sample.Value)) }
	for _, series := range data.Result {
		if series.Value != nil && isNumber(*series.Value) || slices.ContainsFunc(series.Values, isNumber) {
			return nil
		}
	}
	return fmt.Errorf("no data for %s", expr)
}

type alert struct {
	State               string
	Labels, Annotations map[string]string
}

// awaitAlert waits until there is exactly one alert of a name, and it fires
// with the text in its description.
func (p *prometheus) awaitAlert(name, text string) (found alert) {
	p.t.Helper()
	agenttest.Eventually(p.t, func() error {
		data, err := askPrometheus[struct{ Alerts []alert }](p, "alerts", nil)
		if err != nil {
			return err
		}
		named := slices.DeleteFunc(data.Alerts, func(a alert) bool { return a.Labels["alertname"] != name })
		if len(named) != 1 || named[0].State != "firing" ||
			!strings.Contains(named[0].Annotations["description"], text) {
			return fmt.Errorf("want one %s firing with %q, have %+v", name, text, named)
		}
		found = named[0]
		return nil
	})
	p.t.Logf("firing: %v\n%s", found.Labels, found.Annotations["description"])
	return found
}

type dashboardQuery struct {
	Expr     string
	Exemplar bool
}

// requireDashboardData runs each variable's and each panel's query as Grafana
// would, both with "All" and with one namespace and node chosen. It leaves out
// those that lack the text only.
func (p *prometheus) requireDashboardData(namespace, only string) {
	files, err := filepath.Glob(filepath.Join(agenttest.ModuleRoot(p.t), "dashboards", "*.json"))
	agenttest.Must(p.t, err)
	var queries []dashboardQuery
	for _, file := range files {
		var dashboard struct {
			Templating struct {
				List []struct{ Type, Query string }
			}
			Panels []struct{ Targets []dashboardQuery }
		}
		content, err := os.ReadFile(file)
		agenttest.Must(p.t, err)
		agenttest.Must(p.t, json.Unmarshal(content, &dashboard))
		for _, variable := range dashboard.Templating.List {
			if variable.Type == "query" {
				metric, label, _ := strings.Cut(
					strings.TrimSuffix(strings.TrimPrefix(variable.Query, "label_values("), ")"),
					", ",
				)
				queries = append(queries, dashboardQuery{Expr: metric + "{" + label + `!=""}`})
			}
		}
		for _, panel := range dashboard.Panels {
			queries = append(queries, panel.Targets...)
		}
	}
	queries = slices.DeleteFunc(queries, func(q dashboardQuery) bool { return !strings.Contains(q.Expr, only) })
	for i := range queries {
		// Prometheus 2.42 keeps no exemplars of a native histogram.
		queries[i].Exemplar = queries[i].Exemplar && only == ""
	}
	if len(queries) == 0 {
		p.t.Fatal("found no dashboard query")
	}
	for _, chosen := range [][2]string{{".*", ".*"}, {namespace, lab.NodeName}} {
		variables := strings.NewReplacer(
			"$namespace",
			chosen[0],
			"$node",
			chosen[1],
			"$job",
			"mountsight",
			"$__rate_interval",
			"1m",
		)
		agenttest.Eventually(p.t, func() error {
			var missing []error
			for _, query := range queries {
				query.Expr = variables.Replace(query.Expr)
				missing = append(missing, p.fillsPanel(query))
			}
			return errors.Join(missing...)
		})
	}
	p.t.Logf("%d queries of %d dashboards got data", len(queries), len(files))
}

func (p *prometheus) fillsPanel(query dashboardQuery) error {
	// A table has data if it had any at some moment: a change is not under way for long.
	unix := func(t time.Time) []string { return []string{strconv.FormatInt(t.Unix(), 10)} }
	period := url.Values{"start": unix(p.started), "end": unix(time.Now()), "step": {"1"}, "query": {query.Expr}}
	if err := p.hasData(query.Expr, "query_range", period); err != nil || !query.Exemplar {
		return err
	}
	series, err := askPrometheus[[]struct {
		Exemplars []struct{ Labels map[string]string }
	}](p, "query_exemplars", period)
	if err == nil && (len(series) == 0 || series[0].Exemplars[0].Labels["trace_id"] == "") {
		err = fmt.Errorf("no exemplar with a trace_id for %s", query.Expr)
	}
	return err
}
