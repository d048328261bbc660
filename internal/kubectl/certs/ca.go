package certs

import (
	"fmt"
	"io"
	"os"

	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/pkg/api"
)

const maxFileBytes = 4 << 20

// CA is one that the caller asks about.
type CA struct {
	api.X509
	// HasIntermediates is false if it may sign only leaves.
	HasIntermediates bool
}

// ReadCAs reads a file in any format that the agents read. It refuses what would make every answer "none".
func ReadCAs(name string) (cas []CA, err error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	value, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if err != nil {
		return nil, err
	} else if len(value) > maxFileBytes {
		return nil, fmt.Errorf("%s is over %d MiB", name, maxFileBytes>>20)
	}
	certificates, err := new(credential.Parser).Certificates(value)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	} else if len(certificates) == 0 {
		return nil, fmt.Errorf("%s has no certificate", name)
	}
	for _, c := range certificates {
		ca := CA{credential.Describe(c), !c.MaxPathLenZero}
		if !ca.CA && !ca.SelfSigned {
			return nil, fmt.Errorf(
				"%s has a certificate that is no CA: %s, which %s issued",
				name,
				ca.Subject,
				ca.Issuer,
			)
		} else if ca.PublicKey == "" {
			return nil, fmt.Errorf("%s has a key of over 8,192 bits", name)
		}
		cas = append(cas, ca)
	}
	return cas, nil
}
