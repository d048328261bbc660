// Package release knows what a release is made of: its manifests, the objects that its workloads use,
// and how far their rollouts have come.
package release

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	exactjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
)

// Kinds are the kinds that make up a release.
var Kinds = []cluster.Kind{
	cluster.ConfigMap,
	cluster.Secret,
	cluster.Deployment,
	cluster.StatefulSet,
	cluster.DaemonSet,
	cluster.Job,
	cluster.CronJob,
}

// Manifest is all that kubectl would apply.
type Manifest struct {
	Items []Item
	// Skipped names the objects that a gate has nothing to say about.
	Skipped []string
}

// Item is an object or a workload, and what the manifest gives of it.
type Item struct {
	cluster.Ref
	// SHA256 has the hash of each key's value. The values themselves are not kept.
	SHA256 map[string][]byte
	// Sources are the objects that a workload's template uses.
	Sources []Source
	// Expires is set for a Job that is deleted once it has finished.
	Expires bool
}

// Gives says whether the manifest does more than name it.
func (i Item) Gives() bool { return len(i.SHA256)+len(i.Sources) > 0 }

// Differences lists the keys that the cluster's object lacks or has otherwise.
func (i Item) Differences(o cluster.Object) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(i.SHA256)), func(key string) bool {
		return bytes.Equal(i.SHA256[key], o.Digests.SHA256[key])
	})
}

// header is the part of an object that names it. cli-runtime's builder would read the
// same files, but its errors quote the document, and with it a Secret's values.
type header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name         string `json:"name"`
		GenerateName string `json:"generateName"`
		Namespace    string `json:"namespace"`
		Annotations  struct {
			HelmHook string `json:"helm.sh/hook"`
			ArgoHook string `json:"argocd.argoproj.io/hook"`
		} `json:"annotations"`
	} `json:"metadata"`
	Items []json.RawMessage `json:"items"`
}

func (m *Manifest) read(content io.Reader) error {
	var spent budget
	return eachDocument(content, func(document []byte) error {
		if err := spent.spend(document); err != nil {
			return err
		}
		objects := jsonValues(document)
		if objects == nil {
			object, err := yaml.YAMLToJSON(document)
			if err != nil {
				return syntaxError(err)
			}
			objects = append(objects, object)
		}
		for _, object := range objects {
			if err := m.add(object, header{}, 0); err != nil {
				return err
			}
		}
		return nil
	})
}

// jsonValues is nil unless the document is JSON, which needs no "---" between its objects.
func jsonValues(document []byte) (values []json.RawMessage) {
	if !bytes.HasPrefix(bytes.TrimSpace(document), []byte("{")) {
		return nil
	}
	for decoder := json.NewDecoder(bytes.NewReader(document)); ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return values
		} else if err != nil {
			return nil
		}
		values = append(values, value)
	}
}

// maxDepth bounds Lists in Lists, each of which is parsed again.
const maxDepth = 8

func (m *Manifest) add(object json.RawMessage, list header, depth int) error {
	var h *header
	if exactjson.Unmarshal(object, &h) != nil {
		return errSyntax
	} else if h == nil {
		return nil
	}
	// The items of a ConfigMapList need not say what they are.
	h.Kind = cmp.Or(h.Kind, strings.TrimSuffix(list.Kind, "List"))
	h.APIVersion = cmp.Or(h.APIVersion, list.APIVersion)
	version := schema.FromAPIVersionAndKind(h.APIVersion, h.Kind)
	builtIn := slices.Contains([]string{"", "apps", "batch"}, version.Group)
	meta := h.Metadata
	t := cluster.Target{Kind: cluster.Kind(strings.ToLower(h.Kind)), Name: cmp.Or(meta.Name, meta.GenerateName)}
	switch {
	case h.Kind == "" || h.APIVersion == "":
		return fmt.Errorf("object %q lacks a kind or an apiVersion", meta.Name)
	case version.Group == "kustomize.config.k8s.io":
		return errKustomization
	case h.Items != nil || strings.HasSuffix(h.Kind, "List") && (builtIn || t.Name == ""):
		return m.addItems(*h, depth) // to kubectl, whatever has items is a list
	case builtIn && !scheme.Scheme.Recognizes(version):
		return fmt.Errorf("object %q has the unknown kind %q in apiVersion %q", meta.Name, h.Kind, h.APIVersion)
	case !builtIn:
		m.Skipped = append(m.Skipped, fmt.Sprintf("%s.%s/%s", t.Kind, version.Group, t.Name))
	case !slices.Contains(Kinds, t.Kind):
		m.Skipped = append(m.Skipped, t.String())
	case meta.Annotations.HelmHook+meta.Annotations.ArgoHook != "":
		m.Skipped = append(m.Skipped, t.String()+" (a hook)") // the release does not keep it
	case t.Name == "":
		return fmt.Errorf("the %s has no name", h.Kind)
	case meta.Name == "":
		m.Skipped = append(m.Skipped, t.String()+" (a generated name)")
	default:
		item := Item{Ref: cluster.Ref{Namespace: meta.Namespace, Target: t}}
		fill := item.readData
		if t.Kind.HasTemplate() {
			fill = item.readTemplate
		}
		if err := fill(object); err != nil {
			return fmt.Errorf("%s: %w", t, err)
		}
		m.Items = append(m.Items, item)
	}
	return nil
}

