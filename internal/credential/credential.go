// Package credential finds when a certificate or token begins and ends.
package credential

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"time"
)

// Kind is Certificate or Token.
type Kind string

// Kinds, worded for messages.
const (
	Certificate Kind = "certificate"
	Token       Kind = "token"
)

// Life is all that is kept of a credential. Its times are wall times.
type Life struct {
	Kind  Kind      `json:"kind"`
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// Authority is set for a CA or a bundle of them, which a program trusts and does not present.
	Authority bool `json:"authority,omitempty"`
}

// At returns the moment at which the given share of the life has passed.
func (l *Life) At(share float64) time.Time {
	// In seconds: a Duration cannot hold the life of a certificate that ends in 9999.
	span := float64(l.End.Unix() - l.Start.Unix())
	return time.UnixMilli(l.Start.UnixMilli() + int64(span*share*1000))
}

// ErrDates means that a credential's dates cannot be right.
var ErrDates = errors.New("its dates are out of order, or outside the years 0 to 9999")

// Parse returns nil for anything but well-formed PEM certificates or a JWT. It
// returns an error only for one of those whose dates are unusable.
func Parse(value []byte) (*Life, error) {
	life := parseCertificates(value)
	if life == nil {
		life = parseToken(bytes.TrimSpace(value))
	}
	if life == nil {
		return nil, nil
	}
	// JSON cannot carry every offset that a certificate can, nor every year.
	life.Start, life.End = life.Start.UTC(), life.End.UTC()
	if !life.End.After(life.Start) || life.Start.Year() < 0 || life.End.Year() > 9999 {
		return nil, ErrDates
	}
	return life, nil
}

// parseCertificates judges a chain by its leaf. A trust bundle has none, and
// routinely keeps expired roots, so it lasts as long as its last one.
func parseCertificates(rest []byte) *Life {
	var last *Life
	for {
		var block *pem.Block
		block, rest = pem.Decode(rest)
		if block == nil {
			return last
		}
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil
		}
		life := &Life{Kind: Certificate, Start: certificate.NotBefore, End: certificate.NotAfter}
		selfSigned := bytes.Equal(certificate.RawSubject, certificate.RawIssuer)
		if !certificate.IsCA && !selfSigned {
			return life
		}
		// A self-signed server certificate often calls itself a CA too, but it names hosts.
		life.Authority = certificate.IsCA && len(certificate.DNSNames)+len(certificate.IPAddresses) == 0
		if last == nil || life.End.After(last.End) {
			last = life
		}
	}
}

func parseToken(value []byte) *Life {
	parts := bytes.SplitN(value, []byte("."), 4)
	if len(parts) != 3 {
		return nil
	}
	var header struct {
		Algorithm string `json:"alg"`
	}
	var claims struct {
		IssuedAt  float64 `json:"iat"`
		NotBefore float64 `json:"nbf"`
		Expires   float64 `json:"exp"`
	}
	if !decodePart(parts[0], &header) || header.Algorithm == "" || !decodePart(parts[1], &claims) {
		return nil
	}
	const year9999 = 253402300799 // the last second that JSON output can carry
	start := max(claims.IssuedAt, claims.NotBefore)
	if start <= 0 || start > year9999 || claims.Expires <= 0 || claims.Expires > year9999 {
		return nil
	}
	return &Life{Kind: Token, Start: time.Unix(int64(start), 0), End: time.Unix(int64(claims.Expires), 0)}
}

func decodePart[T any](part []byte, into *T) bool {
	decoded, err := base64.RawURLEncoding.AppendDecode(nil, part)
	return err == nil && json.Unmarshal(decoded, into) == nil
}
