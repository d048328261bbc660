package kubectl

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/fake"
	"github.com/mountsight/mountsight/test/pki"
)

// addCertificate adds a pod, on a node of its own, that has read a file.
func addCertificate(t *testing.T, c *fake.Cluster, pod, file string, change ...func(*api.Certificate)) *corev1.Pod {
	life, err := new(credential.Parser).Parse([]byte(file))
	agenttest.Must(t, err)
	item := api.Certificate{
		PodUID: "uid-" + pod, Container: "main", Volume: "config", Object: "configmap/app", Key: "file", State: api.OK,
		DiskNotAfter: life.End, ReadNotAfter: life.End, Link: life.Which(),
		Versions: &api.Versions{Disk: life.Contents(false), Complete: true},
	}
	for _, f := range change {
		f(&item)
	}
	c.AddNode(pod, agents.Answer{Certificates: []api.Certificate{item}})
	c.Pods = append(c.Pods, fake.Pod(pod, pod))
	return c.Pods[len(c.Pods)-1]
}

func TestWhoIssuedALeaf(t *testing.T) {
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	agenttest.Must(t, err)
	_, edKey, err := ed25519.GenerateKey(nil)
	agenttest.Must(t, err)
	old, namesake, other := pki.Root(t, "CA", 90), pki.Root(t, "CA", 90), pki.Root(t, "other", 90)
	withRSA := pki.Issue(t, nil, pki.Request{Name: "CA", Days: 90, CA: true, Key: rsaKey})
	withEd := pki.Issue(t, nil, pki.Request{Name: "CA", Days: 90, CA: true, Key: edKey})
	middle := pki.Issue(t, old, pki.Request{Name: "middle", Days: 90, CA: true})
	public := pki.Issue(t, other, pki.Request{Name: "public", Days: 90, CA: true})
	bare := func(issuer *pki.Pair, algorithm x509.SignatureAlgorithm) string {
		return pki.Issue(t, issuer, pki.Request{Name: "web", Days: 9, NoKeyID: true, Algorithm: algorithm}).PEM
	}
	for name, c := range map[string]struct {
		ca              *pki.Pair
		leaf, elsewhere string
		code            int
	}{
		"directly":                     {old, old.Leaf(t, "web", 9).PEM, "", 1},
		"without a key identifier":     {old, bare(old, 0), "", 1},
		"with RSA":                     {withRSA, bare(withRSA, 0), "", 1},
		"with PSS":                     {withRSA, bare(withRSA, x509.SHA384WithRSAPSS), "", 1},
		"with Ed25519":                 {withEd, withEd.Leaf(t, "web", 9).PEM, "", 1},
		"with Ed25519 and only a name": {withEd, bare(withEd, 0), "", 3},
		"by its own intermediate":      {old, bare(middle, 0) + middle.PEM, "", 1},
		"by another pod's":             {old, bare(middle, 0), middle.PEM, 1},
		"by one that is nowhere":       {old, bare(middle, 0), "", 3},
		"the second of a file":         {old, bare(other, 0) + bare(old, 0), "", 1},
		"a CA of the same name":        {old, bare(namesake, 0), old.PEM, 0},
		"another CA":                   {old, bare(other, 0), other.PEM + old.PEM, 0},
		"a public chain":               {old, bare(public, 0) + public.PEM, "", 0},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := fake.NewCluster(t, Run)
			addCertificate(t, cluster, "web", c.leaf)
			if c.elsewhere != "" {
				addCertificate(t, cluster, "client", c.elsewhere)
			}
			cluster.Run("certs pod/web --exit-code --issued-by "+c.ca.File(t), c.code)
			cluster.Run("certs --issued-by "+c.ca.File(t), 0, "Not looked at:", "other namespaces")
		})
	}
}

