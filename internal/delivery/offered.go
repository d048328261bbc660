package delivery

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/model"
)

// An agent that does not watch an object compares its disk with digests that a caller
// offers. They count for one answer, and never make or clear a finding.

func (j *judge) wantsDigests(ref fact.Ref) bool {
	return !j.Node.Cluster.Watches(ref) &&
		(ref.Kind == fact.ConfigMap || ref.Kind == fact.Secret && j.Node.TakesDigests)
}

func (j *judge) offered(ref fact.Ref) *fact.Object {
	if !j.wantsDigests(ref) {
		return nil
	}
	return j.Offered[ref]
}

// comparison is a caller's values held against the node's, with one answer for them all.
type comparison struct{ offered, held, missed []digest.Sum }

func (c *comparison) add(offered, held digest.Sum) {
	c.offered, c.held = append(c.offered, offered), append(c.held, held)
	if offered != held {
		c.missed = append(c.missed, held)
	}
}

// mayTell records a comparison as a guess. A ConfigMap is no secret.
func (j *judge) mayTell(version *fact.Object, c comparison) bool {
	if version.Ref.Kind == fact.ConfigMap || len(c.held) == 0 {
		return true
	}
	whole := sha256.New()
	for _, key := range model.SortedKeys(version.Keys) {
		fmt.Fprintf(whole, "%q %x\n", key, version.Keys[key])
	}
	j.verdict.Guesses = append(j.verdict.Guesses, model.Guess{
		Ref: version.Ref, Version: digest.Sum(whole.Sum(nil)), Offered: c.offered, Held: c.held, Missed: c.missed,
	})
	return !j.Withheld[version.Ref]
}

func (d *disk) offeredObject(ref fact.Ref) Hop {
	if d.forAll.State != "" {
		return d.forAll
	}
	if d.offeredPayload == nil {
		d.offeredPayload = model.NewPayload(d.Pod.Spec.Volumes[d.v.Name], d.knownVersion)
	}
	payload, content := d.offeredPayload, d.v.Content
	if payload.Blocked() {
		return d.blocked(payload)
	}
	var compared comparison
	same, complete := true, true
	for name, wanted := range payload.Files {
		if wanted.Ref != ref {
			continue
		}
		file, exists := content.Files[name]
		if wanted.Doubtful || exists && !file.Hash.Known() || !exists && content.Partial {
			complete = false
			continue
		}
		if same = same && file.Hash == wanted.Digest; exists {
			compared.add(wanted.Digest, file.Hash)
		}
	}
	stray := false
	for name := range content.Files {
		_, wanted := payload.Files[name]
		stray = stray || !wanted
	}
	if stray && !payload.Open || !same && len(compared.missed) == 0 {
		compared.missed = compared.held // or the count would tell what the answer does not
	}
	switch {
	case !d.mayTell(d.offered(ref), compared):
		return unknown(TooManyGuesses)
	case !same || stray && !payload.Open:
		return pending(AwaitingSync, time.Time{})
	case !complete:
		return unknown(Incomparable)
	case stray || content.Partial:
		return unknown(RemovalUnclear)
	default:
		return ok(NoReason)
	}
}

// knownVersion is an object as a caller offers it or as the agent watches it, or else nil.
func (j *judge) knownVersion(ref fact.Ref) *fact.Object {
	if j.Node.Cluster.Uncompared(ref) == "" {
		return j.Node.Cluster.Objects[ref].Object
	}
	return j.offered(ref)
}
