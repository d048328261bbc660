// Package release knows what a release is made of: its manifests, the objects that its workloads use,
// and how far their rollouts have come.
package release

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
)

// maxManifestBytes bounds one file, or standard input.
const maxManifestBytes = 256 << 20

// Kinds are the kinds that make up a release.
var Kinds = []cluster.Kind{
	cluster.ConfigMap,
	cluster.Secret,
	cluster.Deployment,
	cluster.StatefulSet,
	cluster.DaemonSet,
}

// manifest is the part of an object that names it. cli-runtime's builder would read the
// same files, but its errors quote the document, and with it a Secret's values.
type manifest struct {
	APIVersion, Kind string
	Metadata         struct {
		Name, Namespace string
		Annotations     struct {
			HelmHook string `json:"helm.sh/hook"`
		}
	}
	Items []*manifest
}

// Files are -f and -R, as kubectl apply has them.
type Files struct {
	Paths     []string
	Recursive bool
}

// Read returns the objects that wait can gate. One without a namespace has none here.
func (f Files) Read(stdin io.Reader) (refs []cluster.Ref, err error) {
	add := func(name string, content io.Reader) error {
		found, err := readManifests(content)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		refs = append(refs, found...)
		return nil
	}
	for _, root := range f.Paths {
		if root == "-" {
			err = add("standard input", stdin)
		} else {
			err = f.walk(root, add)
		}
		if err != nil {
			return nil, err
		}
	}
	return refs, nil
}

func (f Files) walk(root string, visit func(name string, content io.Reader) error) error {
	if info, err := os.Stat(root); err == nil && info.IsDir() {
		root += string(filepath.Separator) // which follows a link to a directory
	}
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != root && !f.Recursive:
			return filepath.SkipDir
		case entry.IsDir(), path != root && !slices.Contains([]string{".json", ".yaml", ".yml"}, filepath.Ext(path)):
			return nil
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		return visit(path, file)
	})
}

// YAML also ends a line at a lone CR, but the decoder finds no further document after one.
var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

var errorLine = regexp.MustCompile(`yaml: (line \d+):`)

func readManifests(content io.Reader) (refs []cluster.Ref, err error) {
	limited := &io.LimitedReader{R: content, N: maxManifestBytes}
	text, err := io.ReadAll(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	} else if limited.N == 0 {
		return nil, fmt.Errorf("it is over %d MiB", maxManifestBytes>>20)
	}
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(lineEnds.Replace(string(text))), 4096)
	for document := 1; ; document++ {
		var m *manifest
		switch err := decoder.Decode(&m); {
		case errors.Is(err, io.EOF):
			return refs, nil
		case err != nil:
			// The parser's own words can quote a value.
			where := fmt.Sprint("document ", document)
			if line := errorLine.FindStringSubmatch(err.Error()); line != nil {
				where += ", at its " + line[1] + ","
			}
			return nil, fmt.Errorf("%s is not a Kubernetes object in valid YAML or JSON", where)
		}
		found, err := m.refs()
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", document, err)
		}
		refs = append(refs, found...)
	}
}

func (m *manifest) refs() (refs []cluster.Ref, err error) {
	if m == nil {
		return nil, nil
	}
	version := schema.FromAPIVersionAndKind(m.APIVersion, m.Kind)
	builtIn := version.Group == "" || version.Group == "apps"
	k := cluster.Kind(strings.ToLower(m.Kind))
	switch {
	case m.Kind == "" || m.APIVersion == "":
		return nil, fmt.Errorf("object %q lacks a kind or an apiVersion", m.Metadata.Name)
	case strings.HasSuffix(m.Kind, "List") && m.Metadata.Name == "":
		return m.itemRefs()
	case builtIn && !scheme.Scheme.Recognizes(version):
		return nil, fmt.Errorf("object %q has the unknown kind %q in apiVersion %q", m.Metadata.Name, m.Kind,
			m.APIVersion)
	case !builtIn || !slices.Contains(Kinds, k):
		return nil, nil
	case m.Metadata.Annotations.HelmHook != "":
		return nil, nil // helm template prints a hook's objects, and the release does not keep them
	case m.Metadata.Name == "":
		return nil, fmt.Errorf("the %s has no name", m.Kind)
	default:
		return []cluster.Ref{
			{Namespace: m.Metadata.Namespace, Target: cluster.Target{Kind: k, Name: m.Metadata.Name}},
		}, nil
	}
}

func (m *manifest) itemRefs() (refs []cluster.Ref, err error) {
	for i, item := range m.Items {
		// The items of a ConfigMapList need not say what they are.
		if item != nil && m.Kind != "List" {
			item.Kind = cmp.Or(item.Kind, strings.TrimSuffix(m.Kind, "List"))
			item.APIVersion = cmp.Or(item.APIVersion, m.APIVersion)
		}
		found, err := item.refs()
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", i+1, err)
		}
		refs = append(refs, found...)
	}
	return refs, nil
}

// Place gives each target its namespace, by kubectl apply's rule, and drops any that is named twice.
func Place(c *cluster.Cluster, targets []cluster.Ref) (placed []cluster.Ref, err error) {
	for _, t := range targets {
		t.Namespace = cmp.Or(t.Namespace, c.Namespace)
		if c.NamespaceGiven && t.Namespace != c.Namespace {
			return nil, fmt.Errorf("the manifest puts %s in namespace %s, and -n says %s", t.Target, t.Namespace,
				c.Namespace)
		}
		if !slices.Contains(placed, t) {
			placed = append(placed, t)
		}
	}
	return placed, nil
}