func TestWhichBundlesLackARoot(t *testing.T) {
	old, next := pki.Root(t, "CA", 19), pki.Root(t, "CA", 900)
	longer := pki.Issue(t, nil, pki.Request{Name: "CA", Days: 900, CA: true, Key: old.Key})
	leaf := old.Leaf(t, "web", 9)
	c := fake.NewCluster(t, Run)
	addCertificate(t, c, "both", old.PEM+next.PEM)
	addCertificate(t, c, "chain", leaf.PEM+old.PEM)
	addCertificate(t, c, "unread", old.PEM, func(c *api.Certificate) { c.State = api.Unused })
	addCertificate(t, c, "public", pki.Root(t, "public", 900).PEM)
	lacks := "certs --exit-code --lacks " + next.File(t)
	c.Run(lacks, 1, "1 of 2 trust bundles", "main of public", "1 bundle that no process has opened")
	c.Run(lacks+" --trusts "+old.File(t), 0, "0 of 1 trust bundle")
	c.Run(lacks+" pod/chain", 3, "Cannot tell")
	c.Run("certs --exit-code pod/both --lacks "+longer.File(t), 1)

	addCertificate(t, c, "pinned", pki.Root(t, "peer", 9).Leaf(t, "peer", 9).PEM+old.PEM)
	addCertificate(t, c, "leaving", old.PEM).DeletionTimestamp = &metav1.Time{Time: leaf.NotBefore}
	c.Run(lacks+" pod/pinned pod/leaving", 1, "2 of 2")
}

func TestGatesOfARotationFailOnUnknown(t *testing.T) {
	old, next := pki.Root(t, "old", 90), pki.Root(t, "new", 90)
	file := next.Leaf(t, "web", 9).PEM + next.PEM + old.PEM
	with := func(change func(*api.Certificate)) func(*fake.Cluster) {
		return func(c *fake.Cluster) { addCertificate(t, c, "other", file, change) }
	}
	answering := func(a agents.Answer) func(*fake.Cluster) {
		return func(c *fake.Cluster) { c.AddNode("other", a); c.Pods = append(c.Pods, fake.Pod("other", "other")) }
	}
	for words, spoil := range map[string]func(*fake.Cluster){
		"has not seen":   with(func(c *api.Certificate) { c.Versions.Complete = false }),
		"password":       with(func(c *api.Certificate) { c.Versions, c.Reason = &api.Versions{Closed: true}, "password" }),
		"does not know":  with(func(c *api.Certificate) { c.Versions.Held = []*api.Contents{{Partial: true}} }),
		"too old":        with(func(c *api.Certificate) { c.Versions = nil }),
		"too large":      with(func(c *api.Certificate) { c.Key, c.Versions, c.Reason = "", nil, "too large" }),
		"says nothing":   answering(agents.Answer{}),
		"did not listen": answering(agents.Answer{Err: errors.New("it did not listen")}),
	} {
		for _, gate := range []string{"--lacks " + next.File(t), "--issued-by " + old.File(t)} {
			c := fake.NewCluster(t, Run)
			addCertificate(t, c, "web", file)
			c.Run("certs --exit-code "+gate, 0)
			spoil(c)
			c.Run("certs --exit-code "+gate, 3, words)
			c.Run("certs --exit-code pod/web "+gate, 0)
		}
	}
}

func TestTheEndOfARootInUseCounts(t *testing.T) {
	old, next := pki.Root(t, "CA", 19.5), pki.Root(t, "CA", 900)
	longer := pki.Issue(t, nil, pki.Request{Name: "CA", Days: 900, CA: true, Key: old.Key})
	for _, c := range []struct {
		issuer       *pki.Pair
		bundle, want string
	}{{old, old.PEM + next.PEM, "19"}, {next, old.PEM + next.PEM, "59"}, {old, old.PEM + longer.PEM, "59"}} {
		cluster := fake.NewCluster(t, Run)
		addCertificate(t, cluster, "web", c.issuer.Leaf(t, "web", 59.5).PEM)
		addCertificate(t, cluster, "client", c.bundle)
		cluster.Run("certs", 0, "First to end: in "+c.want+" days")
		cluster.Run("certs pod/web", 0, "First to end: in "+c.want+" days")
	}
}

func TestCertsRefusesWhatIsNoCA(t *testing.T) {
	root, empty := pki.Root(t, "CA", 9), filepath.Join(t.TempDir(), "empty")
	agenttest.Must(t, os.WriteFile(empty, nil, 0o600))
	c := fake.NewCluster(t, Run)
	for flags, words := range map[string]string{
		"--issued-by " + root.Leaf(t, "web", 9).File(t): "is no CA",
		"--issued-by " + empty:                          "has no certificate",
		"--issued-by=":                                  "no such file",
		"--lacks a --issued-by b":                       "one at a time",
		"--trusts a":                                    "needs --lacks",
		"pod/absent":                                    "no running pod",
	} {
		c.Run("certs "+flags, 2, words)
	}
}
