package certs

import (
	"slices"
	"strings"
	"time"

	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/pkg/api"
)

// maxSteps bounds the certificates that are visited from one leaf. Cross-signatures can make loops.
const maxSteps = 64

// issuers finds the certificates that may have signed another, by subject and by key identifier.
type issuers map[string][]api.X509

func (in issuers) add(certificates []api.X509) issuers {
	for _, c := range certificates {
		for _, name := range []string{strings.ToLower(c.Subject), c.KeyID} {
			if (c.CA || c.SelfSigned) && name != "" && !slices.Contains(in[name], c) {
				in[name] = append(in[name], c)
			}
		}
	}
	return in
}

// chains follows leaves through the CAs of all files.
type chains struct {
	all issuers
	// bundles are the distinct trust bundles in use.
	bundles []issuers
	checked map[[2]api.X509]Match
	roots   map[api.X509]api.X509
}

func newChains(items []*Item) *chains {
	ch := &chains{all: issuers{}, checked: map[[2]api.X509]Match{}, roots: map[api.X509]api.X509{}}
	added, trusted := map[*api.X509]bool{}, map[*api.X509]bool{}
	for _, item := range items {
		for _, chain := range item.served {
			ch.all.add(chain)
		}
		for _, version := range item.present() {
			if len(version.Certificates) == 0 {
				continue
			}
			id := &version.Certificates[0]
			if !added[id] {
				added[id] = true
				ch.all.add(version.Certificates)
			}
			if version.Bundle && item.State != api.Unused && !trusted[id] {
				trusted[id], ch.bundles = true, append(ch.bundles, issuers{}.add(version.Certificates))
			}
		}
	}
	return ch
}

func (ch *chains) signs(issuer, c api.X509) Match {
	pair := [2]api.X509{issuer, c}
	if _, done := ch.checked[pair]; !done {
		signs, known := credential.Signs(issuer, c)
		switch {
		case signs:
			ch.checked[pair] = Yes
		case known || !strings.EqualFold(issuer.Subject, c.Issuer):
			ch.checked[pair] = no
		default:
			ch.checked[pair] = Unknown
		}
	}
	return ch.checked[pair]
}

// above lists the certificates that a leaf chains to, beginning with itself. tops are those of them with no issuer.
func (ch *chains) above(leaf api.X509) (chain, tops []api.X509) {
	chain = []api.X509{leaf}
	for i := 0; i < len(chain); i++ {
		c, found := chain[i], false
		if c.SelfSigned && c.CA {
			continue
		}
		for _, issuer := range slices.Concat(ch.all[strings.ToLower(c.Issuer)], ch.all[c.IssuerKeyID]) {
			if issuer != c && ch.signs(issuer, c) == Yes && len(chain) < maxSteps {
				if found = true; !slices.Contains(chain, issuer) {
					chain = append(chain, issuer)
				}
			}
		}
		if !found && !c.SelfSigned {
			tops = append(tops, c)
		}
	}
	return chain, tops
}

// issuedBy says whether a leaf chains to a CA, and why if that cannot be told.
func (ch *chains) issuedBy(leaf api.X509, ca CA) (Match, string) {
	chain, tops := ch.above(leaf)
	match, why := no, ""
	for _, c := range chain {
		signed := no
		if !c.SelfSigned || !c.CA {
			signed = ch.signs(ca.X509, c)
		}
		if signed == Yes || c.PublicKey == ca.PublicKey && c.PublicKey != "" {
			return Yes, ""
		} else if signed == Unknown {
			match, why = Unknown, "its issuer has that CA's name, and it has no signature or key identifier that can be checked"
		}
	}
	// A chain that stops at an intermediate stops, by custom, just below its root. A lone leaf says nothing.
	if slices.Contains(tops, leaf) && ca.HasIntermediates && !strings.EqualFold(leaf.Issuer, ca.Subject) {
		return Unknown, "no file that was looked at has its issuer (" + leaf.Issuer + "), which may be an intermediate of that CA"
	}
	return match, why
}

// anchor is the CA with whose end the first bundle in use stops trusting a leaf. It is zero if none trusts it.
func (ch *chains) anchor(leaf api.X509) (first api.X509) {
	if root, done := ch.roots[leaf]; done {
		return root
	}
	chain, _ := ch.above(leaf)
	for _, bundle := range ch.bundles {
		// Of several ways to a root, a client can take any. Without one it trusts an intermediate.
		var last api.X509
		for _, c := range chain[1:] {
			better := c.SelfSigned && !last.SelfSigned ||
				c.SelfSigned == last.SelfSigned && c.NotAfter.After(last.NotAfter)
			if better && slices.Contains(bundle[strings.ToLower(c.Subject)], c) {
				last = c
			}
		}
		if !last.NotAfter.IsZero() && (first.NotAfter.IsZero() || last.NotAfter.Before(first.NotAfter)) {
			first = last
		}
	}
	ch.roots[leaf] = first
	return first
}

// countRoots brings an item's ends forward to those of the CAs that its leaves depend on.
func (ch *chains) countRoots(item *Item) {
	if item.versions == nil {
		return
	}
	shorten := func(end *time.Time, shown bool, leaves []api.X509) {
		for _, leaf := range leaves {
			if ca := ch.anchor(leaf); !ca.NotAfter.IsZero() && ca.NotAfter.Before(*end) {
				if *end = ca.NotAfter; shown && ca.SelfSigned {
					item.Link = "root"
				} else if shown {
					item.Link = "intermediate"
				}
			}
		}
	}
	onDisk := leavesOf(item.versions.Disk)
	read := slices.Concat(leavesOf(item.versions.Held...), item.servedLeaves())
	if !item.Stale {
		read = onDisk
	}
	shorten(&item.DiskNotAfter, item.ReadNotAfter.IsZero(), onDisk)
	shorten(&item.ReadNotAfter, true, read)
}

func leavesOf(versions ...*api.Contents) (leaves []api.X509) {
	for _, version := range versions {
		if version != nil {
			for _, at := range version.Leaves {
				leaves = append(leaves, version.Certificates[at])
			}
		}
	}
	return leaves
}

func (c *Item) servedLeaves() (leaves []api.X509) {
	for _, chain := range c.served {
		leaves = append(leaves, chain[0])
	}
	return leaves
}
