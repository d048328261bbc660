//go:build e2e

package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
)

var payloadSeed = flag.Uint64("payload.seed", 1, "seed of TestRandomVolumesAgreeWithTheKubelet")

// The kubelet itself is the oracle. While it is paused, the agent says which
// files an edit will change; once it runs, exactly those must have changed.
func TestRandomVolumesAgreeWithTheKubelet(t *testing.T) {
	const pods, volumesPerPod, rounds = 3, 16, 5
	t.Logf("-payload.seed=%d", *payloadSeed)
	node := sharedNode(t)
	s := observe(t, node, withSecrets(t, node)).scene(t)
	g := generator{rand.New(rand.NewPCG(*payloadSeed, 0))}
	versions := map[string]string{}
	editAll := func() {
		for _, name := range sourceNames {
			versions["configmap/"+name] = s.Apply(g.configMap(name)).GetResourceVersion()
			versions["secret/"+name] = s.Apply(secret(name, g.data())).GetResourceVersion()
		}
	}
	editAll()
	var all []*corev1.Pod
	for i := range pods {
		pod := podWith(fmt.Sprint("random-", i), g.volume(), app("idle"))
		for j := range volumesPerPod - 1 {
			addVolume(pod, fmt.Sprint("v", j), g.volume())
		}
		all = append(all, pod)
	}
	s.Start(all...)
	before := s.awaitAgreement(all, versions)

	changes := 0
	for round := range rounds {
		var predicted map[string]api.Volume
		s.whileKubeletPaused(func() {
			editAll()
			predicted = s.awaitAnswers(all, versions, func(api.Volume) bool { return true })
		})
		after := s.awaitAgreement(all, versions)
		for dir := range after {
			changed := changedFiles(before[dir], after[dir])
			// No object says what a token or downwardAPI file holds, so the agent
			// cannot foresee the change when an object's key stops hiding one.
			changed = slices.DeleteFunc(changed,
				func(name string) bool { return !slices.Contains(keyValues, after[dir][name]) })
			changes += len(changed)
			if pending := pendingKeys(predicted[dir]); !slices.Equal(pending, changed) {
				t.Errorf("round %d: the agent awaited %q, the kubelet changed %q in %s", round, pending, changed, dir)
			}
		}
		before = after
	}
	if changes == 0 {
		t.Error("no edit changed a file")
	}
	t.Logf("%d volumes, %d rounds, %d file changes predicted", pods*volumesPerPod, rounds, changes)
	s.expect()
}

// awaitAnswers waits until the agent answers for every volume of the pods, about
// the given versions of its objects, and is accepted. It returns them by directory.
func (s *scene) awaitAnswers(
	pods []*corev1.Pod, versions map[string]string, accept func(api.Volume) bool,
) map[string]api.Volume {
	s.t.Helper()
	var answers map[string]api.Volume
	agenttest.Eventually(s.t, func() error {
		answers = map[string]api.Volume{}
		for _, v := range s.agent.Volumes(s.t, "") {
			outdated := slices.ContainsFunc(v.Objects, func(o api.Object) bool {
				version, edited := versions[o.Object]
				return edited && o.ResourceVersion != version
			})
			if outdated || !accept(v) {
				return fmt.Errorf("with the versions %v, the agent says %+v", versions, v)
			}
			answers[v.Path] = v
		}
		for _, pod := range pods {
			for _, volume := range pod.Spec.Volumes {
				if _, known := answers[volumeDir(pod, volume.Name)]; !known {
					return fmt.Errorf("the agent knows no volume %s of pod %s", volume.Name, pod.Name)
				}
			}
		}
		return nil
	})
	return answers
}

// awaitAgreement waits until the kubelet has synced every volume and the agent
// calls all of them ok. It returns the files of each volume's directory.
func (s *scene) awaitAgreement(pods []*corev1.Pod, versions map[string]string) map[string]data {
	s.t.Helper()
	// The first sync after a pause may come before the kubelet's cache has the edits.
	for range 2 {
		now := time.Now()
		synced := func(v api.Volume) bool { return v.LastSync.After(now) && v.Hops.Disk.State == api.OK }
		s.awaitAnswers(pods, versions, synced)
	}
	volumes := map[string]data{}
	for _, pod := range pods {
		for _, volume := range pod.Spec.Volumes {
			dir := volumeDir(pod, volume.Name)
			root := os.DirFS(s.Node.Path(s.t, path.Join(dir, "..data")))
			volumes[dir] = data{}
			agenttest.Must(s.t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
				if err != nil || entry.IsDir() {
					return err
				}
				content, err := fs.ReadFile(root, name)
				volumes[dir][name] = string(content)
				return err
			}))
		}
	}
	return volumes
}

