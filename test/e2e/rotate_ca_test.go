//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/mountsight/mountsight/internal/kubectl/certs"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
	"github.com/mountsight/mountsight/test/pki"
)

// Each request goes from a JVM through HAProxy to nginx. Both ends of both hops check the other's
// certificate, on a new connection. The pods share the node's network, since the lab has no other.
const (
	meshNginx = nginxHead + `server {
  listen 127.0.0.1:18443 ssl; ssl_session_tickets off;
  ssl_certificate /config/tls.crt; ssl_certificate_key /config/tls.key;
  ssl_verify_client on; ssl_client_certificate /trust/ca.crt;
  location / { return 200 "through the mesh"; }
}}`
	meshHAProxy = `global
  maxconn 64
listen web
  mode http
  timeout client 20s
  timeout server 20s
  timeout connect 20s
  retries 0
  http-reuse never
  bind 127.0.0.1:18444 ssl crt /config/tls.crt ca-file /trust/ca.crt verify required
  server nginx 127.0.0.1:18443 ssl crt /config/tls.crt ca-file /trust/ca.crt verify required no-ssl-reuse`
	meshDoor = "http://127.0.0.1:18080/"
)

// TestRotateCA follows "A certificate authority" in docs/rotating.md, and takes the truth from the requests.
func TestRotateCA(t *testing.T) {
	old, next := pki.Root(t, "Shop CA", 19.5), pki.Root(t, "Shop CA", 3650) // only their keys tell them apart
	m := startMesh(t, old)
	lacks := "certs --exit-code --lacks " + next.File(t) + " --trusts " + old.File(t)
	issuedBy := "certs --exit-code --probe --issued-by " + old.File(t)
	m.awaitCerts("certs --exit-code", 0, "haproxy", "haproxy", "jvm", "jvm", "nginx", "nginx")
	m.expect(0, "certs", "First to end: in 19 days", "CN=nginx", "CN=Shop CA")

	m.awaitCerts(lacks, 1, "haproxy", "jvm", "nginx")
	m.trust(old, next)
	m.expect(1, lacks, "3 of 3 trust bundles", "the version that the container read lacks")
	m.reload("nginx", "haproxy")
	m.awaitCerts(lacks, 1, "jvm")
	m.reload("jvm")
	m.awaitCerts(lacks, 0)

	m.awaitCerts(issuedBy, 1, "haproxy", "jvm", "nginx")
	m.issue(next)
	m.reload("nginx", "haproxy")
	m.awaitCerts(issuedBy, 1, "jvm") // its disk has the new leaf
	m.requireNoFailure("up to the renewal")

	m.trust(next)
	m.reload("nginx", "haproxy")
	agenttest.Within(t, lab.Patience, func() error {
		if answer, ok := m.request(""); ok {
			return fmt.Errorf("the old root went while the gate said 1, and a request still got %q", answer)
		}
		return nil
	})
	m.trust(old, next)
	m.reload("nginx", "haproxy")
	m.awaitRequests()
	t.Logf("dropping the old root while the gate said 1 broke %d requests", len(m.takeFailures()))

	m.reload("jvm")
	m.awaitCerts(issuedBy, 0)
	m.trust(next)
	m.reload("nginx", "haproxy", "jvm")
	m.awaitCerts("certs --exit-code --probe", 0, "haproxy", "haproxy", "jvm", "jvm", "nginx", "nginx")
	m.awaitRequests()
	m.requireNoFailure("after dropping the old root while the gate said 0")
}

// awaitCerts runs a command until it has an exit code, and items of these pods.
func (k *kubectlPlugin) awaitCerts(command string, code int, pods ...string) (items []certs.Item) {
	k.t.Helper()
	agenttest.Within(k.t, time.Minute, func() error {
		got, out := k.run(command + " -o json")
		var list struct{ Items []certs.Item }
		var listed []string
		err := json.Unmarshal([]byte(out), &list)
		for _, item := range list.Items {
			listed = append(listed, item.Pod)
		}
		if slices.Sort(listed); err != nil || got != code || !slices.Equal(listed, pods) {
			return fmt.Errorf("%s: exit %d, want %d and the pods %q:\n%s", command, got, code, pods, out)
		}
		items = list.Items
		return nil
	})
	k.expect(code, command)
	return items
}

