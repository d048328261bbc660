//go:build e2e

package e2e

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
)

var (
	registryServer = flag.String("registry-server", "", "Debian's docker-registry, for make e2e-release")
	nativeOnly     = flag.Bool("native-only", false, "release for this machine's platform alone")
)

// The addresses are on the lab's own loopback.
const (
	releaseVersion  = "9.8.7"
	releaseTag      = "v" + releaseVersion
	registryAddress = "127.0.0.1:5000"
	downloadAddress = "127.0.0.1:5001"
	releaseRegistry = registryAddress + "/team"
	releasedImage   = releaseRegistry + "/mountsight:" + releaseTag
	releasedChart   = releaseRegistry + "/charts/mountsight"
)

// TestPublishedRelease releases the last commit from a clone, deletes the clone, and uses what was published.
// It all happens in the lab, so nothing can reach a network.
func TestPublishedRelease(t *testing.T) {
	if *registryServer == "" {
		t.Skip("run make e2e-release")
	}
	node := sharedNode(t)
	user := terminalIn(t, node)
	startRegistry(user)
	user.must("cosign generate-key-pair && cosign generate-key-pair --output-key-prefix other")
	publish(user)
	serve(t, node, downloadAddress, node.Command("busybox", "httpd", "-f", "-p", downloadAddress, "-h", user.dir))

	t.Log("the files, the image and the chart have this key's signature, and no other's")
	for _, verify := range []string{
		"verify-blob --bundle checksums.txt.sigstore.json checksums.txt",
		"verify " + releasedImage,
		"verify " + releasedChart + ":" + releaseVersion,
	} {
		user.must("cosign " + verify + " --insecure-ignore-tlog --key cosign.pub")
		user.refused("cosign "+verify+" --insecure-ignore-tlog --key other.pub", "signature")
	}
	archive := "mountsight_" + releaseTag + "_linux_" + runtime.GOARCH + ".tar.gz"
	requireContains(t, user.must("sha256sum -c checksums.txt"), archive+": OK", archive+".sbom.json: OK")
	requireContains(t, user.must("grep -oE 'pkg:golang/(github.com/cilium|k8s.io)/[^\"]*' "+archive+".sbom.json"),
		"cilium/ebpf@v", "client-go@v")
	requireContains(t, user.must("tar -xvf "+archive), "mountsight-keeper", "kubectl-mountsight", "LICENSE")
	requireContains(t, user.must("./mountsight --version"), releaseTag)
	requirePlatforms(user)

	t.Log("krew installs the plugin, and the kubelet pulls the image that the chart names")
	user.must("kubectl krew install --manifest mountsight.yaml")
	requireContains(t, user.must("kubectl mountsight --version"), releaseTag)
	user.must("kubectl create namespace mountsight && " +
		"kubectl label namespace mountsight pod-security.kubernetes.io/enforce=privileged")
	user.must("helm install mountsight oci://" + releasedChart + " --version " + releaseVersion +
		" -n mountsight --plain-http --set hostNetwork=true")
	t.Cleanup(func() { uninstallChart(t, node) })
	awaitAgentsAndKeepers(user)
	requireContains(t, user.must("kubectl -n mountsight get daemonsets -o wide"), releasedImage)
	user.must("kubectl -n mountsight exec daemonset/mountsight -- kubectl-mountsight --version")

	t.Log("the gate passes a pod that reloads, and fails one that cannot")
	s := &scene{Namespace: node.Namespace(t), t: t}
	healthy := s.deploy(configMapPod("healthy", app("rearm")))
	frozen := s.deploy(withSubPath(configMapPod("frozen", app("poll"))))
	s.Apply(configMap("healthy", data{"key": "new"}), configMap("frozen", data{"key": "new"}))
	wait := "kubectl mountsight wait -n " + s.Name + " --timeout=2m configmap/"
	requireContains(t, user.must(wait+"healthy"), "reached read in 1 pod")
	s.awaitLog(healthy, `"new"`)
	user.refused(wait+"frozen", "failed: 0 of 1")
	s.requireSees(frozen, "cat "+keyFile, "old")

	t.Log("the chart also starts an image from minicluster add-image")
	node.AddImage(t, "mountsight", user.dir+"/mountsight", user.dir+"/mountsight-keeper")
	user.must("helm upgrade mountsight oci://" + releasedChart + " --version " + releaseVersion +
		" -n mountsight --plain-http --reset-then-reuse-values --set image.repository=localhost/mountsight,image.tag=lab")
	awaitAgentsAndKeepers(user)
	user.must("kubectl -n mountsight exec daemonset/mountsight -- busybox true")
}

