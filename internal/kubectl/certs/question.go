package certs

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact/blind"
	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/pkg/api"
)

// Match says whether an item is what a question looks for.
type Match string

// Matches.
const (
	Yes     Match = "yes"
	Unknown Match = "unknown"
	no      Match = ""
)

// Question chooses among the certificates. The zero value takes all.
type Question struct {
	Stale bool
	// Lacks asks for the bundles in use without one of these, and Trusts only for those with one of these.
	Lacks, Trusts []CA
	// IssuedBy asks for the leaves that chain to one of these.
	IssuedBy []CA
}

// IsAboutCA says whether it is a step of a rotation.
func (q Question) IsAboutCA() bool { return len(q.Lacks)+len(q.IssuedBy) > 0 }

// Answer has the items that a question lists.
type Answer struct {
	Items []Item
	// All has those that it is about, and Unopened counts the bundles left out as not in use.
	All      []Item
	Unopened int
	// Left counts what stands in the way, and Unknown what may.
	Left, Unknown int
}

// Ask answers a question, the soonest end first.
func (s *Survey) Ask(q Question, now time.Time) Answer {
	a, ch := Answer{Items: []Item{}, Unknown: len(s.Unseen) + len(s.UnknownNodes)}, newChains(s.items)
	if slices.ContainsFunc(s.BlindNodes, func(n status.BlindNode) bool { return n.What == blind.Pods }) {
		a.Unknown++
	}
	for _, original := range s.items {
		item := *original
		if !item.inScope || len(q.Lacks) > 0 && !item.mayBeBundle(q.Trusts) {
			continue
		} else if len(q.Lacks) > 0 && item.State == api.Unused {
			a.Unopened++
			continue
		}
		ch.countRoots(&item)
		a.All = append(a.All, item)
		match := item.trouble(q.Stale, now)
		if len(q.Lacks) > 0 {
			match = item.lacks(q.Lacks)
		} else if len(q.IssuedBy) > 0 {
			match = item.issuedBy(ch, q.IssuedBy)
		}
		switch match {
		case Yes:
			a.Left++
		case Unknown:
			a.Unknown++
		}
		if item.Match != no || !q.IsAboutCA() && (item.Stale || !q.Stale) {
			a.Items = append(a.Items, item)
		}
	}
	// A look at the wrong namespace must not pass for a rotation that is over.
	if q.IsAboutCA() && len(a.All) == 0 {
		a.Unknown++
	}
	slices.SortFunc(a.Items, soonestFirst)
	slices.SortFunc(a.All, soonestFirst)
	return a
}

// trouble says whether an item is stale, or else unusable or past its end.
func (c *Item) trouble(onlyStale bool, now time.Time) Match {
	end, inUse := c.FirstEnd(), c.State != api.Unused && !onlyStale
	switch {
	case c.Stale && !c.Accepted, !onlyStale && c.IsSpoilt(), inUse && !end.IsZero() && end.Before(now):
		return Yes
	case c.Currency() == api.CurrencyUnknown && !c.Accepted, inUse && end.IsZero() && !c.Accepted:
		return Unknown
	default:
		return no
	}
}

func (c *Item) answer(match Match, why string) Match {
	c.Match, c.Reason = match, why
	return match
}

// doubt is the answer for an item in whose known versions nothing was found.
func (c *Item) doubt() Match {
	switch v := c.versions; {
	case v == nil:
		return c.answer(Unknown, "its node's agent is too old to say who issued it: upgrade the agents")
	case v.Closed:
		return c.answer(Unknown, c.Reason)
	case slices.ContainsFunc(c.present(), func(version *api.Contents) bool { return version.Partial }):
		return c.answer(Unknown, "the agent does not know all the certificates of a version that it has")
	case !v.Complete:
		return c.answer(Unknown, "it may have a version that the agent has not seen: "+c.Reason)
	default:
		return no
	}
}

// mayBeBundle is false if the file is known to be none, or one without any of trusts.
func (c *Item) mayBeBundle(trusts []CA) bool {
	if c.versions == nil || c.versions.Closed {
		return true
	}
	versions := c.present()
	if len(versions) == 0 {
		versions = c.versions.All()
	}
	return slices.ContainsFunc(versions, func(v *api.Contents) bool {
		trusted := slices.ContainsFunc(trusts, func(ca CA) bool {
			return slices.ContainsFunc(v.Certificates, func(x api.X509) bool { return x.PublicKey == ca.PublicKey })
		})
		return len(v.Certificates) == 0 ||
			v.Bundle && (len(trusts) == 0 || trusted || v.Partial || !c.versions.Complete)
	})
}

// has takes the same root issued again for longer, and not the one that it is to replace.
func has(v *api.Contents, ca CA) bool {
	return slices.ContainsFunc(v.Certificates, func(c api.X509) bool {
		return c.PublicKey == ca.PublicKey && c.Subject == ca.Subject && c.SelfSigned == ca.SelfSigned &&
			!c.NotAfter.Before(ca.NotAfter)
	})
}

func (c *Item) lacks(cas []CA) Match {
	if c.versions == nil {
		return c.doubt()
	}
	for _, ca := range cas {
		without := func(v *api.Contents) bool { return v != nil && len(v.Certificates) > 0 && !has(v, ca) }
		switch {
		case without(c.versions.Disk) || c.Invalid != "" && c.versions.Disk == nil:
			c.OnDisk = true
			return c.answer(Yes, "the file on disk lacks "+ca.Subject)
		case slices.ContainsFunc(c.versions.Held, without):
			return c.answer(c.heldMatch(), "the version that the container read lacks "+ca.Subject+": "+c.Reason)
		}
	}
	return c.doubt()
}

// heldMatch is the answer about an old version, which a program that opens its files on demand may not keep.
func (c *Item) heldMatch() Match {
	if c.Stale {
		return Yes
	}
	return Unknown
}

func (c *Item) issuedBy(ch *chains, cas []CA) Match {
	if c.versions == nil {
		return c.doubt()
	}
	why := ""
	for _, place := range []struct {
		leaves []api.X509
		match  Match
		words  string
	}{
		{leavesOf(c.versions.Disk), Yes, "the file on disk has a leaf of %s"},
		{c.servedLeaves(), Yes, "the program presents a leaf of %s"},
		{leavesOf(c.versions.Held...), c.heldMatch(), "the container read a leaf of %s, and has not read the new file"},
	} {
		for _, leaf := range place.leaves {
			for _, ca := range cas {
				match, doubt := ch.issuedBy(leaf, ca)
				if why = cmp.Or(why, doubt); match == Yes {
					c.name(leaf)
					c.OnDisk = slices.Contains(leavesOf(c.versions.Disk), leaf)
					return c.answer(place.match, fmt.Sprintf(place.words, ca.Subject))
				}
			}
		}
	}
	// A bundle presents nothing, whichever version of it a program has.
	present := c.present()
	if len(present) > 0 &&
		!slices.ContainsFunc(present, func(v *api.Contents) bool { return !v.Bundle || len(v.Leaves) > 0 }) {
		return no
	} else if why != "" {
		return c.answer(Unknown, why)
	}
	return c.doubt()
}
