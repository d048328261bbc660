package model

import (
	"maps"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
)

// An object takes MaxGuesses distinct wrong sets of digests in any GuessWindow. A change
// that is on its way counts as one until it arrives.
const (
	MaxGuesses  = 10
	GuessWindow = 24 * time.Hour
)

// Guesses keeps the right to ask an agent from becoming a way to guess a password.
// Only objects that the node's pods use get an entry.
type Guesses struct {
	objects map[fact.Ref]*guessed
}

type guessed struct {
	wrong map[digest.Sum]time.Time
	// right has those that have matched, which a pod that is behind must not make wrong again.
	right map[digest.Sum]time.Time
}

// Try records a guess, and says whether its result may be told. Once the limit is
// reached no new guess is answered, since silence about only the wrong ones would tell too.
func (g *Guesses) Try(ref fact.Ref, guess digest.Sum, right bool, now time.Time) (answered bool) {
	if g.objects[ref] == nil {
		put(&g.objects, ref, &guessed{})
	}
	o := g.objects[ref]
	_, wasWrong := o.wrong[guess]
	_, wasRight := o.right[guess]
	switch {
	case !wasWrong && !wasRight && len(o.wrong) >= MaxGuesses:
		return false
	case right:
		delete(o.wrong, guess)
		const mostRight = 64
		if len(o.right) >= mostRight && !wasRight {
			clear(o.right)
		}
		put(&o.right, guess, now)
	case !wasWrong && !wasRight:
		put(&o.wrong, guess, now)
	}
	return true
}

func (g *Guesses) expire(now time.Time) {
	old := func(_ digest.Sum, at time.Time) bool { return now.Sub(at) > GuessWindow }
	maps.DeleteFunc(g.objects, func(_ fact.Ref, o *guessed) bool {
		maps.DeleteFunc(o.wrong, old)
		maps.DeleteFunc(o.right, old)
		return len(o.wrong)+len(o.right) == 0
	})
}
