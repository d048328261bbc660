package credential

import (
	"bytes"
	"crypto/x509"
)

const longestChain = 10

// lifeOf judges what is presented by the earliest end in its chain. A trust bundle
// presents nothing, and routinely keeps expired roots, so it lasts as long as its last one.
// A text file presents its first leaf; any others are its peers'. A keystore can present each of its own.
func lifeOf(certificates []*x509.Certificate, allLeaves bool) *Life {
	var served, last *Life
	for i, c := range certificates {
		if !c.IsCA && !selfSigned(c) {
			if life := chainLife(c, certificates); served == nil || allLeaves && life.End.Before(served.End) {
				served, life.Main = life, i
			}
			continue
		}
		if last == nil || c.NotAfter.After(last.End) {
			// A self-signed server certificate often calls itself a CA too, but it names hosts.
			authority := c.IsCA && len(c.DNSNames)+len(c.IPAddresses) == 0
			last = &Life{Kind: Certificate, Start: c.NotBefore, End: c.NotAfter, Authority: authority, Main: i}
		}
	}
	if served != nil {
		return served
	}
	return last
}

func selfSigned(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, c.RawIssuer) }

func chainLife(leaf *x509.Certificate, pool []*x509.Certificate) *Life {
	life := &Life{Kind: Certificate, Start: leaf.NotBefore, End: leaf.NotAfter}
	for link, c := 1, issuerOf(leaf, pool); c != nil && link < longestChain; link, c = link+1, issuerOf(c, pool) {
		if !c.NotAfter.Before(life.End) {
			continue
		}
		life.End, life.Link, life.Root = c.NotAfter, link, selfSigned(c)
		// The last tenth of a CA's life is a year, so the life is counted from the leaf's start.
		if !life.End.After(life.Start) {
			life.Start = c.NotBefore
		}
	}
	return life
}

// issuerOf takes the one that lasts longest, since a client can use any that fits.
func issuerOf(c *x509.Certificate, pool []*x509.Certificate) (issuer *x509.Certificate) {
	if selfSigned(c) {
		return nil
	}
	for _, other := range pool {
		sameKey := len(c.AuthorityKeyId) == 0 || len(other.SubjectKeyId) == 0 ||
			bytes.Equal(c.AuthorityKeyId, other.SubjectKeyId)
		fits := sameKey && bytes.Equal(other.RawSubject, c.RawIssuer)
		if fits && (issuer == nil || other.NotAfter.After(issuer.NotAfter)) {
			issuer = other
		}
	}
	return issuer
}
