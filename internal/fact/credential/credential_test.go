package credential

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"math/big"
	"slices"
	"testing"
	"time"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func certificate(t testing.TB, name, issuer string, isCA bool, days int) []byte {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: name}, IsCA: isCA, BasicConstraintsValid: true,
		NotBefore: start, NotAfter: start.AddDate(0, 0, days),
	}
	der, err := x509.CreateCertificate(nil, template, &x509.Certificate{Subject: pkix.Name{CommonName: issuer}}, public,
		private)
	if err != nil {
		t.Fatal(err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func token(claims string) []byte {
	encode := base64.RawURLEncoding.EncodeToString
	return []byte(encode([]byte(`{"alg":"RS256"}`)) + "." + encode([]byte(claims)) + ".c2ln")
}

func TestParse(t *testing.T) {
	leaf, oldRoot, root := certificate(
		t, "web", "root", false, 90), certificate(t, "old", "old", true, 10), certificate(t, "root", "root", true, 3650)
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("x")})
	for _, c := range []struct {
		name  string
		value []byte
		days  int
	}{
		{"leaf", leaf, 90},
		{"key, then a chain", slices.Concat(key, root, leaf), 90},
		{"CRLF and a comment", append([]byte("# web\r\n"), bytes.ReplaceAll(leaf, []byte("\n"), []byte("\r\n"))...), 90},
		{"trust bundle with an old root", slices.Concat(oldRoot, root), 3650},
		{"token with a newline", append(token(`{"iat":1767225600,"exp":1767312000}`), '\n'), 1},
		{"key alone", key, 0},
		{"cut short", leaf[:len(leaf)/2], 0},
		{"token that never ends", token(`{"iat":1767225600}`), 0},
		{"token that ends before it starts", token(`{"iat":2,"exp":1}`), 0},
		{"host name", []byte("db.example.com"), 0},
	} {
		life, _ := new(Parser).Parse(c.value)
		if (life == nil) != (c.days == 0) ||
			life != nil && (!life.Start.Equal(start) || !life.End.Equal(start.AddDate(0, 0, c.days))) {
			t.Errorf("%s: got %+v, want %d days", c.name, life, c.days)
		}
	}
}

func TestOddDatesCanBeStored(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	for end, usable := range map[string]bool{"20600101000000+2400": true, "99991231235959-2400": false} {
		template := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: start, NotAfter: start.AddDate(34, 0, 0)}
		der, err := x509.CreateCertificate(nil, template, template, public, private)
		if err != nil {
			t.Fatal(err)
		}
		life, err := new(
			Parser).Parse(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: withNotAfter(t, der, end)}))
		if (life != nil) != usable || errors.Is(err, ErrDates) == usable {
			t.Errorf("%s: got %+v, %v", end, life, err)
		}
		if _, err := json.Marshal(life); err != nil {
			t.Errorf("%s: %v", end, err)
		}
	}
}

// withNotAfter puts a date into a certificate that no library would write.
func withNotAfter(t *testing.T, der []byte, date string) []byte {
	t.Helper()
	// replace rewrites the element that a path of indexes leads to, through nested sequences.
	var replace func(sequence []byte, path ...int) asn1.RawValue
	replace = func(sequence []byte, path ...int) asn1.RawValue {
		if len(path) == 0 {
			return asn1.RawValue{Tag: asn1.TagGeneralizedTime, Bytes: []byte(date)}
		}
		var elements []asn1.RawValue
		if _, err := asn1.Unmarshal(sequence, &elements); err != nil {
			t.Fatal(err)
		}
		elements[path[0]] = replace(elements[path[0]].FullBytes, path[1:]...)
		whole, err := asn1.Marshal(elements)
		if err != nil {
			t.Fatal(err)
		}
		return asn1.RawValue{FullBytes: whole}
	}
	const signedPart, validity, notAfter = 0, 4, 1
	return replace(der, signedPart, validity, notAfter).FullBytes
}

func TestShareOfAVeryLongLife(t *testing.T) {
	life := Life{Start: start, End: time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)}
	if year := life.At(0.9).Year(); year != 9202 {
		t.Errorf("90%% is in %d", year)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(certificate(f, "web", "root", false, 90))
	f.Add(token(`{"nbf":1,"exp":1e30}`))
	f.Fuzz(func(t *testing.T, value []byte) {
		if life, _ := new(Parser).Parse(value); life != nil {
			if _, err := json.Marshal(life); err != nil || !life.End.After(life.Start) {
				t.Errorf("got %+v, %v", life, err)
			}
		}
	})
}
