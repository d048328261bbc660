package disk

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/pki"
)

type files = map[string]string

func contentOf(t *testing.T, keys files) *fact.Content {
	root, err := os.OpenRoot(t.TempDir())
	agenttest.Must(t, err)
	defer root.Close()
	for name, value := range keys {
		agenttest.Must(t, root.WriteFile(name, []byte(value), 0o600))
	}
	content, err := ReadContent(root, ".", "", digest.Key{})
	agenttest.Must(t, err)
	return content
}

func TestWhichRenewalsAreFlawed(t *testing.T) {
	root := pki.Root(t, "root", 900)
	old, next := root.Leaf(t, "web", 5), root.Leaf(t, "web", 90)
	block := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	pair := func(certificate, key string) files { return files{"tls.crt": certificate, "tls.key": key} }
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	agenttest.Must(t, err)
	_, edKey, err := ed25519.GenerateKey(nil)
	agenttest.Must(t, err)
	ecDER, err := x509.MarshalECPrivateKey(next.Key.(*ecdsa.PrivateKey))
	agenttest.Must(t, err)
	withRSA := pki.Issue(t, root, pki.Request{Name: "web", Days: 90, Key: rsaKey})
	rsaPEM := block("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rsaKey))
	own, otherOwn := pki.Root(t, "web", 90), pki.Root(t, "web", 90)
	selfSigned := pki.Request{Name: "web", Days: 90}
	pinned, nextPinned := pki.Issue(t, nil, selfSigned), pki.Issue(t, nil, selfSigned)
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	inYAML := "tls:\n  cert: |\n    " + strings.ReplaceAll(old.PEM, "\n", "\n    ")

	for name, c := range map[string]struct {
		before, after files
		want          api.Cause
	}{
		"a good pair":               {after: next.Files()},
		"with CRLF":                 {after: pair(crlf(next.PEM), crlf(next.KeyPEM))},
		"with its chain":            {after: pair(next.PEM+root.PEM, next.KeyPEM)},
		"PKCS #1":                   {after: pair(withRSA.PEM, rsaPEM)},
		"SEC 1":                     {after: pair(next.PEM, block("EC PRIVATE KEY", ecDER))},
		"DER":                       {after: pair(string(next.Raw), string(ecDER))},
		"Ed25519":                   {after: pki.Issue(t, root, pki.Request{Name: "web", Days: 9, Key: edKey}).Files()},
		"an encrypted key":          {after: pair(next.PEM, block("ENCRYPTED PRIVATE KEY", root.Raw))},
		"a key that moved away":     {after: files{"tls.crt": next.PEM}},
		"a key that was renamed":    {after: files{"tls.crt": next.PEM, "tls.key": "", "key.pem": next.KeyPEM}},
		"a peer's, beside some key": {pair(old.PEM, root.KeyPEM), pair(next.PEM, root.KeyPEM), ""},
		"a configuration loses it":  {files{"tls.crt": inYAML}, files{"tls.crt": "tls: off"}, ""},
		"a bundle beside its key":   {root.Files(), pair(own.PEM+root.PEM, root.KeyPEM), ""},
		"self-signed ones that are trusted": {
			files{"tls.crt": pinned.PEM, "tls.key": pinned.KeyPEM, "served.crt": pinned.PEM},
			files{"tls.crt": pinned.PEM + nextPinned.PEM, "tls.key": nextPinned.KeyPEM, "served.crt": nextPinned.PEM}, "",
		},
		"a bundle gains an expired root": {
			files{"tls.crt": root.PEM},
			files{"tls.crt": pki.Issue(t, nil, pki.Request{Name: "old", Days: -1, Age: 9, CA: true}).PEM + root.PEM}, "",
		},

		"another certificate":      {nil, pair(next.PEM, old.KeyPEM), api.KeyMismatch},
		"another key":              {nil, pair(old.PEM, rsaPEM), api.KeyMismatch},
		"an empty key":             {nil, pair(next.PEM, ""), api.KeyMismatch},
		"half a key":               {nil, pair(next.PEM, next.KeyPEM[:120]), api.KeyMismatch},
		"the chain upside down":    {nil, pair(root.PEM+next.PEM, next.KeyPEM), api.KeyMismatch},
		"self-signed":              {own.Files(), pair(otherOwn.PEM, own.KeyPEM), api.KeyMismatch},
		"both in one file":         {files{"tls.crt": old.PEM + old.KeyPEM}, files{"tls.crt": next.PEM + old.KeyPEM}, api.KeyMismatch},
		"nothing":                  {nil, pair("", ""), api.Empty},
		"a newline":                {nil, pair("\n", next.KeyPEM), api.Empty},
		"half a certificate":       {nil, pair(next.PEM[:200], next.KeyPEM), api.Unreadable},
		"half a chain":             {nil, pair(next.PEM+root.PEM[:200], next.KeyPEM), api.Unreadable},
		"an error page":            {nil, pair("<html>403</html>", next.KeyPEM), api.Unreadable},
		"the key in its place":     {nil, pair(next.KeyPEM, next.PEM), api.Unreadable},
		"one that has ended":       {nil, pki.Issue(t, root, pki.Request{Name: "web", Days: -1, Age: 9}).Files(), api.Expired},
		"one that was never valid": {nil, root.Leaf(t, "web", -1).Files(), api.Expired},
	} {
		if c.before == nil {
			c.before = old.Files()
		}
		before := contentOf(t, c.before)
		got := contentOf(t, c.after).Flaw("tls.crt", before.Files["tls.crt"], before.KeyFileOf("tls.crt"), time.Now())
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
