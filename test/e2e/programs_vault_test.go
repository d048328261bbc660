//go:build e2e

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"flag"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/pkg/client"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
)

var vaultProgram = flag.String("vault", "", "the path of Vault, for TestProgramsVault")

// vaultServer issues certificates in the pod's own network, and keeps nothing.
const vaultServer = `vault server -dev -dev-root-token-id=test -dev-no-store-token &
until vault secrets enable pki; do sleep 1; done
vault write pki/root/generate/internal common_name=root key_type=ec ttl=24h
vault write pki/roles/web allow_any_name=true key_type=ec not_before_duration=1s
wait`

// vaultAgent renews at about half of a certificate's life. Its second template runs a command, as the injector allows.
const vaultAgent = `pid_file = "/tmp/pid"
auto_auth {
  method "token_file" { config = { token_file_path = "/config/token" } }
}
template_config { lease_renewal_threshold = 0.5 }
template {
  destination = "/vault/deaf.pem"
  contents = "{{ with secret \"pki/issue/web\" \"common_name=deaf\" \"ttl=70s\" }}{{ .Data.certificate }}\n{{ .Data.private_key }}{{ end }}"
}
template {
  destination = "/vault/told.pem"
  contents = "{{ with secret \"pki/issue/web\" \"common_name=told\" \"ttl=70s\" }}{{ .Data.certificate }}\n{{ .Data.private_key }}{{ end }}"
  exec { command = ["dash", "-c", "kill -HUP $(cat /vault/told.pid) || :"] }
}`

// vaultNginx logs into the same volume, which must raise nothing.
const vaultNginx = `until [ -s /vault/%[1]s.pem ]; do sleep 1; done
cat >/tmp/nginx.conf <<END
daemon off; pid /vault/%[1]s.pid; error_log /vault/%[1]s-errors; events {}
http {
  access_log /vault/%[1]s-requests;
  client_body_temp_path /tmp; proxy_temp_path /tmp; fastcgi_temp_path /tmp; uwsgi_temp_path /tmp; scgi_temp_path /tmp;
  server { listen %[2]d ssl; ssl_certificate /vault/%[1]s.pem; ssl_certificate_key /vault/%[1]s.pem; }
}
END
exec nginx -e stderr -c /tmp/nginx.conf`

// TestProgramsVault has a real Vault agent renew two certificates in an emptyDir, and signal only one nginx.
func TestProgramsVault(t *testing.T) {
	agenttest.NeedRoot(t)
	if *vaultProgram == "" {
		agenttest.Unavailable(t, "needs Vault, which make e2e-programs installs")
	}
	node := sharedNode(t)
	installChart(t, node, gateValues)
	t.Cleanup(func() { uninstallChart(t, node) })
	k, agent := newKubectlPlugin(&scene{Namespace: node.Namespace(t), t: t}), chartAgent(t, node)
	ports := map[string]int{"deaf": 8443, "told": 8444}
	pod := vaultPod(t, ports)
	k.Apply(configMap(pod.Name, data{"agent.hcl": vaultAgent, "token": "test"}))
	k.Start(pod)

	// agrees waits until certs gives the date of the certificate that a server presents.
	agrees := func(name string, stale bool, after *x509.Certificate) (served *x509.Certificate) {
		t.Helper()
		awaitItems(k, "certs", func(items []api.Certificate) (err error) {
			if served, err = k.handshake(pod, ports[name]); err != nil {
				return err
			} else if served.Equal(after) {
				return fmt.Errorf("%s still serves the same", name)
			}
			if !slices.ContainsFunc(items, func(c api.Certificate) bool {
				return c.Container == name && c.Key == name+".pem" && c.Object == "file/vault" && c.Stale == stale &&
					c.ReadNotAfter.Equal(served.NotAfter) && c.DiskNotAfter.After(served.NotAfter) == stale
			}) {
				return fmt.Errorf("%s serves a certificate that ends %v", name, served.NotAfter)
			}
			return nil
		})
		return served
	}
	deaf, told := agrees("deaf", false, nil), agrees("told", false, nil)
	k.expect(0, "audit", "file/vault")

	agrees("told", false, told)
	if !agrees("deaf", true, nil).Equal(deaf) {
		t.Error("the nginx that nothing signals has reloaded")
	}
	k.awaitOutput("status pod/"+pod.Name, "ReloadMissed", "deaf.pem", "written by vault in container agent")
	findings, err := agent.Findings(t.Context(), client.Filter{})
	agenttest.Must(t, err)
	for _, f := range findings.Items {
		if f.Container != "deaf" {
			t.Errorf("a false alarm: %+v", f)
		}
	}
	k.expect(0, "certs", "stale:")

	node.Grant(t, pipeline, rbacv1.PolicyRule{
		APIGroups: []string{""}, Resources: []string{"configmaps", "nodes", "pods", "pods/exec"},
		Verbs: []string{"get", "list", "create"},
	})
	k.expect(0, "fix --yes", "reload")
	agrees("deaf", false, deaf)

	node.Run(
		t,
		"kubectl",
		"-n",
		k.Name,
		"exec",
		pod.Name,
		"-c",
		"agent",
		"--",
		"dash",
		"-c",
		"kill -STOP $(cat /tmp/pid)",
	)
	k.awaitOutput(
		"status pod/"+pod.Name,
		"CredentialExpiring/NotRenewed",
		"why vault in container agent has not renewed",
	)
}

func vaultPod(t *testing.T, ports map[string]int) *corev1.Pod {
	pod := configMapPod(programName, nil)
	pod.Annotations = map[string]string{
		api.ReloadAnnotation: `{"deaf": ["dash", "-c", "kill -HUP $(cat /vault/deaf.pid)"]}`,
	}
	spec := &pod.Spec
	spec.ShareProcessNamespace = new(true)
	spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(65534))}
	addVolume(
		pod,
		"vault",
		corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}},
	)
	mounts := realProgram{}.mounts(t)
	mounts["/opt/vault"] = *vaultProgram
	mountFromMachine(pod, mounts)
	template := spec.Containers[0]
	template.Image, spec.Containers = lab.BusyboxImage, nil
	template.Env = []corev1.EnvVar{
		{Name: "HOME", Value: "/tmp"}, {Name: "PATH", Value: "/usr/sbin:/usr/bin:/opt"},
		{Name: "VAULT_ADDR", Value: "http://127.0.0.1:8200"}, {Name: "VAULT_TOKEN", Value: "test"},
	}
	for name, script := range map[string]string{
		"server": vaultServer,
		"agent":  "until vault read pki/roles/web; do sleep 1; done; exec vault agent -config=/config/agent.hcl",
		"deaf":   fmt.Sprintf(vaultNginx, "deaf", ports["deaf"]),
		"told":   fmt.Sprintf(vaultNginx, "told", ports["told"]),
	} {
		c := template
		c.Name, c.Command = name, []string{"dash", "-ec", script}
		spec.Containers = append(spec.Containers, c)
	}
	return pod
}

func (k *kubectlPlugin) handshake(pod *corev1.Pod, port int) (*x509.Certificate, error) {
	raw, err := k.Node.DialContainer(k.t.Context(), containerID(pod), "tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return nil, err
	}
	conn := tls.Client(raw, &tls.Config{InsecureSkipVerify: true}) // the question is which certificate it has
	defer conn.Close()
	if err := conn.HandshakeContext(k.t.Context()); err != nil {
		return nil, err
	}
	return conn.ConnectionState().PeerCertificates[0], nil
}
