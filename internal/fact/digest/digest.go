// Package digest tells versions of a value apart without keeping the value.
package digest

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
)

// Key makes digests useless for guessing values outside this node.
type Key []byte

// NewKey returns a random key.
func NewKey() Key { return Key(rand.Text()) }

// Of digests a value.
func (k Key) Of(value []byte) Sum {
	mac := hmac.New(sha256.New, k)
	mac.Write(value)
	return Sum(mac.Sum(nil))
}

// OfHash digests the SHA-256 of a value, which is all that a caller sends of a Secret.
// It cannot be compared with what Of returns.
func (k Key) OfHash(hash [sha256.Size]byte) Sum { return k.Of(hash[:]) }

// Both digests a value in each of the two ways.
func (k Key) Both(value []byte) Pair {
	return Pair{k.Of(value), k.OfHash(sha256.Sum256(value)), MarkOf(value)}
}

// Pair lets a value be compared with another value, and with a hash, and be found in a name.
type Pair struct {
	Value, Hash Sum
	Mark        Mark
}

// Sum is a keyed digest. The zero Sum stands for bytes that were not read.
// It is written to the checkpoint and to no other output.
type Sum [16]byte

// Known says whether the bytes were read.
func (s Sum) Known() bool { return s != Sum{} }

// MarshalText implements encoding.TextMarshaler.
func (s Sum) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, s[:]), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Sum) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(s)) {
		return fmt.Errorf("digest has %d digits, not %d", len(text), hex.EncodedLen(len(s)))
	}
	_, err := hex.Decode(s[:], text)
	return err
}
