package credential

import (
	"bytes"
	"crypto/x509"
	"encoding/asn1"
	"encoding/binary"
	"slices"
	"time"

	"software.sslmate.com/src/go-pkcs12"
)

const (
	sequence = 0x30
	// maxIterations bounds the rounds of key derivation that one volume can ask for. Java writes 10,000 three times.
	maxIterations = 1 << 20
	// longestOpen is for a keystore that hides a large count inside its encrypted part.
	longestOpen = 2 * time.Second
	// maxAttempts bounds the places in one file that are tried as a certificate.
	maxAttempts = 4 * maxCertificates
)

var (
	javaMagics = [][]byte{{0xfe, 0xed, 0xfe, 0xed}, {0xce, 0xce, 0xce, 0xce}} // JKS and JCEKS
	// pkcs7 begins the identifier of each content type of PKCS #7, which PKCS #12 uses too.
	pkcs7      = []byte{0x06, 0x09, 0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 0x01, 0x07}
	pfxVersion = []byte{0x02, 0x01, 0x03}
	// opening lets one keystore be opened at a time, so that those that take too long cannot pile up.
	opening = make(chan struct{}, 1)
)

func isJavaStore(value []byte) bool {
	return slices.ContainsFunc(javaMagics, func(magic []byte) bool { return bytes.HasPrefix(value, magic) })
}

// isBinaryStore knows DER and BER by a long sequence, which no text begins with.
func isBinaryStore(value []byte) bool {
	return isJavaStore(value) || len(value) > 32 && value[0] == sequence && value[1] >= 0x80 && value[1] <= 0x84
}

func isPKCS12(value []byte) bool {
	return bytes.Contains(value[:9], pfxVersion) && bytes.Contains(value[:32], pkcs7)
}

// inBinary tries no password but the empty one. A Java keystore needs none for its certificates.
func (p *Parser) inBinary(value []byte) ([]*x509.Certificate, error) {
	switch certificates := embedded(value); {
	case len(certificates) > 0:
		return certificates, nil
	case isJavaStore(value):
		return nil, ErrSealed
	case isPKCS12(value):
		return p.openPKCS12(value)
	case bytes.Contains(value[:16], []byte{0xa0, 0x03, 0x02, 0x01, 0x02}): // "version 3", as a certificate begins
		return nil, ErrMalformed
	default:
		return nil, nil // a private key, or the like
	}
}

// embedded finds the certificates that a file holds in the clear, whatever wraps them.
func embedded(data []byte) (certificates []*x509.Certificate) {
	for attempts := 0; len(data) > 4 && attempts < maxAttempts && len(certificates) < maxCertificates; {
		size := 0
		if data[0] == sequence && data[1] == 0x82 && data[4] == sequence {
			size = 4 + int(binary.BigEndian.Uint16(data[2:]))
		} else if data[0] == sequence && data[1] == 0x81 && data[3] == sequence {
			size = 3 + int(data[2])
		}
		if size > 0 && size <= len(data) {
			attempts++
			if c, err := x509.ParseCertificate(data[:size]); err == nil {
				certificates, data = append(certificates, c), data[size:]
				continue
			}
		}
		data = data[1:]
	}
	return certificates
}

func (p *Parser) openPKCS12(value []byte) ([]*x509.Certificate, error) {
	p.iterations += iterationsIn(value, 0)
	if p.iterations > maxIterations {
		return nil, ErrSealed
	}
	late := time.After(longestOpen)
	select {
	case opening <- struct{}{}:
	case <-late:
		p.iterations = maxIterations
		return nil, ErrSealed
	}
	opened := make(chan []*x509.Certificate, 1)
	go func(store []byte) {
		defer func() {
			if recover() != nil { // a tenant's file must not end the agent
				opened <- nil
			}
			<-opening
		}()
		if _, leaf, others, err := pkcs12.DecodeChain(store, ""); err == nil {
			opened <- append([]*x509.Certificate{leaf}, others...)
			return
		}
		trusted, _ := pkcs12.DecodeTrustStore(store, "") // any error means that it stays sealed
		opened <- trusted
	}(bytes.Clone(value))
	select {
	case certificates := <-opened:
		if len(certificates) > 0 {
			return certificates, nil
		}
	case <-late:
		p.iterations = maxIterations
	}
	return nil, ErrSealed
}

// iterationsIn adds up every integer that follows a salt, which is how each scheme gives its count.
func iterationsIn(der []byte, depth int) (total int) {
	const deepest = 24
	afterSalt := false
	for len(der) > 0 && depth < deepest && total <= maxIterations {
		var element asn1.RawValue
		rest, err := asn1.Unmarshal(der, &element)
		if err != nil {
			break
		}
		octets := element.Class == asn1.ClassUniversal && element.Tag == asn1.TagOctetString
		if afterSalt && element.Tag == asn1.TagInteger {
			var count int32
			if _, err := asn1.Unmarshal(element.FullBytes, &count); err != nil || count < 0 {
				count = maxIterations + 1
			}
			total += int(count)
		} else if element.IsCompound || octets {
			total += iterationsIn(element.Bytes, depth+1)
		}
		der, afterSalt = rest, octets
	}
	return total
}
