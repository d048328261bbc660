package released

import (
	"cmp"
	"fmt"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/mountsight/mountsight/internal/kubectl/gate"
	"github.com/mountsight/mountsight/internal/output/metrics"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
)

func TestMetrics(t *testing.T) {
	var facts []string
	for _, metric := range metrics.New(nil).Definitions {
		facts = append(facts, metric.Name+" "+metric.Type)
		for _, label := range metric.Labels {
			facts = append(facts, metric.Name+" has the label "+label)
		}
	}
	requirePinned(t, "metrics.txt", facts)
}

func TestAlerts(t *testing.T) {
	var file struct {
		Groups []struct{ Rules []struct{ Alert string } }
	}
	agenttest.Must(t, yaml.Unmarshal(readSource(t, "deploy/alerts.yaml"), &file))
	var names []string
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			if rule.Alert != "" { // The others are recording rules.
				names = append(names, rule.Alert)
			}
		}
	}
	requirePinned(t, "alerts.txt", names)
}

func TestReasonsAndCauses(t *testing.T) {
	var facts []string
	for _, entry := range api.Catalogue() {
		facts = append(facts, fmt.Sprintf("%s at %s", entry.Reason, cmp.Or(entry.Hop, "node")))
		for _, cause := range entry.Causes {
			facts = append(facts, fmt.Sprintf("%s/%s", entry.Reason, cause))
		}
	}
	requirePinned(t, "findings.txt", facts)
}

func TestAnnotations(t *testing.T) {
	requirePinned(t, "annotations.txt",
		[]string{api.IgnoreAnnotation, api.FollowAnnotation, api.ReloadAnnotation, gate.SyncAnnotation})
}
