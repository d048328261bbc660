//go:build e2e

package e2e

import (
	cryptorand "crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
)

func TestAPIOutage(t *testing.T) {
	node := sharedNode(t)
	config := withAPI(t, node)
	s := observe(t, node, config).scene(t)
	pod := s.deploy(configMapPod("healthy", app("watch-dir")))
	broken := s.deploy(configMapPod("broken", app("idle")))
	s.awaitHop(pod, api.HopDisk, api.OK)

	agents := []*observer{s.agent}
	s.whileStopped(lab.APIServer, func() {
		agents = append(agents, observe(t, node, config)) // one that starts during the outage
		leftover := path.Join(volumeDir(broken, "config"), "..data_tmp")
		node.Run(t, "ln", "-s", "nowhere", leftover)
		for _, agent := range agents {
			agent.WaitMetric(t, 0, "mountsight_api_connected")
			agent.WaitHop(t, pod.Name, "config", api.HopDisk, api.Unknown)
			agent.expect(t, match{}, match{Reason: api.SwapIncomplete, Cause: api.LeftoverTmpLink, Pod: broken.Name})
		}
		node.Run(t, "rm", leftover)
		s.outlast(pod, graceSync)
	})

	// The kubelet's own watches back off, so it may deliver this edit late.
	late := match{Reason: api.VolumeStale, Cause: api.CauseUnknown, Pod: pod.Name}
	edited := time.Now() // An agent can hear of the edit before Apply returns.
	edit := s.Apply(configMap(pod.Name, data{"key": "new"}))
	s.awaitDisk(pod, "key", "new")
	wasLate := time.Since(edited) > graceSync
	for _, s.agent = range agents {
		if wasLate {
			s.agent.announce(late)
		}
		s.agent.WaitMetric(t, 1, "mountsight_api_connected")
		s.awaitObject(pod, edit, api.OK)
		s.agent.expect(t, match{})
	}
}

func TestForbiddenThenGranted(t *testing.T) {
	node := sharedNode(t)
	rules := leastRules()
	rules[0] = canRead("", "pods")
	s := observe(t, node, withRules(t, node, rules...)).scene(t)
	healthy := s.deploy(configMapPod("healthy", app("watch-dir")))
	deaf := s.deploy(configMapPod("deaf", app("watch-once")))
	s.update(deaf, "new")
	lost := match{Reason: api.WatchLost, Severity: api.Warning, Pod: deaf.Name}
	s.expect(lost)
	s.awaitHop(healthy, api.HopDisk, api.Unknown)
	// The namespace is refused and then three objects, so a fifth refusal is a retry.
	s.agent.WaitMetricAbove(t, 4, "mountsight_api_requests_total", "resource=configmaps", "code=403")
	if lines := s.agent.Lines("configmaps"); len(lines) != 1 {
		t.Errorf("want the missing permission logged once, have:\n%s", strings.Join(lines, "\n"))
	}

	node.Grant(t, account(t), leastRules()...)
	s.awaitHop(healthy, api.HopDisk, api.OK)
	s.expect(lost)
}

func TestEventsAndNoSecretLeaves(t *testing.T) {
	node := sharedNode(t)
	collector := startCollector(t, node)
	state := t.TempDir()
	config := withSecrets(t, node,
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"create"}})
	s := observe(t, node,
		tracing(config, "http/protobuf").With("--events", "--log.level=debug", "--state.dir="+state)).scene(t)

	values := []string{"canary-" + cryptorand.Text(), "canary-" + cryptorand.Text()}
	canary := func(value string) *corev1.Secret {
		object := secret("canary", data{"key": value})
		object.Annotations = data{corev1.LastAppliedConfigAnnotation: value} // as kubectl apply leaves it
		return object
	}
	deaf := podWith("deaf", fromSecret("canary"), app("watch-writes"))
	subPath := withSubPath(podWith("subpath", fromSecret("canary"), app("read-once")))
	subPath.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{
		{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: ref("canary")}},
	}
	first := s.Apply(canary(values[0]))
	s.Start(deaf, subPath)
	s.awaitLog(deaf, values[0])
	s.awaitObject(subPath, first, api.OK)
	s.outlast(subPath, 0)
	v := s.awaitObject(deaf, s.Apply(canary(values[1])), api.OK)
	s.expect(match{Reason: api.WatchLost, Severity: api.Warning, Pod: deaf.Name},
		match{Reason: api.ReloadMissed, Pod: deaf.Name, Object: "secret/canary"},
		match{Reason: api.SubPathStale, Pod: subPath.Name, Object: "secret/canary"},
		match{Reason: api.EnvStale, Pod: subPath.Name})
	if !collector.await(t, v.Rollouts[0].TraceID, "ReloadMissed").Failed {
		t.Error("the finding's span is not an error")
	}

	agenttest.Eventually(t, func() error {
		described := node.Run(t, "kubectl", "-n", s.Name, "describe", "pod", deaf.Name)
		if !strings.Contains(described, "WatchLost") {
			return fmt.Errorf("kubectl describe does not show the finding:\n%s", described)
		}
		return nil
	})
	s.outlast(deaf, 0)
	events, err := node.Client.CoreV1().
		Events(s.Name).
		List(t.Context(), metav1.ListOptions{FieldSelector: "reason=SubPathStale"})
	agenttest.Must(t, err)
	if len(events.Items) != 1 || events.Items[0].Count > 1 || events.Items[0].Type != corev1.EventTypeWarning {
		t.Errorf("want one warning Event for a lasting finding, have %v", events.Items)
	}

	outputs := map[string]string{
		"Events": node.Run(t, "kubectl", "get", "events", "-A", "-o", "json"),
		"scan":   fmt.Sprint(agenttest.Run(t, config, "scan", "-o", "json")),
	}
	for page, address := range map[string]string{"/metrics": s.agent.WebAddress, api.FindingsPath: s.agent.APIAddress, api.VolumesPath: s.agent.APIAddress} {
		body, err := s.agent.Get(address, page)
		agenttest.Must(t, err)
		outputs[page] = string(body)
	}
	s.agent.Stop(t) // flushes the spans and the checkpoint
	outputs["log"], outputs["spans"] = s.agent.Output(), collector.Output()
	outputs["checkpoint"] = node.Run(t, "find", state, "-type", "f", "-exec", "cat", "{}", "+")
	for name, output := range outputs {
		requireContains(t, output, "config") // the output is real: it names the volume
		for _, value := range values {
			for _, form := range disguises(value) {
				if strings.Contains(output, form) {
					t.Errorf("the Secret's value appears in the %s as %s", name, form)
				}
			}
		}
	}
}

// disguises are the ways in which a value, or its plain digest, would be printed.
func disguises(value string) []string {
	forms := []string{value}
	digest := sha256.Sum256([]byte(value))
	for _, raw := range [][]byte{[]byte(value)[:15], digest[:6]} {
		forms = append(forms, base64.StdEncoding.EncodeToString(raw), hex.EncodeToString(raw),
			strings.Trim(fmt.Sprintf("%d", raw), "[]"))
	}
	return forms
}
