package checkpoint

import (
	"time"

	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

type life struct {
	Kind         string        `json:"kind"`
	Start        time.Time     `json:"start"`
	End          time.Time     `json:"end"`
	Authority    bool          `json:"authority,omitempty"`
	Link         int           `json:"link,omitempty"`
	Root         bool          `json:"root,omitempty"`
	Certificates []certificate `json:"certificates,omitempty"`
	Main         int           `json:"main,omitempty"`
	Partial      bool          `json:"partial,omitempty"`
	Damaged      bool          `json:"damaged,omitempty"`
	Bare         bool          `json:"bare,omitempty"`
	Key          uint32        `json:"key,omitempty"`
}

type certificate struct {
	Subject     string    `json:"subject"`
	Issuer      string    `json:"issuer"`
	Serial      string    `json:"serial"`
	NotAfter    time.Time `json:"notAfter"`
	Hosts       string    `json:"hosts,omitempty"`
	CA          bool      `json:"ca,omitempty"`
	SelfSigned  bool      `json:"selfSigned,omitempty"`
	ClientOnly  bool      `json:"clientOnly,omitempty"`
	KeyID       string    `json:"keyID,omitempty"`
	IssuerKeyID string    `json:"issuerKeyID,omitempty"`
	PublicKey   string    `json:"publicKey,omitempty"`
	Algorithm   string    `json:"algorithm,omitempty"`
	Signed      string    `json:"signed,omitempty"`
	Signature   string    `json:"signature,omitempty"`
}

type spoilt struct {
	Cause    string          `json:"cause"`
	Since    time.Time       `json:"since"`
	Good     file            `json:"good"`
	KeyFile  string          `json:"keyFile,omitempty"`
	Older    map[string]life `json:"older,omitempty"`
	MendedIn string          `json:"mendedIn,omitempty"`
	Until    time.Time       `json:"until,omitzero"`
}

func saveLife(l credential.Life) life {
	out := life{
		Kind: string(l.Kind), Start: l.Start, End: l.End, Authority: l.Authority, Link: l.Link, Root: l.Root,
		Partial: l.Partial, Damaged: l.Damaged, Bare: l.Bare, Key: uint32(l.Key),
	}
	if l.List != nil && len(l.List.Certificates) <= model.MostSavedCertificates {
		out.Main = l.Main
		out.Certificates = each(l.List.Certificates, func(c api.X509) certificate { return certificate(c) })
	}
	return out
}

func (l life) load() credential.Life {
	out := credential.Life{
		Kind: credential.Kind(l.Kind), Start: l.Start, End: l.End, Authority: l.Authority, Link: l.Link, Root: l.Root,
		Main: l.Main, Partial: l.Partial, Damaged: l.Damaged, Bare: l.Bare,
		Key: credential.KeyTag(l.Key),
	}
	if len(l.Certificates) > 0 {
		out.List = &credential.List{
			Certificates: each(l.Certificates, func(c certificate) api.X509 { return api.X509(c) }),
		}
	}
	return out
}

func saveSpoilt(s *model.Spoilt) spoilt {
	older := eachValue(s.Older, func(l *credential.Life) life { return saveLife(*l) })
	return spoilt{string(s.Cause), s.Since, saveFile(s.Good), s.KeyFile, older, s.MendedIn, s.Until}
}

func (s spoilt) load() *model.Spoilt {
	if s.Good.Credential == nil {
		s.Good.Credential = &life{} // a damaged file must not end the agent
	}
	return &model.Spoilt{
		Cause: api.Cause(s.Cause), Since: s.Since, Good: s.Good.load(), MendedIn: s.MendedIn, Until: s.Until,
		KeyFile: s.KeyFile, Older: eachValue(s.Older, func(l life) *credential.Life { return new(l.load()) }),
	}
}
