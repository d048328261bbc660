//go:build linux

package cases

import (
	"crypto/ecdsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountsight/mountsight/internal/kubectl"
	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/pkg/client"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/fake"
	"github.com/mountsight/mountsight/test/pki"
	"github.com/mountsight/mountsight/test/sim"
)

// pairOf has the certificate where the test application reads it.
func pairOf(certificate, key *pki.Pair) sim.Files {
	return sim.Files{"k": certificate.PEM, "key": key.KeyPEM}
}

func (s *scene) certificates() []api.Certificate {
	list, err := client.New("http://"+s.agent.APIAddress, nil).
		CertificateVersions(s.Context(), client.Filter{PodUID: s.pod.UID})
	agenttest.Must(s, err)
	return list.Items
}

// has waits until the agent says that the container has a certificate.
func (s *scene) has(want *pki.Pair, stale bool, invalid api.Cause) {
	s.Helper()
	agenttest.Eventually(s, func() error {
		all := s.certificates()
		c := all[max(0, slices.IndexFunc(all, func(c api.Certificate) bool { return c.Key == "k" }))]
		if !c.ReadNotAfter.Equal(want.NotAfter) || c.Stale != stale || c.Invalid != invalid ||
			c.Serial != fmt.Sprintf("%X", want.SerialNumber.Bytes()) {
			return fmt.Errorf("want the one that ends at %v, have %+v", want.NotAfter, c)
		}
		return nil
	})
}

// certs runs the plugin on what the agent says of the pod now.
func (s *scene) certs(flags string, code int, parts ...string) string {
	s.Helper()
	c, pod := fake.NewCluster(s.T, kubectl.Run), fake.Pod("web", "node")
	pod.UID = types.UID(s.pod.UID)
	c.AddNode("node", agents.Answer{Certificates: s.certificates()})
	c.Pods = append(c.Pods, pod)
	return c.Run("certs --exit-code "+flags, code, parts...)
}

func TestCertificateRenewals(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	root, newRoot := pki.Root(t, "root", 900), pki.Root(t, "new root", 900)
	ending := pki.Issue(t, root, pki.Request{Name: "web", Days: 1, Age: 89})
	first, second, third := root.Leaf(t, "web", 30), newRoot.Leaf(t, "web", 60), newRoot.Leaf(t, "web", 90)
	start := func(s *scene, files sim.Files) (*sim.Volume, *sim.Container) {
		v := s.volume(sim.Secret, files)
		c := s.pod.Run(s, "read-once", v)
		s.hop(api.HopRead, api.OK)
		return v, c
	}

	n.each(t, "a renewal is read, and is not its key's", func(s *scene) {
		s.allow(api.CredentialExpiring)
		v, c := start(s, pairOf(ending, ending))
		s.swap(v, pairOf(second, ending))
		c.Reload(s)
		mentions(s, s.opens(api.CredentialInvalid, api.KeyMismatch, api.Warning).Remedy, "Do not restart")
		mentions(s, s.opens(api.CredentialExpiring, api.NotRenewed, api.Critical).Remedy, "leave the pod running")
		s.hop(api.HopContainer, api.Failed)
		s.has(ending, true, api.KeyMismatch)
		s.certs("--issued-by "+root.File(s), 1, "Leave its pods running")

		s.swap(v, pairOf(second, second))
		s.clears(api.CredentialInvalid)
		s.swap(v, pairOf(third, third))
		c.Reload(s)
		s.has(third, false, "")
	})
	n.each(t, "the key comes after its certificate", func(s *scene) {
		v := s.volume(sim.Secret, pairOf(first, first))
		c := s.start(
			"app",
			v,
			sim.Shell(`load() { read -r a </config/k; read -r b </config/key; echo "load $((n+=1))"; }
			trap load HUP; load; while :; do sleep 1000 & wait; kill $!; done`)...)
		c.WaitLine(s, "load 1")
		s.swap(v, pairOf(second, first))
		c.Signal(s, unix.SIGHUP)
		c.WaitLine(s, "load 2")
		s.opens(api.CredentialInvalid, api.KeyMismatch, api.Warning)
		s.swap(v, pairOf(second, second))
		s.has(first, true, "") // it has read these very bytes, while it could not use them
		c.Signal(s, unix.SIGHUP)
		s.has(second, false, "")
	})
	n.each(t, "an empty one follows one that was never read", func(s *scene) {
		v, c := start(s, pairOf(first, first))
		s.swap(v, pairOf(second, second))
		s.swap(v, sim.Files{"k": "", "key": ""})
		c.Reload(s)
		s.opens(api.CredentialInvalid, api.Empty, api.Warning)
		s.has(first, true, api.Empty)
		s.certs("", 1, "Invalid on disk: 1", "First to end: in 29 days")
		s.swap(v, pairOf(third, third))
		c.Reload(s)
		s.has(third, false, "")
	})
	n.each(t, "a good one counts once it is read", func(s *scene) {
		with := func(leaf *pki.Pair) sim.Files { return sim.Files{"k": leaf.PEM, "ca": root.PEM + newRoot.PEM} }
		v, c := start(s, with(first))
		s.swap(v, with(second))
		s.has(first, true, "")
		s.certs("--issued-by "+root.File(s), 1, "has not read the new file")
		c.Reload(s)
		s.has(second, false, "")
		s.certs("--issued-by "+root.File(s), 0, "Not looked at")
		s.lacks(api.CredentialInvalid)
	})
	n.each(t, "a bundle counts once it is read", func(s *scene) {
		v, c := start(s, k(root.PEM))
		s.swap(v, k(newRoot.PEM+root.PEM))
		s.has(root, true, "")
		s.certs("--lacks "+newRoot.File(s), 1, "the version that the container read lacks CN=new root")
		c.Reload(s)
		s.hop(api.HopRead, api.OK)
		s.certs("--lacks "+newRoot.File(s), 0)
	})
	n.each(t, "a bundle that nothing reads is emptied", func(s *scene) {
		v, _ := start(s, sim.Files{"k": "1", "ca.crt": root.PEM})
		s.swap(v, sim.Files{"k": "1", "ca.crt": ""})
		s.outwait()
		s.lacks(api.CredentialInvalid)
		s.certs("", 0)
	})
}

