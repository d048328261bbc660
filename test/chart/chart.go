// Package chart runs Helm on the project's chart, for tests.
package chart

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/mountsight/mountsight/test/agenttest"
)

// Dir returns the chart's directory.
func Dir(t agenttest.T) string {
	t.Helper()
	return filepath.Join(agenttest.ModuleRoot(t), "deploy", "helm", "mountsight")
}

// Helm returns the helm on the PATH, or the one from "make deploy-tools".
func Helm(t agenttest.T) string {
	t.Helper()
	if path, err := exec.LookPath("helm"); err == nil {
		return path
	}
	return agenttest.NeedProgram(t, filepath.Join(os.Getenv("HOME"), ".cache", "mountsight", "tools", "bin", "helm"))
}

// Objects holds the YAML of rendered objects by their kind. The keeper's DaemonSet
// is under "Keeper", and the chart repeats no other kind.
type Objects map[string][]byte

// Render is "helm template" for the release mountsight/mountsight.
func Render(t agenttest.T, args ...string) (Objects, error) {
	t.Helper()
	helm := exec.Command(
		Helm(t),
		append([]string{"template", "mountsight", Dir(t), "--namespace=mountsight"}, args...)...)
	var stderr strings.Builder
	helm.Stderr = &stderr
	out, err := helm.Output()
	if err != nil {
		return nil, fmt.Errorf("helm template: %w: %s", err, &stderr)
	}
	objects := Objects{}
	for document := range strings.SplitSeq(string(out), "\n---\n") {
		var header struct {
			Kind     string
			Metadata struct{ Name string }
		}
		agenttest.Must(t, yaml.Unmarshal([]byte(document), &header))
		if strings.HasSuffix(header.Metadata.Name, "-keeper") {
			header.Kind = "Keeper"
		}
		objects[header.Kind] = []byte(document)
	}
	return objects, nil
}

// Decode returns the object of one kind, which must be there.
func Decode[Object any](t agenttest.T, objects Objects, kind string) (object Object) {
	t.Helper()
	if objects[kind] == nil {
		t.Fatalf("the chart rendered no %s", kind)
	}
	agenttest.Must(t, yaml.Unmarshal(objects[kind], &object))
	return object
}
