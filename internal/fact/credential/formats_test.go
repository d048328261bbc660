package credential

import (
	"encoding/base64"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func fixture(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// describe gives the days from the leaf's start to the first end, and whose end that is.
func describe(value string) string {
	life, err := new(Parser).Parse([]byte(value))
	switch {
	case errors.Is(err, ErrSealed):
		return "sealed"
	case err != nil:
		return "malformed"
	case life == nil:
		return "none"
	default:
		return strconv.Itoa(int(life.End.Sub(life.Start).Round(24*time.Hour).Hours()/24)) + " " + life.Which()
	}
}

func TestFilesThatRealToolsWrote(t *testing.T) {
	const chain, leaf = "30 intermediate", "90 leaf"
	for name, want := range map[string]string{
		"chain.pem": chain, "chain.p7b": chain, "leaf.der": leaf, "trusted.pem": leaf,
		"keystore.jks": chain, "keystore.jceks": chain,
		"no-password.p12": chain, "no-password-legacy.p12": chain, "clear-certificates.p12": chain,
		"sealed.p12": "sealed", "costly.p12": "sealed",
	} {
		if got := describe(fixture(t, name)); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestPEMAsPeopleSaveIt(t *testing.T) {
	pem, encode := fixture(t,
		"chain.pem"), func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	blocks := strings.SplitAfter(pem, "-----END CERTIFICATE-----\n")
	retired := string(certificate(t, "retired", "root", false, 1))
	kubeconfig := `apiVersion: v1
kind: Config
current-context: now
contexts: [{name: now, context: {cluster: c, user: now}}]
users:
- {name: before, user: {client-certificate-data: ` + encode(retired) + `}}
- {name: now, user: {client-certificate-data: ` + encode(pem) + `}}
`
	for name, value := range map[string]string{
		"CRLF and a BOM":   "\ufeff" + strings.ReplaceAll(pem, "\n", "\r\n"),
		"indented in YAML": "tls:\n  certificate: |\n    " + strings.ReplaceAll(pem, "\n", "\n    "),
		"escaped in JSON":  `{"certificate": ` + strings.ReplaceAll(strconv.Quote(pem), "/", `\/`) + "}",
		"on one line":      strings.ReplaceAll(pem, "\n", " "),
		"root first":       blocks[2] + blocks[1] + blocks[0],
		"encoded twice":    encode(pem) + "\n",
		"encoded in a key": "certificate=" + encode(pem) + "\nother=1\n",
		"in a kubeconfig":  kubeconfig,
	} {
		if got := describe(value); got != "30 intermediate" {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestWhichLinkCounts(t *testing.T) {
	leaf := certificate(t, "web", "mid", false, 90)
	mid := func(days int) []byte { return certificate(t, "mid", "root", true, days) }
	root := func(days int) []byte { return certificate(t, "root", "root", true, days) }
	for name, c := range map[string]struct {
		parts [][]byte
		want  string
	}{
		"a renewed intermediate beside the old": {[][]byte{leaf, mid(10), mid(900)}, "90 leaf"},
		"an old root of another chain":          {[][]byte{leaf, certificate(t, "old", "old", true, 5)}, "90 leaf"},
		"its own root":                          {[][]byte{leaf, mid(900), root(20)}, "20 root"},
		"a bundle with an old root":             {[][]byte{root(5), certificate(t, "new", "new", true, 900)}, "900 CA"},
		"a damaged leaf":                        {[][]byte{leaf[:100], mid(900)}, "malformed"},
		"a damaged root in a bundle":            {[][]byte{root(900), leaf[:100]}, "900 CA"},
		"a cut DER file":                        {[][]byte{[]byte(fixture(t, "leaf.der")[:200])}, "malformed"},
	} {
		if got := describe(string(slices.Concat(c.parts...))); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
