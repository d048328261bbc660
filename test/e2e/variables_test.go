//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
)

var variablesSeed = flag.Uint64("variables.seed", 1, "seed of TestRandomVariablesAgreeWithTheKubelet")

// The kubelet is the oracle: a container is stale exactly if its twin, started after an edit, gets other variables.
func TestRandomVariablesAgreeWithTheKubelet(t *testing.T) {
	const containers = 16
	t.Logf("-variables.seed=%d", *variablesSeed)
	node := sharedNode(t)
	s := observe(t, node, withSecrets(t, node)).scene(t)
	g := variableGenerator{rand.New(rand.NewPCG(*variablesSeed, 0))}
	values := map[string]data{"one": {}, "two": {}, "hidden": {}}
	edit := func(round int) {
		for _, name := range []string{"one", "two", "hidden"} {
			for _, key := range variableKeys {
				if round > 0 && g.IntN(4) > 0 {
					continue
				}
				if values[name][key] = fmt.Sprint(name, key, round); key != requiredKey && g.IntN(3) == 0 {
					delete(values[name], key)
				}
			}
		}
		two := configMap("two", values["two"])
		two.BinaryData = map[string][]byte{"raw": {byte(round)}}
		s.Apply(configMap("one", values["one"]), two, secret("hidden", values["hidden"]))
	}
	before := configMapPod("before", nil)
	before.Spec.Volumes, before.Spec.Containers = nil, nil
	before.Spec.Hostname, before.Spec.TerminationGracePeriodSeconds = "same", new(int64(0))
	for i := range containers {
		before.Spec.Containers = append(before.Spec.Containers, g.container(fmt.Sprint("c", i)))
	}
	after := before.DeepCopy()
	after.Name = "after"
	edit(0)
	s.Start(before)
	edit(1)
	s.Start(after)

	want, stale := map[string]api.Currency{}, 0
	for _, c := range before.Spec.Containers {
		want["before/"+c.Name], want["after/"+c.Name] = api.Current, api.Current
		if !slices.Equal(s.variablesOf(before, c.Name), s.variablesOf(after, c.Name)) {
			want["before/"+c.Name], stale = api.Stale, stale+1
		}
	}
	t.Logf("%d of %d containers are stale", stale, containers)
	agenttest.Within(t, lab.Patience/4, func() error {
		var list api.DeliveryList
		body, err := s.agent.Get(s.agent.APIAddress, api.DeliveriesPath+"?namespace="+s.Name)
		agenttest.Must(t, errors.Join(err, json.Unmarshal(body, &list)))
		got := map[string]api.Currency{}
		for _, d := range list.Items {
			id := d.Pod + "/" + d.Container
			if currency, _ := d.Hops.Currency(); d.Env && (got[id] == "" || currency.Rank() > got[id].Rank()) {
				got[id] = currency
			}
		}
		for id := range want {
			if err == nil && got[id] != want[id] {
				err = fmt.Errorf("%s is %q, want %s", id, got[id], want[id])
			}
		}
		return err
	})
}

func (s *scene) variablesOf(pod *corev1.Pod, container string) []string {
	s.awaitLogOf(pod, container, "ready")
	return slices.Sorted(strings.Lines(s.Logs(pod.Name, container)))
}

const requiredKey = "a"

var variableKeys = []string{requiredKey, "b", "x_a", "c-d"}

type variableGenerator struct{ *rand.Rand }

func (g variableGenerator) one(of ...string) string { return of[g.IntN(len(of))] }

func (g variableGenerator) container(name string) corev1.Container {
	c := corev1.Container{Name: name, Image: appImage}
	c.Command = shell(`tr '\0' '\n' </proc/1/environ; echo ready; sleep 1000 & wait`)
	for range g.IntN(3) {
		from := variablesOfSecret("hidden")
		if source := g.one("one", "two", "hidden", "absent"); source != "hidden" {
			from = variablesOfConfigMap(source)
			from.ConfigMapRef.Optional = new(source == "absent")
		}
		from.Prefix = g.one("", "", "x_")
		c.EnvFrom = append(c.EnvFrom, from)
	}
	for i := range 1 + g.IntN(5) {
		v := corev1.EnvVar{Name: g.one(variableKeys...)}
		key := g.one(append(variableKeys, "raw")...)
		switch optional := new(key != requiredKey); {
		case i > 0 && g.IntN(3) > 0:
			v.Value = fmt.Sprintf(g.one("$(%s)x", "$$(%s)", "<$(%s)|$(b)>", "$$$(%s)", "$(%s", "%s"), key)
		case g.IntN(3) == 0:
			v.ValueFrom = &corev1.EnvVarSource{
				SecretKeyRef: &corev1.SecretKeySelector{
					LocalObjectReference: ref("hidden"),
					Key:                  key,
					Optional:             optional,
				},
			}
		default:
			v.ValueFrom = &corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{
				LocalObjectReference: ref(g.one("one", "two")), Key: key, Optional: optional,
			}}
		}
		c.Env = append(c.Env, v)
	}
	return c
}
