//go:build e2e

package e2e

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/internal/kubectl/certs"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
	"github.com/mountsight/mountsight/test/pki"
)

// The server has a plain port, and on its other takes only its own name and only clients with a certificate.
const (
	strictNginx = nginxHead + `server { listen 127.0.0.1:8081; return 200; }
server { listen 127.0.0.1:8080 ssl default_server; ssl_reject_handshake on; }
server {
  listen 127.0.0.1:8080 ssl; server_name shop.example; ssl_verify_client on; ssl_client_certificate /config/ca.crt;
  ssl_certificate /config/tls.crt; ssl_certificate_key /config/tls.key; return 200;
}}`
	tlsPostgres = "initdb --no-sync --auth=trust /shared/data; install -m 600 /config/tls.key /shared/tls.key; " +
		"exec postgres -D /shared/data -c listen_addresses=127.0.0.1 -c unix_socket_directories= " +
		"-c ssl=on -c ssl_cert_file=/config/tls.crt -c ssl_key_file=/shared/tls.key"
)

// renewals is a namespace of servers whose first certificate has 20 hours left.
type renewals struct {
	*kubectlPlugin
	root *pki.Pair
	pods map[string]*corev1.Pod
	// first is each pod's first certificate, and secrets are all the values that must stay on the node.
	first   map[string]*pki.Pair
	secrets []string
}

// TestRotateLeaves has renewals that came before the agent, and renewals that nginx refuses.
func TestRotateLeaves(t *testing.T) {
	node := sharedNode(t)
	r := &renewals{
		kubectlPlugin: newKubectlPlugin(&scene{Namespace: node.Namespace(t), t: t}),
		root:          pki.Root(t, "Shop CA", 3650), pods: map[string]*corev1.Pod{}, first: map[string]*pki.Pair{},
	}
	nginx := writeFile("/tmp/conf", strictNginx) + runNginx + "/tmp/conf"
	r.start("postgres", realProgram{debian: "postgresql-15", etc: "/etc/passwd"}, tlsPostgres)
	r.awaitLog(r.pods["postgres"], "database system is ready to accept")
	r.start("missed", nginxProgram, nginx)
	r.start("reloaded", nginxProgram, nginx)
	for name := range r.pods {
		r.write(name, r.root.Leaf(t, "shop.example", 83.5).Files())
	}
	r.signal(r.pods["reloaded"], "SIGHUP")
	withChart(r.kubectlPlugin)

	r.awaitOutput("certs pod/reloaded --probe", "port-forward", "forbidden")
	r.expect(3, "certs pod/reloaded --probe --exit-code")
	r.allowProbes()
	r.awaitOutput("certs --probe pod/reloaded", "presents the one on disk", "port 8081: it does not speak TLS")
	r.expect(0, "certs --probe", "First to end: in 19h")
	for name := range r.pods {
		c := r.leaf(name, "--probe")
		if stale := name != "reloaded"; c.Stale != stale || c.ServedNotAfter.Equal(r.first[name].NotAfter) != stale ||
			!c.ReadNotAfter.Equal(c.ServedNotAfter) {
			t.Errorf("%s: got %+v", name, c)
		}
	}

	r.start("mismatch", nginxProgram, nginx)
	r.start("empty", nginxProgram, nginx)
	r.awaitCerts("certs --exit-code pod/empty pod/mismatch", 0, "empty", "empty", "mismatch", "mismatch")
	r.write(
		"mismatch",
		data{"tls.crt": r.root.Leaf(t, "shop.example", 83.5).PEM, "tls.key": r.first["mismatch"].KeyPEM},
	)
	r.write("empty", data{"tls.crt": "", "tls.key": ""})
	r.signal(r.pods["mismatch"], "SIGHUP")
	r.awaitLog(r.pods["mismatch"], "key values mismatch")
	r.requireInvalid("mismatch", api.KeyMismatch)
	r.requireInvalid("empty", api.Empty)
	r.Node.Run(t, "kubectl", "-n", agentNamespace, "rollout", "restart", "daemonset/mountsight")
	r.Node.Run(t, "kubectl", "-n", agentNamespace, "rollout", "status", "daemonset/mountsight", "--timeout=120s")
	r.requireInvalid("mismatch", api.KeyMismatch)

	good := r.root.Leaf(t, "shop.example", 83.5)
	r.write("mismatch", good.Files())
	r.awaitOutput("certs secret/mismatch", "Stale: 1 of 2 certificates in containers. First to end: in 19h")
	r.signal(r.pods["mismatch"], "SIGHUP")
	r.awaitCerts("certs --probe --exit-code secret/mismatch", 0, "mismatch", "mismatch")
	r.expect(0, "wait secret/mismatch")

	outputs := []string{
		r.Node.Run(t, "busybox", "wget", "-qO-", "http://127.0.0.1:9754"+api.CertificatesPath+"?versions"),
	}
	for _, flags := range []string{"", "--lacks " + r.root.File(t), "--issued-by " + r.root.File(t)} {
		for _, format := range []string{"table", "json"} {
			_, out := r.run("certs --probe -o " + format + " " + flags)
			outputs = append(outputs, out)
		}
	}
	r.requireNoValue(r.secrets, outputs)
}

