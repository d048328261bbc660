package release

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const rendered = `---
# Source: shop/templates/empty.yaml
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: app  # a comment
  annotations: {count: "1"}
data:
  document: |
    ---
    kind: Secret

---
apiVersion: v1
kind: Service
metadata: {name: web}
--- # a custom resource may use any name
apiVersion: example.com/v1
kind: Deployment
metadata: {name: not-ours}
---
apiVersion: v1
kind: Secret
metadata: {name: for-a-hook, annotations: {helm.sh/hook: pre-install}}
---
apiVersion: v1
kind: List
items:
  - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: bank}}
  - {apiVersion: v1, kind: SecretList, items: [{metadata: {name: tls}}]}
...
`

func describeRefs(m Manifest) (names []string) {
	for _, r := range m.Items {
		names = append(names, r.Namespace+":"+r.String())
	}
	return names
}

func TestManifestsAsPeopleSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(rendered)
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"as rendered": rendered, "CRLF": strings.ReplaceAll(rendered, "\n", "\r\n"), "BOM": "\ufeff" + rendered,
		"from PowerShell": utf16, "no last newline": strings.TrimSpace(rendered),
		"CR": strings.ReplaceAll(rendered, "\n", "\r"),
		"JSON": `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "app"}}
			{"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db", "namespace": "bank"}}
			{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tls"}}`,
	} {
		refs, err := Files{Paths: []string{"-"}}.Read(strings.NewReader(content))
		if got := fmt.Sprint(describeRefs(refs)); err != nil ||
			got != "[:configmap/app bank:statefulset/db :secret/tls]" {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func writeFiles(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(
			os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644),
		); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func configMapNamed(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}"
}

func TestDirectoriesAreReadAsKubectlReadsThem(t *testing.T) {
	dir := writeFiles(t, map[string]string{
		"a.yaml":      configMapNamed("a"),
		"b.yml":       configMapNamed("b"),
		"README.md":   "# Notes: [",
		"deep/c.yaml": configMapNamed("c"),
	})
	for recursive, want := range map[bool]int{false: 2, true: 3} {
		if refs, err := (Files{Paths: []string{dir}, Recursive: recursive}).Read(nil); err != nil ||
			len(refs.Items) != want {
			t.Errorf("recursive %v: got %v, %v", recursive, refs, err)
		}
	}
}

func FuzzManifests(f *testing.F) {
	f.Add(rendered)
	f.Add(`{"apiVersion": "v1", "kind": "List", "items": [null, {"kind": "SecretList"}]}`)
	f.Fuzz(func(t *testing.T, content string) {
		m, err := Files{Paths: []string{"-"}}.Read(strings.NewReader(content))
		for _, r := range m.Items {
			if err != nil || r.Name == "" || !slices.Contains(Kinds, r.Kind) {
				t.Errorf("got %+v and %v", r, err)
			}
		}
	})
}

func read(content string) (Manifest, error) {
	return Files{Paths: []string{"-"}}.Read(strings.NewReader(content))
}

func TestNothingIsSkippedInSilence(t *testing.T) {
	m, err := read(rendered + `---
{apiVersion: v1, kind: List, metadata: {name: named}, items: [{apiVersion: batch/v1, kind: Job, metadata: {name: a}}]}
---
{apiVersion: x.io/v1, kind: Bundle, metadata: {name: b}, items: [{apiVersion: v1, kind: Secret, metadata: {name: b}}]}
---
{apiVersion: x.io/v1, kind: AllowList, metadata: {name: c}}
---
{apiVersion: batch/v1, kind: Job, metadata: {generateName: d-}}
`)
	const want = "[:configmap/app bank:statefulset/db :secret/tls :job/a :secret/b] [service/web " +
		"deployment.example.com/not-ours secret/for-a-hook (a hook) allowlist.x.io/c job/d- (a generated name)]"
	if got := fmt.Sprint(describeRefs(m), m.Skipped); err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
	if _, err := read(configMapNamed("a") + "\n--- {apiVersion: v1, kind: Secret, metadata: {name: b}}"); err == nil {
		t.Error("an object on the line of its --- was dropped")
	}
}

func TestKustomizations(t *testing.T) {
	const generator = "secretGenerator: [{name: db, literals: [password=canary], files: [odd.txt]}]\n"
	dir := writeFiles(t, map[string]string{
		"good/kustomization.yaml":  "namespace: bank\nnamePrefix: x-\nresources: [a.yaml]\n" + generator,
		"good/a.yaml":              configMapNamed("a"),
		"good/odd.txt":             "* & [ no YAML",
		"bad/kustomization.yaml":   "secretGenerator: [{name: db, literals: [canary]}]",
		"bomb/kustomization.yaml":  "resources: [a.yaml]",
		"bomb/a.yaml":              aliases(1<<20, 3000),
		"patch/kustomization.yaml": fmt.Sprintf("patches: [{patch: %q}]", aliases(1<<20, 3000)),
	})
	m, err := Files{Kustomize: dir + "/good"}.Read(nil)
	if got := fmt.Sprint(
		describeRefs(m),
	); err != nil ||
		!strings.HasPrefix(got, "[bank:configmap/x-a bank:secret/x-db-") ||
		len(m.Items[1].SHA256) != 2 {
		t.Errorf("got %s, %v", got, err)
	}
	if _, err := (Files{Paths: []string{dir + "/good"}}).Read(nil); !errors.Is(err, errKustomization) {
		t.Errorf("-f gave %v", err)
	}
	if _, err := (Files{Kustomize: dir + "/bad"}).Read(nil); err == nil || strings.Contains(err.Error(), "canary") {
		t.Errorf("a bad one gave %v", err)
	}
	for _, name := range []string{"/bomb", "/patch"} {
		if _, err := (Files{Kustomize: dir + name}).Read(nil); !errors.Is(err, errLargeDocument) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}
