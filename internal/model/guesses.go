package model

import (
	"maps"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
)

// A value on the node is compared with MaxGuesses wrong versions of its Secret in any GuessWindow.
// A change that is on its way counts as one until it arrives, however many containers it is asked of.
const (
	MaxGuesses  = 10
	GuessWindow = 24 * time.Hour
)

// These bound the memory of one Secret.
const (
	maxWrongVersions = 16 * MaxGuesses
	maxConfirmed     = 4096
)

// Guess is one comparison of a caller's values with the node's.
type Guess struct {
	Ref fact.Ref
	// Version stands for all that the caller offered of the Secret.
	Version digest.Sum
	// Offered were compared with Held, of which Missed are the ones that were otherwise.
	Offered, Held, Missed []digest.Sum
}

// WrongGuess is a version of a Secret that has not matched.
type WrongGuess struct {
	Ref     fact.Ref
	Version digest.Sum
	At      time.Time
	// Missed are the node's values that it counts against, until all of its own have been confirmed.
	Missed, Unconfirmed digest.Set
}

// Guesses keeps the right to ask an agent from becoming a way to guess a password.
// Only Secrets that the node's pods use get an entry.
type Guesses struct {
	Wrong []*WrongGuess
	// confirmed has the values that have matched, which a pod that is behind must not make wrong again.
	confirmed map[fact.Ref]*confirmed
}

type confirmed struct {
	values digest.Set
	at     time.Time
}

// TryGuess records a guess, and says whether its result may be told. Once the limit is reached no other
// version is answered, not even one that has matched before: silence about only the wrong ones would tell too.
func (e *Env) TryGuess(guess Guess) (answered bool) {
	g := &e.Guesses
	var own *WrongGuess
	others, against := 0, 0
	for _, w := range g.Wrong {
		if w.Ref == guess.Ref && w.Version == guess.Version {
			own = w
		} else if w.Ref == guess.Ref {
			if others++; w.Missed.HasAny(guess.Held) {
				against++
			}
		}
	}
	switch {
	case against >= MaxGuesses || others >= maxWrongVersions:
		return false
	case len(guess.Missed) == 0 && g.confirm(guess, e.Now), len(guess.Missed) > 0 && g.charge(guess, own, e.Now):
		e.Revision++
	}
	return true
}

// confirm takes back the wrong guesses whose values have all turned out to be real.
func (g *Guesses) confirm(guess Guess, now time.Time) (changed bool) {
	if c := g.confirmed[guess.Ref]; c == nil || len(c.values) >= maxConfirmed {
		put(&g.confirmed, guess.Ref, &confirmed{values: digest.Set{}})
	}
	c, before := g.confirmed[guess.Ref], len(g.Wrong)
	c.values.Add(guess.Offered)
	c.values[guess.Version], c.at = true, now
	g.Wrong = slices.DeleteFunc(g.Wrong, func(w *WrongGuess) bool {
		if w.Ref == guess.Ref {
			maps.DeleteFunc(w.Unconfirmed, func(sum digest.Sum, _ bool) bool { return c.values[sum] })
		}
		return len(w.Unconfirmed) == 0
	})
	return len(g.Wrong) < before
}

func (g *Guesses) charge(guess Guess, own *WrongGuess, now time.Time) (changed bool) {
	// Real values under the wrong keys, or only some of them, are a guess too.
	unconfirmed := append(slices.Clone(guess.Offered), guess.Version)
	if c := g.confirmed[guess.Ref]; c != nil {
		unconfirmed = slices.DeleteFunc(unconfirmed, func(sum digest.Sum) bool { return c.values[sum] })
	}
	if len(unconfirmed) == 0 {
		return false
	}
	if own == nil {
		own = &WrongGuess{guess.Ref, guess.Version, now, digest.Set{}, digest.Set{}}
		g.Wrong = append(g.Wrong, own)
	}
	before := len(own.Missed) + len(own.Unconfirmed)
	own.Missed.Add(guess.Missed)
	own.Unconfirmed.Add(unconfirmed)
	if changed = len(own.Missed)+len(own.Unconfirmed) > before; changed {
		own.At = now
	}
	return changed
}

// RestoreGuesses takes in those of a checkpoint. After a reboot their times mean nothing, so their day begins anew.
func (e *Env) RestoreGuesses(wrong []*WrongGuess, sameBoot bool) {
	for _, w := range wrong {
		if !sameBoot {
			w.At = e.Now
		}
	}
	e.Guesses.Wrong = wrong
}

func (g *Guesses) expire(now time.Time) {
	g.Wrong = slices.DeleteFunc(g.Wrong, func(w *WrongGuess) bool { return now.Sub(w.At) > GuessWindow })
	maps.DeleteFunc(g.confirmed, func(_ fact.Ref, c *confirmed) bool { return now.Sub(c.at) > GuessWindow })
}
