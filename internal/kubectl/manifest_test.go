package kubectl

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/internal/kubectl/gate"
	"github.com/mountsight/mountsight/test/fake"
)

// waitFor is a command line that gates a manifest.
func waitFor(t *testing.T, manifest string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "release.yaml")
	if err := os.WriteFile(file, []byte(manifest), 0o644); err != nil {
		t.Fatal(err)
	}
	return "wait --timeout=0 -f " + file
}

func TestAManifestsDataIsGated(t *testing.T) {
	c := fake.NewCluster(t, Run)
	c.AddWebPod("web-a", "new", fake.OK)
	c.ConfigMap.Data, c.ConfigMap.BinaryData = map[string]string{"a": "1", "more": ""}, map[string][]byte{"b": {0}}
	c.Others["/api/v1/namespaces/shop/secrets/db"] = &corev1.Secret{Data: map[string][]byte{"pw": []byte("canary")}}
	const app = "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}"
	const db = app + "}\n---\n{apiVersion: v1, kind: Secret, metadata: {name: db}"
	for manifest, differs := range map[string]string{
		app + "}": "",
		app + `, data: {a: "1", gone: null}, binaryData: {b: AA==}}`: "",
		db + ", data: {pw: Y2FuYXJ5}}":                               "",
		db + ", data: {pw: AA==}, stringData: {pw: canary}}":         "",
		app + ", data: {a: old}}\n---\n" + app + `, data: {a: "1"}}`: "",
		app + `, data: {a: canary, new: ""}}`:                        "in key a, new;",
		app + ", binaryData: {b: AQ==}}":                             "in key b;",
		db + ", stringData: {pw: canary2}}":                          "secret/db in namespace shop differs",
		db + ", data: {pw: AA==}}":                                   "in key pw;",
	} {
		code := gate.ExitNotReached
		if differs == "" {
			code = gate.ExitReached
		}
		for _, format := range []string{"table", "json"} {
			out := c.Run(waitFor(t, manifest)+" --allow-unused -o "+format, code, differs)
			if strings.Contains(out, "canary") || strings.Contains(out, "Y2FuYXJ5") {
				t.Errorf("it prints a value:\n%s", out)
			}
		}
	}
	const absent = "{apiVersion: v1, kind: ConfigMap, metadata: {name: absent}"
	c.Run(waitFor(t, absent+"}"), gate.ExitError, "get configmap/absent")
	c.Run(waitFor(t, absent+", data: {a: b}}"), gate.ExitNotReached, "namespace shop has no configmap/absent")
	c.Run(waitFor(t, db+", data: {pw: '!'}}"), gate.ExitError, `key "pw" is not in base64`)
	c.Run(waitFor(t, app+"}\n---\n{apiVersion: v1, kind: Service, metadata: {name: web}}"), gate.ExitReached,
		"not gated: service/web")
}

func TestAManifestThatIsAppliedLaterIsAwaited(t *testing.T) {
	c := fake.NewCluster(t, Run)
	c.AddWebPod("web-a", "new", fake.OK)
	gets := 0
	c.BeforeGet = func() {
		if gets++; gets > 1 {
			c.ConfigMap.Data = map[string]string{"a": "b"}
		}
	}
	c.Run(waitFor(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {a: b}}")+" --timeout=1m",
		gate.ExitReached, "differs from the manifest in key a")
}

func TestAManifestsWorkloadMustUseItsObjects(t *testing.T) {
	c := fake.NewCluster(t, Run)
	c.AddWebPod("web-a", "new", fake.OK)
	using := func(kind, name, more string) string {
		return waitFor(t, "{"+kind+", metadata: {name: web}, spec: {"+more+"template: {spec: "+
			"{containers: [{envFrom: [{configMapRef: {name: "+name+"}}]}]}}}}")
	}
	const deployment, job = "apiVersion: apps/v1, kind: Deployment", "apiVersion: batch/v1, kind: Job"
	c.Run(using(deployment, "app", ""), gate.ExitNotReached, "namespace shop has no deployment/web")
	c.AddWeb(fake.RolledOut)
	c.Run(using(deployment, "app", ""), gate.ExitReached)
	c.Run(using(deployment, "app-2", ""), gate.ExitNotReached, "deployment/web does not use configmap/app-2")
	c.Run(using(job, "app", "")+" cm/app", gate.ExitNotReached, "has no job/web")
	c.Run(using(job, "app", "ttlSecondsAfterFinished: 0, ")+" cm/app", gate.ExitReached, "not gated: job/web (gone")
}