func (m *Manifest) addItems(list header, depth int) error {
	if depth >= maxDepth {
		return fmt.Errorf("%w of %d Lists in Lists", errLimit, maxDepth)
	}
	for i, item := range list.Items {
		if len(item) == 0 {
			continue
		} else if err := m.add(item, list, depth+1); err != nil {
			return fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	return nil
}

func (i *Item) readData(object json.RawMessage) error {
	// A null asks kubectl to remove the key.
	type values map[string]*string
	var given struct {
		Data       values `json:"data"`
		BinaryData values `json:"binaryData"`
		StringData values `json:"stringData"`
	}
	if exactjson.Unmarshal(object, &given) != nil {
		return errors.New("its data is not a map of strings")
	}
	encoded, plain := given.BinaryData, given.Data
	if i.Kind == cluster.Secret {
		encoded, plain = given.Data, given.StringData
	}
	i.SHA256 = map[string][]byte{}
	for key, value := range encoded {
		if value == nil {
			continue
		}
		decoded, err := base64.StdEncoding.DecodeString(*value)
		if err != nil {
			return fmt.Errorf("key %q is not in base64", key)
		}
		i.SHA256[key] = new(sha256.Sum256(decoded))[:]
	}
	// As in the API server, stringData wins over data.
	for key, value := range plain {
		if value != nil {
			i.SHA256[key] = new(sha256.Sum256([]byte(*value)))[:]
		}
	}
	return nil
}

// templated is what the specs of all workloads share, with a container cut down to what names objects.
type templated struct {
	Template struct {
		Spec struct {
			Volumes        []corev1.Volume `json:"volumes"`
			InitContainers []takes         `json:"initContainers"`
			Containers     []takes         `json:"containers"`
		} `json:"spec"`
	} `json:"template"`
	JobTemplate *struct {
		Spec templated `json:"spec"`
	} `json:"jobTemplate"`
	TTL *int32 `json:"ttlSecondsAfterFinished"`
}

type takes struct {
	Env          []corev1.EnvVar        `json:"env"`
	EnvFrom      []corev1.EnvFromSource `json:"envFrom"`
	VolumeMounts []corev1.VolumeMount   `json:"volumeMounts"`
}

func (i *Item) readTemplate(object json.RawMessage) error {
	var given struct {
		Spec templated `json:"spec"`
	}
	if exactjson.Unmarshal(object, &given) != nil {
		return errors.New("a field of its pod template has the wrong type")
	}
	i.Expires = given.Spec.TTL != nil
	if job := given.Spec.JobTemplate; job != nil {
		given.Spec = job.Spec
	}
	pod := given.Spec.Template.Spec
	spec := corev1.PodSpec{Volumes: pod.Volumes}
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		spec.Containers = append(spec.Containers,
			corev1.Container{Env: c.Env, EnvFrom: c.EnvFrom, VolumeMounts: c.VolumeMounts})
	}
	i.Sources = SourcesOf(&spec)
	return nil
}

// Place gives each item its namespace, by kubectl apply's rule, or leaves it without one if it is to be
// looked for everywhere. Of two that are one object the later stands, as it would be applied last.
func Place(c *cluster.Cluster, items []Item, everywhere bool) (placed []Item, err error) {
	at := map[cluster.Ref]int{}
	for _, item := range items {
		if !everywhere {
			item.Namespace = cmp.Or(item.Namespace, c.Namespace)
			if c.NamespaceGiven && item.Namespace != c.Namespace {
				return nil, fmt.Errorf("the manifest puts %s in namespace %s, and -n says %s", item.Target,
					item.Namespace, c.Namespace)
			}
		}
		if earlier, named := at[item.Ref]; !named {
			at[item.Ref], placed = len(placed), append(placed, item)
		} else if item.Gives() {
			placed[earlier] = item
		}
	}
	return placed, nil
}