// The spoilt renewal comes while no agent runs, and outlasts the next one too.
func TestSpoiltCertificateOutlastsTheAgentAndLeaksNothing(t *testing.T) {
	t.Parallel()
	n, state := newNode(t), newStateDir(t)
	n.start(t, state.flag(), "--log.level=debug")
	s, root := n.scene(t), pki.Root(t, "root", 900)
	old, next := root.Leaf(t, "web", 30), root.Leaf(t, "web", 90)
	const password = "canary-7d41e0b2c9"
	files := func(leaf *pki.Pair) sim.Files {
		return sim.Files{
			"k": leaf.PEM + old.KeyPEM, "ca.crt": root.PEM, "ca.key": root.KeyPEM, "password": password,
			"app.yaml": "password: " + password + "\ncert: |\n" + leaf.PEM,
			"broken":   "-----BEGIN CERTIFICATE-----\n" + password + "\n-----END CERTIFICATE-----\n",
		}
	}
	v := s.volume(sim.Secret, files(old))
	c := s.pod.Run(t, "read-once", v)
	s.hop(api.HopRead, api.OK)
	var said strings.Builder
	for restart := range 2 {
		n.waitSaved(t, state)
		n.agent.Kill()
		if restart == 0 {
			v.Update(t, files(next))
			c.Reload(t)
		}
		n.start(t, state.flag(), "--log.level=debug")
		s.opens(api.CredentialInvalid, api.KeyMismatch, api.Warning)
		if out := s.certs(
			"",
			1,
			"First to end: in 29 days",
			"does not match its private key",
		); strings.Contains(
			out,
			"restart",
		) {
			t.Errorf("a restart is advised:\n%s", out)
		}
	}

	for _, flags := range []string{"", "--lacks " + pki.Root(t, "other", 9).File(t), "--issued-by " + root.File(t)} {
		said.WriteString(s.certs(flags, 1) + s.certs(flags+" -o json", 1))
	}
	for _, route := range []string{api.CertificatesPath + "?versions", api.FindingsPath, api.VolumesPath, api.HistoryPath} {
		page, err := n.agent.Get(n.agent.APIAddress, route)
		agenttest.Must(t, err)
		said.Write(page)
	}
	saved, err := os.ReadFile(state.checkpoint())
	agenttest.Must(t, err)
	said.Write(saved)
	for _, agent := range n.agents {
		said.WriteString(agent.Output())
	}
	mentions(t, said.String(), "CN=web", `"signature"`)

	secrets := []string{password}
	for _, pair := range []*pki.Pair{root, old} {
		number, err := pair.Key.(*ecdsa.PrivateKey).Bytes()
		agenttest.Must(t, err)
		secrets = append(
			secrets,
			string(number),
			strings.Split(pair.KeyPEM, "\n")[1][48:],
			strings.Split(pair.PEM, "\n")[2],
		)
	}
	for _, value := range files(next) {
		sum := sha256.Sum256([]byte(value))
		secrets = append(secrets, string(sum[:]))
	}
	for _, secret := range secrets {
		part := []byte(secret)[:15]
		for _, form := range []string{string(part), hex.EncodeToString(part), base64.StdEncoding.EncodeToString(part)} {
			if strings.Contains(said.String(), form) {
				t.Errorf("a value appears as %q", form)
			}
		}
	}
}
