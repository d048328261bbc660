package cluster

import (
	"fmt"
	"strings"
	"testing"
)

func TestTargetsAreSpelledAsForKubectl(t *testing.T) {
	for args, want := range map[string]string{
		"cm/a Secret/b":       "[configmap/a secret/b]",
		"configmaps a b":      "[configmap/a configmap/b]",
		"deployment.apps/web": "[deployment/web]",
		"pod/web":             "",
		"cm/":                 "",
		"cm/a/b":              "",
	} {
		targets, err := ParseTargets(strings.Fields(args), ConfigMap, Secret, Deployment)
		if (err != nil) != (want == "") || err == nil && fmt.Sprint(targets) != want {
			t.Errorf("%s: got %v, %v", args, targets, err)
		}
	}
}
