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

// mayTell records a comparison of these values, by key, as one guess. A ConfigMap is no secret.
func (j *judge) mayTell(ref fact.Ref, only []string, compared map[string]digest.Sum, right bool) bool {
	if ref.Kind == fact.ConfigMap {
		return true
	}
	guess := sha256.New()
	fmt.Fprintf(guess, "%q\n", only) // an answer about some of the keys is another guess
	for _, key := range model.SortedKeys(compared) {
		fmt.Fprintf(guess, "%q %x\n", key, compared[key])
	}
	j.verdict.Guesses = append(j.verdict.Guesses, Guess{ref, digest.Sum(guess.Sum(nil)), right})
	return !j.Withheld[ref]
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
	compared, same, complete := map[string]digest.Sum{}, true, true
	for name, wanted := range payload.Files {
		if wanted.Ref != ref {
			continue
		}
		file, exists := content.Files[name]
		if wanted.Doubtful || exists && !file.Hash.Known() || !exists && content.Partial {
			complete = false
			continue
		}
		compared[name], same = wanted.Digest, same && file.Hash == wanted.Digest
	}
	stray := false
	for name := range content.Files {
		_, wanted := payload.Files[name]
		stray = stray || !wanted
	}
	switch {
	case !d.mayTell(ref, nil, compared, same && (!stray || payload.Open)):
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
