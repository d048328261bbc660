//go:build e2e

package e2e

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/pkg/client"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
)

// kubeadmRoot stands for the node's root, since the lab shares /etc with the machine.
const kubeadmRoot = "/var/lib/kubeadm"

// kubeadmConfig moves a second control plane off the ports of the lab's own. Its audit
// log names the certificate with which each client shook hands.
const kubeadmConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.1}
nodeRegistration: {name: lab, criSocket: "unix:///run/containerd/containerd.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: %s
encryptionAlgorithm: ECDSA-P256
certificateValidityPeriod: %s
etcd:
  local:
    imageTag: 3.4.23-0
    extraArgs:
    - {name: listen-client-urls, value: "https://127.0.0.1:22379"}
    - {name: listen-peer-urls, value: "https://127.0.0.1:22380"}
apiServer:
  extraArgs:
  - {name: etcd-servers, value: "https://127.0.0.1:22379"}
  - {name: audit-policy-file, value: /etc/kubernetes/pki/audit.yaml}
  - {name: audit-log-path, value: "-"}
controllerManager:
  extraArgs: [{name: leader-elect, value: "false"}, {name: flex-volume-plugin-dir, value: /run/flexvolume}]
scheduler:
  extraArgs: [{name: leader-elect, value: "false"}]
`

const auditOfClients = `{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [
{"level": "Metadata", "users": ["system:kube-controller-manager", "system:kube-scheduler"]}]}`

var controlPlane = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}

// TestProgramsKubeadm runs kubeadm's own manifests as static pods, and renews their certificates under them.
func TestProgramsKubeadm(t *testing.T) {
	agenttest.NeedRoot(t)
	node := ownNode(t, lab.Config{})
	installChart(t, node, gateValues)
	k := newKubectlPlugin(&scene{Namespace: node.Namespace(t), t: t})
	k.Namespace = k.For(t)
	k.Name = metav1.NamespaceSystem
	agent := chartAgent(t, node)

	k.writeOnNode(kubeadmRoot+"/etc/kubernetes/pki/audit.yaml", auditOfClients)
	for _, phase := range []string{"certs all", "kubeconfig all", "etcd local", "control-plane all"} {
		k.kubeadm("240h", "init phase "+phase)
	}
	k.startControlPlane()
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(
				node.Run(
					t,
					"sh",
					"-c",
					"kubectl get pods -A; tail -n 5 /var/log/pods/kube-system_*/*/*.log | cut -c-400",
				),
			)
		}
	})
	files := map[string]string{
		"etcd": "pki/etcd/server.crt", "kube-apiserver": "pki/apiserver.crt",
		"kube-controller-manager": "controller-manager.conf", "kube-scheduler": "scheduler.conf",
	}
	onDisk := func() map[string]*x509.Certificate {
		all := map[string]*x509.Certificate{}
		for name, file := range files {
			all[name] = k.certificateOnNode(kubeadmRoot + "/etc/kubernetes/" + file)
		}
		return all
	}
	// agree waits until each component presents what it should, and then until certs says the same.
	agree := func(presents map[string]*x509.Certificate) {
		t.Helper()
		disk := onDisk()
		for _, name := range controlPlane {
			agenttest.Within(t, lab.Patience, func() error { return k.presents(name, presents[name]) })
		}
		awaitItems(k, "certs", func(items []api.Certificate) error {
			for name, file := range files {
				stale := !presents[name].Equal(disk[name])
				if !slices.ContainsFunc(items, func(c api.Certificate) bool {
					return c.Pod == name+"-"+lab.NodeName && c.Key == path.Base(file) && c.Stale == stale &&
						c.ReadNotAfter.Equal(presents[name].NotAfter) && c.DiskNotAfter.Equal(disk[name].NotAfter)
				}) {
					return fmt.Errorf("want %s to have the certificate that ends %v", name, presents[name].NotAfter)
				}
			}
			return nil
		})
		k.expect(0, "certs")
	}
	old := onDisk()
	agree(old)
	k.expect(0, "audit", "file/k8s-certs", "file/kubeconfig")
	k.expect(0, "status", "No findings")

	// A second agent has missed every first read.
	late := observe(t, node, withAPI(t, node))
	k.kubeadm("8760h", "certs renew all")
	renewed, truth := onDisk(), maps.Clone(old)
	truth["etcd"], truth["kube-apiserver"] = renewed["etcd"], renewed["kube-apiserver"]
	agree(truth)
	k.awaitOutput("status pod/kube-scheduler-lab", "ReloadMissed", "move its manifest")
	k.awaitOutput("fix", "pod/kube-scheduler-lab", "pod/kube-controller-manager-lab", "static pod")
	k.expect(1, "audit --exit-code", "static pod")
	findings, err := agent.Findings(t.Context(), client.Filter{})
	agenttest.Must(t, err)
	for _, f := range findings.Items {
		if t.Logf("%s %s/%s %s: %s", f.Severity, f.Reason, f.Cause, f.Pod, f.Message); f.Severity != api.Info {
			t.Errorf("a false alarm: %+v", f)
		}
	}

	for _, name := range []string{"kube-controller-manager", "kube-scheduler"} {
		missed := match{Pod: name + "-" + lab.NodeName, Reason: api.ReloadMissed, Cause: api.NotOpened}
		late.announce(missed)
		late.WaitFinding(t, missed)
	}
	t.Logf("the second agent says:\n%v", late.Findings(t))

	// A new API server makes the clients shake hands again, and they still present the old certificates.
	k.restartStaticPod("kube-apiserver")
	agree(truth)
	k.restartStaticPod("etcd") // alone, it has no use for its new peer certificate
	k.restartStaticPod("kube-scheduler")
	k.restartStaticPod("kube-controller-manager")
	agree(renewed)
	k.awaitOutput("status", "No findings")
	k.expect(0, "status pod/kube-apiserver-lab")
}

func (k *kubectlPlugin) writeOnNode(file, content string) {
	k.t.Helper()
	file = k.Node.Path(k.t, file)
	agenttest.Must(k.t, os.MkdirAll(filepath.Dir(file), 0o755))
	agenttest.Must(k.t, os.WriteFile(file, []byte(content), 0o644))
}

func (k *kubectlPlugin) kubernetesProgram(name string) string {
	program, err := filepath.EvalSymlinks(filepath.Join(filepath.Dir(k.Node.Command("kubectl").Path), name))
	agenttest.Must(k.t, err)
	return program
}

func (k *kubectlPlugin) kubeadm(validity, args string) {
	k.t.Helper()
	program := k.kubernetesProgram("kubeadm")
	version := strings.TrimSpace(k.Node.Run(k.t, program, "version", "-o", "short"))
	k.writeOnNode(kubeadmRoot+"/config.yaml", fmt.Sprintf(kubeadmConfig, version, validity))
	k.Node.Run(k.t, program, append(strings.Fields(args), "--rootfs="+kubeadmRoot, "--config=/config.yaml")...)
}

// startControlPlane changes only the images, where the hostPaths lie, and etcd's probes, which Debian's etcd is too old for.
func (k *kubectlPlugin) startControlPlane() {
	for _, name := range controlPlane {
		text, err := os.ReadFile(k.Node.Path(k.t, kubeadmRoot+"/etc/kubernetes/manifests/"+name+".yaml"))
		agenttest.Must(k.t, err)
		var pod corev1.Pod
		agenttest.Must(k.t, yaml.Unmarshal(text, &pod))
		c := &pod.Spec.Containers[0]
		if name == "etcd" {
			c.Image = k.Node.AddImage(k.t, name, agenttest.NeedProgram(k.t, name))
			c.LivenessProbe, c.ReadinessProbe, c.StartupProbe = nil, nil, nil
			pod.Annotations[api.FollowAnnotation] = "etcd-certs" // kubeadm mounts it read-write
		} else {
			// These programs need the dynamic loader, which ldd names only for another.
			c.Image = k.Node.AddImage(k.t, name, k.kubernetesProgram(name), agenttest.NeedProgram(k.t, "env"))
		}
		c.Resources, pod.Spec.TerminationGracePeriodSeconds = corev1.ResourceRequirements{}, new(int64(2))
		for _, v := range pod.Spec.Volumes {
			if v.HostPath.Path != "/etc/ssl/certs" {
				v.HostPath.Path = kubeadmRoot + v.HostPath.Path
			}
		}
		text, err = yaml.Marshal(pod)
		agenttest.Must(k.t, err)
		k.writeOnNode(kubeadmRoot+"/"+name+".yaml", string(text))
		k.Node.Run(k.t, "mv", kubeadmRoot+"/"+name+".yaml", lab.StaticPods)
	}
}

// restartStaticPod does as the remedy says.
func (k *kubectlPlugin) restartStaticPod(name string) {
	k.t.Helper()
	k.Node.Run(k.t, "mv", lab.StaticPods+"/"+name+".yaml", kubeadmRoot)
	agenttest.Within(k.t, lab.Patience, func() error {
		if k.Node.Run(k.t, "kubectl", "-n", k.Name, "get", "pod", name+"-"+lab.NodeName, "--ignore-not-found") != "" {
			return fmt.Errorf("%s has not stopped", name)
		}
		return nil
	})
	k.Node.Run(k.t, "mv", kubeadmRoot+"/"+name+".yaml", lab.StaticPods)
}

func (k *kubectlPlugin) certificateOnNode(file string) *x509.Certificate {
	k.t.Helper()
	text, err := os.ReadFile(k.Node.Path(k.t, file))
	agenttest.Must(k.t, err)
	if config, err := clientcmd.Load(text); err == nil {
		text = config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo].ClientCertificateData
	}
	block, _ := pem.Decode(text)
	certificate, err := x509.ParseCertificate(block.Bytes)
	agenttest.Must(k.t, err)
	return certificate
}

// presents shakes hands with a server, and asks the API server about its last handshake with a client.
func (k *kubectlPlugin) presents(name string, want *x509.Certificate) error {
	address, serves := map[string]string{"etcd": "127.0.0.1:22379", "kube-apiserver": "192.0.2.1:6443"}[name]
	if !serves {
		log, err := k.Node.Output(k.Node.Command("kubectl", "-n", k.Name, "logs", "--tail=2000", "kube-apiserver-lab"))
		last := ""
		for line := range strings.Lines(log) {
			if strings.Contains(line, `"user":{"username":"system:`+name+`"`) {
				last = line
			}
		}
		if !strings.Contains(last, fmt.Sprintf("X509SHA256=%x", sha256.Sum256(want.Raw))) {
			return fmt.Errorf("%s last came with another certificate (%w): %s", name, err, last)
		}
		return nil
	}
	raw, err := k.Node.Dial(k.t.Context(), "tcp", address)
	if err != nil {
		return err
	}
	// etcd looks for a new certificate only if it is asked for a name, and then refuses a client that has none.
	var got *x509.Certificate
	conn := tls.Client(raw, &tls.Config{
		InsecureSkipVerify: true, ServerName: lab.NodeName,
		VerifyConnection: func(state tls.ConnectionState) error { got = state.PeerCertificates[0]; return nil },
	})
	defer conn.Close()
	if err := conn.HandshakeContext(k.t.Context()); got == nil {
		return err
	} else if !got.Equal(want) {
		return fmt.Errorf("%s presents the certificate that ends %v, want %v", name, got.NotAfter, want.NotAfter)
	}
	return nil
}