// publish leaves the files of the release in the user's directory.
func publish(user *userTerminal) {
	maker := terminalIn(user.t, user.node)
	maker.env = append(maker.env, "HOME="+os.Getenv("HOME")) // for Go's caches
	maker.must("git clone -q --no-tags '" + agenttest.ModuleRoot(user.t) + "' . && " +
		"git remote set-url origin https://github.com/mountsight/mountsight")
	if *nativeOnly {
		maker.must(`sed -i 's/targets: .*/targets: [linux_` + runtime.GOARCH + `]/' .goreleaser.yaml && ` +
			"git -c user.name=test -c user.email=test@localhost commit -qam 'One platform'")
	}
	release := "make release REGISTRY=" + releaseRegistry + " DOWNLOAD_URL=http://" + downloadAddress +
		" COSIGN_KEY=" + user.dir + "/cosign.key"
	maker.refused(release, "a clean checkout of a tag")
	maker.must("git tag " + releaseTag + " && echo >>LICENSE")
	maker.refused(release, "a clean checkout of a tag")
	maker.must("git checkout LICENSE")
	maker.refused(release+" REGISTRY=", "set REGISTRY")
	maker.must(release)
	maker.must("cd dist/release && cp *.tar.gz *.sbom.json checksums.txt* krew/mountsight.yaml " + user.dir)
	agenttest.Must(user.t, os.RemoveAll(maker.dir))
}

func requirePlatforms(user *userTerminal) {
	inImage, inKrew := []string{"amd64", "arm64"},
		[]string{"darwin_amd64", "darwin_arm64", "linux_amd64", "linux_arm64", "windows_amd64"}
	if *nativeOnly {
		inImage, inKrew = []string{runtime.GOARCH}, []string{"linux_" + runtime.GOARCH}
	}
	var index v1.IndexManifest
	agenttest.Must(user.t, json.Unmarshal([]byte(user.must(
		"busybox wget -qO- --header 'Accept: application/vnd.oci.image.index.v1+json' http://"+registryAddress+
			"/v2/team/mountsight/manifests/"+releaseTag)), &index))
	var archs []string
	for _, image := range index.Manifests {
		archs = append(archs, image.Platform.Architecture)
	}
	if !slices.Equal(archs, inImage) {
		user.t.Errorf("the image is for %v, want %v", archs, inImage)
	}
	requireContains(user.t, user.must("grep uri: mountsight.yaml"), inKrew...)
}

func awaitAgentsAndKeepers(user *userTerminal) {
	awaitAgents(user.t, user.node)
	user.must("kubectl -n mountsight rollout status daemonset/mountsight-keeper --timeout=3m")
	pidOf(user.t, user.node, "mountsight-keeper")
}

func startRegistry(user *userTerminal) {
	config := filepath.Join(user.dir, "registry.yaml")
	agenttest.Must(user.t, os.WriteFile(config, []byte("{version: 0.1, http: {addr: '"+registryAddress+
		"'}, storage: {filesystem: {rootdirectory: '"+user.t.TempDir()+"'}}}"), 0o600))
	serve(user.t, user.node, registryAddress, user.node.Command(*registryServer, "serve", config))
}

// serve runs a server on the node until the test ends.
func serve(t *testing.T, node *lab.Node, address string, server *exec.Cmd) {
	agenttest.Must(t, node.Launch(server))
	t.Cleanup(func() {
		agenttest.Must(t, server.Process.Kill())
		_ = server.Wait() // it reports the kill
	})
	agenttest.Eventually(t, func() error {
		conn, err := node.Dial(t.Context(), "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// userTerminal runs shell commands on the node, in a directory of its own.
type userTerminal struct {
	t    *testing.T
	node *lab.Node
	dir  string
	env  []string
}

func terminalIn(t *testing.T, node *lab.Node) *userTerminal {
	dir, krew := t.TempDir(), t.TempDir()
	return &userTerminal{t, node, dir, []string{
		"PATH=" + krew + "/bin:" + filepath.Dir(node.Command("kubectl").Path) + ":" + os.Getenv("PATH"),
		"KREW_ROOT=" + krew, "KREW_NO_UPGRADE_CHECK=1", "COSIGN_PASSWORD=for the test",
		"GITHUB_TOKEN=", "MAKEFLAGS=", "DOCKER_CONFIG=" + t.TempDir(),
	}}
}

func (u *userTerminal) run(script string) (string, error) {
	cmd := u.node.Command("sh", "-c", `exec 2>&1; cd "$0" && `+script, u.dir)
	cmd.Env = append(cmd.Env, u.env...)
	out, err := u.node.Output(cmd)
	u.t.Logf("$ %s\n%s", script, out)
	return out, err
}

func (u *userTerminal) must(script string) string {
	u.t.Helper()
	out, err := u.run(script)
	agenttest.Must(u.t, err)
	return out
}

func (u *userTerminal) refused(script, reason string) {
	u.t.Helper()
	out, err := u.run(script)
	if err == nil {
		u.t.Fatalf("%s: it succeeded", script)
	}
	requireContains(u.t, out, reason)
}
