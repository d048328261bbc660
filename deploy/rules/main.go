// Command rules writes the Prometheus rule file, and the chart's copy of it,
// from the findings catalogue.
package main

//go:generate go run . ../alerts.yaml ../helm/mountsight/files/alerts.yaml

import (
	"bytes"
	_ "embed"
	"fmt"
	"log"
	"os"
	"strings"
	"text/template"

	"github.com/mountsight/mountsight/pkg/api"
)

//go:embed alerts.yaml.tmpl
var source string

// findingAlert is the alert for one reason.
type findingAlert struct {
	api.Description
	For string
}

func findingAlerts() []findingAlert {
	var alerts []findingAlert
	for _, d := range api.Catalogue() {
		switch {
		case d.Worst == api.Info:
		case d.Reason == api.SubPathStale, d.Reason == api.SourceMissing:
			// Both hold in the old pods of an ordinary rolling update.
			alerts = append(alerts, findingAlert{d, "15m"})
		default:
			alerts = append(alerts, findingAlert{d, "5m"})
		}
	}
	return alerts
}

// nodeReasons is a regular expression for the reasons that belong to no hop.
func nodeReasons() string {
	var reasons []string
	for _, d := range api.Catalogue() {
		if d.Hop == "" {
			reasons = append(reasons, string(d.Reason))
		}
	}
	return strings.Join(reasons, "|")
}

func runbook(heading string) string {
	return "https://github.com/mountsight/mountsight/blob/main/docs/runbooks.md#" + strings.ToLower(heading)
}

func write(paths []string) error {
	// The usual delimiters belong to Prometheus's own templates.
	rules, err := template.New("alerts").Delims("<<", ">>").Funcs(template.FuncMap{
		"findingAlerts": findingAlerts, "nodeReasons": nodeReasons, "runbook": runbook,
		"namespace": func() string { return "{{ or $labels.exported_namespace $labels.namespace }}" },
	}).Parse(source)
	if err != nil {
		return err
	}
	var out bytes.Buffer
	fmt.Fprintln(&out, "# Code generated from deploy/rules by make generate. DO NOT EDIT.")
	if err := rules.Execute(&out, nil); err != nil {
		return err
	}
	for _, path := range paths {
		if err := os.WriteFile(path, out.Bytes(), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func main() {
	if err := write(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}
