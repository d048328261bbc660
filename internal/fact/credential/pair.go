package credential

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/asn1"
	"regexp"
)

// Checking a private key takes milliseconds. One past these limits may be any certificate's.
const (
	maxPrivateKeys  = 128 // of one volume
	longestKeyBytes = 5000
)

var privateKeyBlock = regexp.MustCompile(`-----BEGIN ([A-Z0-9 ]*)PRIVATE KEY-----([^-]*)`)

type publicKey interface{ Equal(crypto.PublicKey) bool }

// pairs matches a volume's certificates with its private keys, of which it keeps only the public halves.
type pairs struct {
	keys     []privateKey
	unpaired []unpaired
	tried    int
	// locked is set once the volume has had a private key that cannot be compared.
	locked bool
}

type privateKey struct {
	file   string
	public publicKey
}

type unpaired struct {
	life   *Life
	public crypto.PublicKey
}

// addCertificate takes a file's first certificate, which is the one that programs hold against the key.
func (p *pairs) addCertificate(life *Life, public crypto.PublicKey) {
	for _, key := range p.keys {
		if key.public.Equal(public) {
			life.KeyFile = key.file
			return
		}
	}
	life.KeyUnclear, p.unpaired = p.locked, append(p.unpaired, unpaired{life, public})
}

// addKeys takes the private keys of a file, if it has any.
func (p *pairs) addKeys(file string, value []byte) {
	if isBinaryStore(value) || len(value) > 2 && value[0] == sequence && int(value[1]) == len(value)-2 {
		if public := p.publicHalf(value); public != nil {
			p.addKey(file, public)
		}
		return
	}
	if !bytes.Contains(value, []byte("PRIVATE KEY-----")) {
		return
	}
	for _, block := range privateKeyBlock.FindAllSubmatch(value, maxPrivateKeys+1) {
		der := decodeLoosely(block[2])
		if public := p.publicHalf(der); public != nil {
			p.addKey(file, public)
		} else if isWhole(der) || bytes.Contains(block[2], []byte("Proc")) { // "Proc-Type: 4,ENCRYPTED"
			p.lock()
		}
		clear(der)
	}
}

func (p *pairs) addKey(file string, public publicKey) {
	p.keys = append(p.keys, privateKey{file, public})
	for _, c := range p.unpaired {
		if c.life.KeyFile == "" && public.Equal(c.public) {
			c.life.KeyFile = file
		}
	}
}

func (p *pairs) lock() {
	if !p.locked {
		for _, c := range p.unpaired {
			c.life.KeyUnclear = true
		}
	}
	p.locked = true
}

// publicHalf is nil for anything but a private key in the clear.
func (p *pairs) publicHalf(der []byte) publicKey {
	if len(der) > longestKeyBytes {
		return nil
	} else if p.tried++; p.tried > maxPrivateKeys {
		p.lock()
		return nil
	}
	private, err := x509.ParsePKCS8PrivateKey(der)
	if err != nil {
		private, err = x509.ParsePKCS1PrivateKey(der)
	}
	if err != nil {
		private, err = x509.ParseECPrivateKey(der)
	}
	signer, signs := private.(crypto.Signer)
	if err != nil || !signs {
		return nil
	}
	public, _ := signer.Public().(publicKey)
	return public
}

// isWhole says whether data begins with a whole DER sequence. What Go then refuses, another library may take.
func isWhole(data []byte) bool {
	var parts []asn1.RawValue
	_, err := asn1.Unmarshal(data, &parts)
	return err == nil && len(parts) > 1
}