func (r *renewals) start(name string, program realProgram, command string) {
	r.first[name] = pki.Issue(r.t, r.root, pki.Request{Name: "shop.example", Days: 20.0 / 24, Age: 89})
	r.write(name, r.first[name].Files())
	pod := r.tlsPod(name, program, command)
	r.Start(pod)
	if r.pods[name] = pod; program == nginxProgram {
		r.requireServes(name, r.first[name])
	}
}

func (r *renewals) write(name string, keys data) {
	keys["ca.crt"] = r.root.PEM
	if lines := strings.Split(keys["tls.key"], "\n"); len(lines) > 1 {
		r.secrets = append(r.secrets, lines[1][48:]) // the private number begins here
	}
	r.Apply(secret(name, keys))
	if pod := r.pods[name]; pod != nil {
		r.awaitFile(pod, "config", "tls.crt", keys["tls.crt"])
	}
}

// requireServes takes the truth from nginx itself.
func (r *renewals) requireServes(name string, want *pki.Pair) {
	r.t.Helper()
	agenttest.Within(r.t, lab.Patience, func() error {
		conn, err := r.Node.DialContainer(r.t.Context(), containerID(r.pods[name]), "tcp", "127.0.0.1:8080")
		if err != nil {
			return err
		}
		client := tls.Client(conn, &tls.Config{ServerName: "shop.example", InsecureSkipVerify: true})
		defer client.Close()
		if err = client.Handshake(); err == nil &&
			!client.ConnectionState().PeerCertificates[0].Equal(want.Certificate) {
			err = fmt.Errorf("%s presents another certificate", name)
		}
		return err
	})
}

func (r *renewals) leaf(name, flags string) certs.Item {
	r.t.Helper()
	items := r.awaitCerts("certs pod/"+name+" "+flags, 0, name, name)
	return items[slices.IndexFunc(items, func(c certs.Item) bool { return c.Key == "tls.crt" })]
}

func (r *renewals) requireInvalid(name string, cause api.Cause) {
	r.t.Helper()
	r.requireServes(name, r.first[name])
	r.awaitOutput("status secret/"+name, "CredentialInvalid/"+string(cause), "CredentialExpiring")
	if c := r.leaf(name, ""); c.Invalid != cause || !c.ReadNotAfter.Equal(r.first[name].NotAfter) ||
		time.Until(c.FirstEnd()) > 20*time.Hour {
		r.t.Errorf("got %+v", c)
	}
	for command, code := range map[string]int{
		"wait": 1, "wait --for=container": 1, "wait --key tls.key": 1,
		"certs --exit-code --probe": 1, "audit --exit-code": 1, "fix": 0, "status": 0,
	} {
		out := r.expect(code, command+" secret/"+name)
		if strings.Contains(out, "By hand") || strings.Contains(out, "or restart") {
			r.t.Errorf("%s advises a restart", command)
		}
	}
}