func changedFiles(before, after data) []string {
	changed := map[string]bool{}
	for _, pair := range [][2]data{{before, after}, {after, before}} {
		for name, content := range pair[0] {
			if other, present := pair[1][name]; !present || other != content {
				changed[name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(changed))
}

// Few names and values, so that sources collide and many edits change nothing.
// Every object has the first two keys, which a required item may therefore name.
// No unclean path may equal a key once cleaned: the kubelet would then write
// either file at random on each sync.
var (
	sourceNames = []string{"one", "two", "three"}
	keyNames    = []string{"a", "b.yaml", ".hidden", "UPPER_case-1", "token"}
	keyValues   = []string{"", "x", "x\n", "päivää\r\n", strings.Repeat("long", 20_000), "\x00\xff\xfe"}
	itemDirs    = []string{"", "", "dir/", "dir/deep/er/", "with space/", "./dotted/", "dir//"}
)

type generator struct{ *rand.Rand }

func (g generator) pick(from []string) string { return from[g.IntN(len(from))] }

func (g generator) data() data {
	keys := data{}
	for i, name := range keyNames {
		if i < 2 || g.IntN(3) > 0 {
			keys[name] = g.pick(keyValues)
		}
	}
	return keys
}

func (g generator) configMap(name string) *corev1.ConfigMap {
	object, keys := configMap(name, data{}), g.data()
	object.BinaryData = map[string][]byte{}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if utf8.ValidString(keys[key]) && g.IntN(4) > 0 {
			object.Data[key] = keys[key]
		} else {
			object.BinaryData[key] = []byte(keys[key])
		}
	}
	return object
}

// source picks an object and its items. The API server wants the items of one
// volume to have different paths, which taken keeps track of.
func (g generator) source(taken map[string]bool) (name string, items []corev1.KeyToPath, optional *bool) {
	names, keys := sourceNames, keyNames[:2]
	if optional = new(g.IntN(2) == 0); *optional {
		names, keys = append([]string{"absent"}, names...), keyNames
	}
	for range g.IntN(2) * (1 + g.IntN(4)) {
		file := g.pick(itemDirs) + g.pick(keyNames[:4])
		if !taken[path.Clean(file)] {
			taken[path.Clean(file)] = true
			items = append(items, corev1.KeyToPath{Key: g.pick(keys), Path: file, Mode: new(0o400 | g.Int32N(0o100))})
		}
	}
	return g.pick(names), items, optional
}

func (g generator) volume() corev1.VolumeSource {
	taken := map[string]bool{}
	if kind := g.IntN(4); kind < 2 {
		name, items, optional := g.source(taken)
		if kind == 0 {
			return corev1.VolumeSource{
				Secret: &corev1.SecretVolumeSource{SecretName: name, Items: items, Optional: optional},
			}
		}
		return corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: ref(name), Items: items, Optional: optional},
		}
	}
	var sources []corev1.VolumeProjection
	for range 1 + g.IntN(3) {
		name, items, optional := g.source(taken)
		if g.IntN(2) == 0 {
			sources = append(
				sources,
				corev1.VolumeProjection{
					Secret: &corev1.SecretProjection{LocalObjectReference: ref(name), Items: items, Optional: optional},
				},
			)
		} else {
			sources = append(
				sources,
				corev1.VolumeProjection{
					ConfigMap: &corev1.ConfigMapProjection{
						LocalObjectReference: ref(name),
						Items:                items,
						Optional:             optional,
					},
				},
			)
		}
	}
	// A source that is no object can hide, or be hidden by, an object's key "token".
	others := []corev1.VolumeProjection{
		{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token"}},
		{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{
			{Path: "token", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}},
		}}},
	}
	if i := g.IntN(3); i < len(others) {
		sources = slices.Insert(sources, g.IntN(len(sources)+1), others[i])
	}
	return corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: sources}}
}
