package credential

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/asn1"
	"hash/crc32"
	"regexp"
)

// Checking a private key takes milliseconds. One past these limits is AnyKey.
const (
	maxPrivateKeys  = 128 // of one volume
	longestKeyBytes = 5000
)

// maxPairedFiles bounds the certificates of one volume whose private key is looked for.
const maxPairedFiles = 256

var privateKeyBlock = regexp.MustCompile(`-----BEGIN [A-Z0-9 ]*PRIVATE KEY-----([^-]*)`)

// KeyTag is the same for a certificate and its private key. It is a checksum of the public half alone.
type KeyTag uint32

// Tags that stand for no one key.
const (
	NoKey KeyTag = iota
	// AnyKey cannot be compared: it is encrypted, of an unknown kind, or one of several.
	AnyKey
)

func tagOf(public crypto.PublicKey) KeyTag {
	der, err := x509.MarshalPKIXPublicKey(public)
	if err != nil {
		return AnyKey
	}
	return max(KeyTag(crc32.ChecksumIEEE(der)), AnyKey)
}

// PrivateKey returns the tag of the private key in a file, which may hold certificates too.
func (p *Parser) PrivateKey(value []byte) KeyTag {
	if isBinaryStore(value) || len(value) > 32 && value[0] == sequence && int(value[1]) == len(value)-2 {
		return p.inDER(value)
	}
	if !bytes.Contains(value, []byte("PRIVATE KEY-----")) {
		return NoKey
	}
	blocks := privateKeyBlock.FindAllSubmatch(value, 2)
	if len(blocks) == 0 {
		return NoKey
	} else if len(blocks) > 1 || bytes.HasSuffix(blocks[0][1], []byte("Proc")) { // "Proc-Type: 4,ENCRYPTED"
		return AnyKey
	}
	der := decodeLoosely(blocks[0][1])
	defer clear(der)
	if tag := p.inDER(der); tag != NoKey || !isWhole(der) {
		return tag
	}
	return AnyKey
}

func (p *Parser) inDER(der []byte) KeyTag {
	if len(der) > longestKeyBytes {
		return NoKey
	} else if p.keys++; p.keys > maxPrivateKeys {
		return AnyKey
	}
	private, err := x509.ParsePKCS8PrivateKey(der)
	if err != nil {
		private, err = x509.ParsePKCS1PrivateKey(der)
	}
	if err != nil {
		private, err = x509.ParseECPrivateKey(der)
	}
	if signer, signs := private.(crypto.Signer); err == nil && signs {
		return tagOf(signer.Public())
	}
	return NoKey
}

// isWhole says whether data begins with a whole DER sequence. What Go then refuses, another library may take.
func isWhole(data []byte) bool {
	var parts []asn1.RawValue
	_, err := asn1.Unmarshal(data, &parts)
	return err == nil && len(parts) > 1
}