// withChart installs the agents, and makes the role that allowProbes grants.
func withChart(k *kubectlPlugin) {
	installChart(k.t, k.Node, gateValues)
	k.t.Cleanup(func() { uninstallChart(k.t, k.Node) })
	k.Apply(&rbacv1.Role{ObjectMeta: named("probe"), Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"pods/portforward"}, Verbs: []string{"get", "create"}},
	}})
}

func (k *kubectlPlugin) allowProbes() {
	k.kubectl("create", "rolebinding", "probe", "--role=probe", "--serviceaccount=kube-system:"+pipeline)
}

// tlsPod runs a program with the Secret of its name at /config.
func (s *scene) tlsPod(name string, program realProgram, command string) *corev1.Pod {
	program.version(s.t)
	pod := programRow{program: program, command: command}.pod(s)
	pod.Name, pod.Spec.Volumes[0].VolumeSource = name, fromSecret(name)
	return pod
}

// awaitFile waits until a pod's volume has a value on the node.
func (s *scene) awaitFile(pod *corev1.Pod, volume, key, want string) {
	s.t.Helper()
	agenttest.Within(s.t, lab.Patience, func() error {
		got, err := os.ReadFile(s.Node.Path(s.t, path.Join(volumeDir(pod, volume), key)))
		if err == nil && string(got) != want {
			err = fmt.Errorf("pod %s has an old %s", pod.Name, key)
		}
		return err
	})
}

type mesh struct {
	*kubectlPlugin
	pods map[string]*corev1.Pod
	http *http.Client

	mu       sync.Mutex
	passed   int
	failures []string
}

func startMesh(t *testing.T, root *pki.Pair) *mesh {
	node := sharedNode(t)
	m := &mesh{kubectlPlugin: newKubectlPlugin(&scene{Namespace: node.Namespace(t), t: t})}
	m.http = &http.Client{Transport: &http.Transport{DialContext: node.Dial, DisableKeepAlives: true}}
	withChart(m.kubectlPlugin)
	m.allowProbes()
	pods := map[string]*corev1.Pod{
		"nginx": m.tlsPod("nginx", nginxProgram, writeFile("/tmp/conf", meshNginx)+runNginx+"/tmp/conf"),
		"haproxy": m.tlsPod("haproxy", haproxyProgram,
			writeFile("/tmp/conf", meshHAProxy)+"exec haproxy -W -db -f /tmp/conf"),
		"jvm": m.tlsPod("jvm", javaProgram,
			runJava+"/programs/java/MutualClient.java /config/keystore.jks /trust/truststore.jks 18080 18444"),
	}
	m.trust(root)
	m.issue(root)
	for _, pod := range pods {
		pod.Spec.HostNetwork = true
		addVolume(pod, "trust", fromConfigMap("trust", item(bundleOf(pod))))
	}
	m.Start(pods["nginx"], pods["haproxy"], pods["jvm"])
	m.pods = pods

	ctx, stop := context.WithCancel(t.Context())
	var traffic sync.WaitGroup
	t.Cleanup(func() { stop(); traffic.Wait() })
	traffic.Go(func() {
		for pace := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-pace {
			answer, ok := m.request("")
			m.mu.Lock()
			if ok {
				m.passed++
			} else {
				m.failures = append(m.failures, answer)
			}
			m.mu.Unlock()
		}
	})
	m.awaitRequests()
	m.takeFailures()
	return m
}

func bundleOf(pod *corev1.Pod) string {
	if pod.Name == "jvm" {
		return "truststore.jks"
	}
	return "ca.crt"
}

