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

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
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

func describeRefs(refs []cluster.Ref) (names []string) {
	for _, r := range refs {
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
		if refs, err := (Files{[]string{dir}, recursive}).Read(nil); err != nil || len(refs) != want {
			t.Errorf("recursive %v: got %v, %v", recursive, refs, err)
		}
	}
}

func FuzzManifests(f *testing.F) {
	f.Add(rendered)
	f.Add(`{"apiVersion": "v1", "kind": "List", "items": [null, {"kind": "SecretList"}]}`)
	f.Fuzz(func(t *testing.T, content string) {
		refs, err := readManifests(strings.NewReader(content))
		for _, r := range refs {
			if err != nil || r.Name == "" || !slices.Contains(Kinds, r.Kind) {
				t.Errorf("got %+v and %v", r, err)
			}
		}
	})
}
