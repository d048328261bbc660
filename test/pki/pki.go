// Package pki issues certificates for tests.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Pair is a certificate and its key.
type Pair struct {
	*x509.Certificate
	Key crypto.Signer
	// PEM and KeyPEM are as files have them.
	PEM, KeyPEM string
}

// Request describes a certificate. Only Name is required.
type Request struct {
	Name string
	// Days is how long it has left, and Age how many it has had.
	Days, Age float64
	CA        bool
	Key       crypto.Signer
	// NoKeyID leaves the issuer's key identifier out, as older tools do.
	NoKeyID   bool
	Algorithm x509.SignatureAlgorithm
}

// Root makes a CA with so many days left.
func Root(t testing.TB, name string, days float64) *Pair {
	return Issue(t, nil, Request{Name: name, Days: days, CA: true})
}

// Leaf makes a certificate for a host, with so many days left.
func (p *Pair) Leaf(t testing.TB, name string, days float64) *Pair {
	return Issue(t, p, Request{Name: name, Days: days})
}

// Issue makes a certificate, which without an issuer signs itself.
func Issue(t testing.TB, issuer *Pair, r Request) *Pair {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var err error
	if r.Key == nil {
		r.Key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must(err)
	}
	const day = float64(24 * time.Hour)
	template := &x509.Certificate{
		Subject: pkix.Name{
			CommonName: r.Name,
		},
		IsCA:                  r.CA,
		BasicConstraintsValid: true,
		SignatureAlgorithm:    r.Algorithm,
		NotBefore:             time.Now().Add(-time.Hour - time.Duration(r.Age*day)),
		NotAfter:              time.Now().Add(time.Duration(r.Days * day)),
		KeyUsage:              x509.KeyUsageCertSign,
	}
	if !r.CA {
		template.DNSNames, template.KeyUsage = []string{r.Name}, x509.KeyUsageDigitalSignature
	}
	parent, signer := *template, r.Key
	if issuer != nil {
		parent, signer = *issuer.Certificate, issuer.Key
	}
	if r.NoKeyID {
		parent.SubjectKeyId = nil
	}
	der, err := x509.CreateCertificate(rand.Reader, template, &parent, r.Key.Public(), signer)
	must(err)
	certificate, err := x509.ParseCertificate(der)
	must(err)
	key, err := x509.MarshalPKCS8PrivateKey(r.Key)
	must(err)
	return &Pair{
		certificate, r.Key, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}
}

// Files are the keys of a Secret of type kubernetes.io/tls.
func (p *Pair) Files() map[string]string {
	return map[string]string{"tls.crt": p.PEM, "tls.key": p.KeyPEM}
}

// File writes the certificate, and returns its path.
func (p *Pair) File(t testing.TB) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(name, []byte(p.PEM), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}