func (m *mesh) request(page string) (answer string, ok bool) {
	response, err := m.http.Get(meshDoor + page)
	if err != nil {
		return err.Error(), false
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err == nil && strings.HasSuffix(string(body), "through the mesh")
}

// awaitRequests waits for 20 good ones in a row.
func (m *mesh) awaitRequests() {
	m.t.Helper()
	from, failed := 0, -1
	agenttest.Within(m.t, lab.Patience, func() error {
		m.mu.Lock()
		defer m.mu.Unlock()
		if len(m.failures) != failed {
			from, failed = m.passed, len(m.failures)
		}
		if m.passed < from+20 {
			return fmt.Errorf("%d requests have passed; the last failure: %q", m.passed, m.failures[max(0, failed-1):])
		}
		return nil
	})
}

func (m *mesh) takeFailures() (failures []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.t.Logf("%d requests passed, and %d failed", m.passed, len(m.failures))
	failures, m.failures, m.passed = m.failures, nil, 0
	return failures
}

func (m *mesh) requireNoFailure(when string) {
	m.t.Helper()
	if failures := m.takeFailures(); len(failures) > 0 {
		m.t.Fatalf("%d requests failed %s, the first with %q", len(failures), when, failures[0])
	}
}

// keytool runs Java's own tool on a new JKS file, once for each list of arguments.
func (m *mesh) keytool(runs ...[]string) string {
	store := filepath.Join(m.t.TempDir(), "store.jks")
	for _, args := range runs {
		args = append(args, "-noprompt", "-keystore", store, "-storetype", "JKS", "-storepass", "changeit")
		if out, err := exec.Command(javaHome+"/bin/keytool", args...).CombinedOutput(); err != nil {
			m.t.Fatalf("keytool: %v\n%s", err, out)
		}
	}
	content, err := os.ReadFile(store)
	agenttest.Must(m.t, err)
	return string(content)
}

// trust sets the bundle, and waits until every pod has it on disk.
func (m *mesh) trust(roots ...*pki.Pair) {
	var imports [][]string
	keys := data{}
	for i, root := range roots {
		keys["ca.crt"] += root.PEM
		imports = append(imports, []string{"-importcert", "-alias", fmt.Sprint(i), "-file", root.File(m.t)})
	}
	bundle := configMap("trust", data{"ca.crt": keys["ca.crt"]})
	keys["truststore.jks"] = m.keytool(imports...)
	bundle.BinaryData = map[string][]byte{"truststore.jks": []byte(keys["truststore.jks"])}
	m.Apply(bundle)
	for _, pod := range m.pods {
		m.awaitFile(pod, "trust", bundleOf(pod), keys[bundleOf(pod)])
	}
}

// issue gives each program a new leaf, in the form that it takes.
func (m *mesh) issue(root *pki.Pair) {
	proxy, client := root.Leaf(m.t, "haproxy", 59.5), root.Leaf(m.t, "jvm", 59.5)
	store, err := pkcs12.Modern.Encode(client.Key, client.Certificate, nil, "changeit")
	agenttest.Must(m.t, err)
	source := filepath.Join(m.t.TempDir(), "client.p12")
	agenttest.Must(m.t, os.WriteFile(source, store, 0o600))
	secrets := map[string]data{
		"nginx":   root.Leaf(m.t, "nginx", 59.5).Files(),
		"haproxy": {"tls.crt": proxy.PEM + proxy.KeyPEM},
		"jvm": {"keystore.jks": m.keytool(
			[]string{"-importkeystore", "-srckeystore", source, "-srcstorepass", "changeit"})},
	}
	for name, keys := range secrets {
		m.Apply(secret(name, keys))
	}
	for name, pod := range m.pods {
		for key, value := range secrets[name] {
			m.awaitFile(pod, "config", key, value)
		}
	}
}

// reload returns once the gate finds that the programs have their files, and no old worker is left.
func (m *mesh) reload(names ...string) {
	m.t.Helper()
	for _, name := range names {
		if signal := map[string]string{"nginx": "SIGHUP", "haproxy": "SIGUSR2"}[name]; signal != "" {
			m.signal(m.pods[name], signal)
		} else if answer, _ := m.request("reload"); answer != "loaded" {
			m.t.Fatal("the JVM did not reload:", answer)
		}
	}
	for _, name := range names {
		m.awaitOutput("certs --stale pod/"+name, "Stale: 0 of 2 certificates in containers. First")
	}
}
