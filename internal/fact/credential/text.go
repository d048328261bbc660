package credential

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"regexp"

	"k8s.io/client-go/tools/clientcmd"
)

// maxCertificates bounds those read from one file. The public trust bundles have about 150.
const maxCertificates = 1024

var (
	// encoding/pem wants each line as RFC 7468 has it. People indent them in YAML,
	// escape them in JSON, and paste them into one line.
	pemBlock  = regexp.MustCompile(`-----BEGIN (?:TRUSTED CERTIFICATE|X509 CERTIFICATE|CERTIFICATE|PKCS7)-----([^-]*)`)
	notBase64 = regexp.MustCompile(`\\[nrt]|[^A-Za-z0-9+/]`)
	// encodedPEM is "-----BEGIN" in base64, with the rest of its word.
	encodedPEM = regexp.MustCompile(encodedBegin + `[A-Za-z0-9+/]*`)
)

const encodedBegin = "LS0tLS1CRUdJT"

// inText finds PEM certificates, however they are laid out or encoded in a larger file.
func inText(value []byte) ([]*x509.Certificate, error) {
	switch {
	case bytes.Contains(value, []byte("-----BEGIN ")):
		return inPEM(value)
	case !bytes.Contains(value, []byte(encodedBegin)):
		return nil, nil
	case bytes.HasPrefix(bytes.TrimSpace(value), []byte(encodedBegin)):
		return inPEM(decodeLoosely(value))
	}
	if certificate := kubeconfigIdentity(value); certificate != nil {
		return inPEM(certificate)
	}
	var decoded []byte
	for _, word := range encodedPEM.FindAll(value, maxCertificates) {
		decoded = append(decoded, decodeLoosely(word)...)
	}
	defer clear(decoded) // it can hold private keys too
	return inPEM(decoded)
}

// kubeconfigIdentity is the client certificate of a kubeconfig's current context. Its other users may be retired.
func kubeconfigIdentity(value []byte) []byte {
	if !bytes.Contains(value, []byte("client-certificate-data")) {
		return nil
	}
	config, err := clientcmd.Load(value)
	if err != nil || config.Contexts[config.CurrentContext] == nil {
		return nil
	}
	if user := config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo]; user != nil {
		return user.ClientCertificateData
	}
	return nil
}

// decodeLoosely returns what it could decode. The certificate's parser rejects a damaged one.
func decodeLoosely(text []byte) []byte {
	decoded, _ := base64.RawStdEncoding.AppendDecode(nil, notBase64.ReplaceAll(text, nil))
	return decoded
}

// inPEM returns an error beside the certificates if it had to leave a later one out.
func inPEM(text []byte) (certificates []*x509.Certificate, err error) {
	for _, block := range pemBlock.FindAllSubmatch(text, maxCertificates) {
		der := decodeLoosely(block[1])
		found := embedded(der)
		if len(found) == 0 && !isWhole(der) {
			err = ErrMalformed
		} else if len(found) == 0 && err == nil {
			err = ErrUnusual
		}
		// Without the first, another would be taken for the leaf. One bad root does not spoil a bundle.
		if len(found)+len(certificates) == 0 {
			return nil, err
		}
		certificates = append(certificates, found...)
	}
	return certificates, err
}

// isOnlyPEM allows for the comments that tools write before each block.
func isOnlyPEM(text []byte) bool {
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	return bytes.HasPrefix(text, []byte("-----BEGIN ")) ||
		bytes.Contains(text, []byte("\n-----BEGIN ")) && bytes.HasSuffix(text, []byte("-----"))
}
