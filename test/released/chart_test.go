package released

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/mountsight/mountsight/test/agenttest"
)

const chartDir = "deploy/helm/mountsight/"

func TestChartDefaults(t *testing.T) {
	values, err := yaml.YAMLToJSON(readSource(t, chartDir+"values.yaml"))
	agenttest.Must(t, err)
	requirePinned(t, "chart-defaults.txt", defaults("", values))
}

// defaults lists the leaves of a value. A list is one leaf, since Helm replaces it whole.
func defaults(path string, value json.RawMessage) []string {
	var fields map[string]json.RawMessage
	if json.Unmarshal(value, &fields) != nil || len(fields) == 0 {
		return []string{fmt.Sprintf("%s = %s", path, value)}
	}
	var facts []string
	for name, field := range fields {
		facts = append(facts, defaults(child(path, name), field)...)
	}
	return facts
}

func child(path, name string) string { return strings.TrimPrefix(path+"."+name, ".") }

// schema is the part of JSON Schema that the chart uses to say what it accepts.
type schema struct {
	Ref         string `json:"$ref"`
	Type        string
	Enum        []string
	Items       *schema
	Properties  map[string]schema
	Definitions map[string]schema
}

func TestChartTypes(t *testing.T) {
	var root schema
	agenttest.Must(t, json.Unmarshal(readSource(t, chartDir+"values.schema.json"), &root))
	var facts []string
	for name, property := range root.Properties {
		facts = append(facts, property.facts(name, root.Definitions)...)
	}
	requirePinned(t, "chart-types.txt", facts)
}

func (s schema) facts(path string, definitions map[string]schema) []string {
	if s.Ref != "" {
		return definitions[strings.TrimPrefix(s.Ref, "#/definitions/")].facts(path, definitions)
	}
	var facts []string
	if s.Type != "" {
		facts = append(facts, path+" "+s.Type)
	}
	for _, value := range s.Enum {
		facts = append(facts, path+" may be "+value)
	}
	if s.Items != nil {
		facts = append(facts, s.Items.facts(path+"[]", definitions)...)
	}
	for name, property := range s.Properties {
		facts = append(facts, property.facts(child(path, name), definitions)...)
	}
	return facts
}
