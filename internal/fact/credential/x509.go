package credential

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	_ "crypto/sha1" // old CAs sign with it
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/pkg/api"
)

// Limits on what is kept of one certificate. A key of 8,192 bits fits.
const (
	longestName  = 512
	longestID    = 64
	longestBytes = 1100
	maxHosts     = 4
)

// hashes has the algorithms whose signature can be checked without the certificate itself.
var hashes = map[string]crypto.Hash{
	x509.SHA1WithRSA.String(): crypto.SHA1, x509.ECDSAWithSHA1.String(): crypto.SHA1,
	x509.SHA256WithRSA.String(): crypto.SHA256, x509.ECDSAWithSHA256.String(): crypto.SHA256,
	x509.SHA384WithRSA.String(): crypto.SHA384, x509.ECDSAWithSHA384.String(): crypto.SHA384,
	x509.SHA512WithRSA.String(): crypto.SHA512, x509.ECDSAWithSHA512.String(): crypto.SHA512,
	x509.SHA256WithRSAPSS.String(): crypto.SHA256, x509.SHA384WithRSAPSS.String(): crypto.SHA384,
	x509.SHA512WithRSAPSS.String(): crypto.SHA512,
}

var lastDate = time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)

// Describe returns the public fields by which a certificate is named, and tied to its issuer.
func Describe(c *x509.Certificate) api.X509 {
	ownKey := len(c.AuthorityKeyId) == 0 || bytes.Equal(c.AuthorityKeyId, c.SubjectKeyId)
	out := api.X509{
		Subject: clip(c.Subject.String()), Issuer: clip(c.Issuer.String()), NotAfter: c.NotAfter.UTC(),
		Serial: strings.ToUpper(hexUpTo(c.SerialNumber.Bytes(), longestID)),
		Hosts:  clip(strings.Join(c.DNSNames[:min(len(c.DNSNames), maxHosts)], " ")),
		CA:     c.IsCA, SelfSigned: selfSigned(c) && ownKey,
		ClientOnly: slices.Equal(c.ExtKeyUsage, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}),
		KeyID:      hexUpTo(c.SubjectKeyId, longestID), IssuerKeyID: hexUpTo(c.AuthorityKeyId, longestID),
	}
	if c.SerialNumber.Sign() == 0 {
		out.Serial = "00"
	}
	if out.NotAfter.After(lastDate) || out.NotAfter.Year() < 0 {
		out.NotAfter = lastDate // JSON carries no other year
	}
	if out.CA || out.SelfSigned {
		out.PublicKey = hexUpTo(c.RawSubjectPublicKeyInfo, longestBytes)
	}
	algorithm := c.SignatureAlgorithm.String()
	if hash, known := hashes[algorithm]; known && (!out.CA || !out.SelfSigned) && len(c.Signature) <= longestBytes {
		signed := hash.New()
		signed.Write(c.RawTBSCertificate)
		out.Algorithm, out.Signed = algorithm, fmt.Sprintf("%x", signed.Sum(nil))
		out.Signature = hex.EncodeToString(c.Signature)
	}
	return out
}

func clip(name string) string { return strings.Clone(name[:min(len(name), longestName)]) }

// hexUpTo leaves out what is too long, since a part of it would prove nothing.
func hexUpTo(data []byte, most int) string {
	if len(data) > most {
		return ""
	}
	return hex.EncodeToString(data)
}

// Signs says whether issuer's key signed c: by the signature, or else by their key identifiers. Names play no part.
func Signs(issuer, c api.X509) (signs, known bool) {
	der, _ := hex.DecodeString(issuer.PublicKey) // what is not hexadecimal is no key, and verifies nothing
	signed, _ := hex.DecodeString(c.Signed)
	signature, _ := hex.DecodeString(c.Signature)
	key, err := x509.ParsePKIXPublicKey(der)
	hash, hashed := hashes[c.Algorithm]
	rsaKey, isRSA := key.(*rsa.PublicKey)
	ecKey, isEC := key.(*ecdsa.PublicKey)
	switch {
	case err != nil || !hashed || isRSA && rsaKey.N.BitLen() < 1024: // Go refuses to use a shorter key
		known = c.IssuerKeyID != "" && issuer.KeyID != ""
		return known && c.IssuerKeyID == issuer.KeyID, known
	case isEC:
		return ecdsa.VerifyASN1(ecKey, signed, signature), true
	case isRSA && strings.HasSuffix(c.Algorithm, "PSS"):
		return rsa.VerifyPSS(rsaKey, hash, signed, signature, nil) == nil, true
	default:
		return isRSA && rsa.VerifyPKCS1v15(rsaKey, hash, signed, signature) == nil, true
	}
}
