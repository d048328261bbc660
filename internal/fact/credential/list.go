package credential

import (
	"crypto/sha256"
	"crypto/x509"
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/mountsight/mountsight/pkg/api"
)

// maxListed bounds the certificates that are kept of one volume.
const maxListed = 2048

// List has a file's certificates, in their order. Files with the same ones share it, so nothing may change it.
type List struct{ Certificates []api.X509 }

// lists finds the List that another file already has, by the hash of its certificates. It keeps none alive.
var lists sync.Map

func listOf(certificates []*x509.Certificate) *List {
	hash := sha256.New()
	for _, c := range certificates {
		hash.Write(c.Raw)
	}
	id := [sha256.Size]byte(hash.Sum(nil))
	if known, found := lists.Load(id); found {
		if list := known.(weak.Pointer[List]).Value(); list != nil {
			return list
		}
	}
	list := &List{make([]api.X509, len(certificates))}
	for i, c := range certificates {
		list.Certificates[i] = Describe(c)
	}
	pointer := weak.Make(list)
	lists.Store(id, pointer)
	runtime.AddCleanup(list, func(id [sha256.Size]byte) { lists.CompareAndDelete(id, pointer) }, id)
	return list
}

// Bytes estimates the memory that the list takes.
func (l *List) Bytes() (bytes int) {
	const fixed = 300
	for _, c := range l.Certificates {
		bytes += fixed + len(c.Subject) + len(c.Issuer) + len(c.Hosts) + len(c.PublicKey) + len(c.Signature)
	}
	return bytes
}

// Contents says what each certificate of the file is for. paired says that the volume has a private key for the file.
// It is nil for a token, and for a nil Life.
func (l *Life) Contents(paired bool) *api.Contents {
	if l == nil || l.Kind != Certificate {
		return nil
	} else if l.List == nil {
		return &api.Contents{Partial: true, Bundle: l.Authority}
	}
	all := l.List.Certificates
	out := &api.Contents{Certificates: all, Partial: l.Partial}
	issued, roots := false, 0
	for i, c := range all {
		// A CA's own certificate is presented by whoever has its key.
		if !c.CA || i == 0 && paired || len(all) == 1 && !l.Authority {
			out.Leaves = append(out.Leaves, i)
		}
		issued = issued || !c.CA && !c.SelfSigned
		if c.SelfSigned {
			roots++
		}
	}
	// A chain may end with its root. Any further root is there to be trusted, as is one in a configuration file.
	ownRoot := slices.ContainsFunc(all, func(root api.X509) bool {
		return root.SelfSigned &&
			slices.ContainsFunc(all, func(c api.X509) bool { return !c.SelfSigned && c.Issuer == root.Subject })
	})
	out.Bundle = l.Authority || !issued && !paired || roots > 1 ||
		issued && roots == 1 && (!ownRoot || !l.Bare)
	return out
}

// Named is the certificate that stands for the file: its leaf, or the CA that ends last. It is zero if not known.
func (l *Life) Named() api.X509 {
	if l == nil || l.List == nil {
		return api.X509{}
	}
	return l.List.Certificates[min(max(l.Main, 0), len(l.List.Certificates)-1)]
}
