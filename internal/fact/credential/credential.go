// Package credential finds when a certificate or token begins and ends.
package credential

import (
	"bytes"
	"errors"
	"fmt"
	"time"
)

// Kind is Certificate or Token.
type Kind string

// Kinds, worded for messages.
const (
	Certificate Kind = "certificate"
	Token       Kind = "token"
)

// Life is all that is kept of a credential. Its times are wall times.
type Life struct {
	Kind  Kind
	Start time.Time
	End   time.Time
	// Authority is set for a CA or a bundle of them, which a program trusts and does not present.
	Authority bool
	// Link is set if it is not the leaf of a chain that ends first, but the certificate so many steps above.
	Link int
	// Root is set if that one is self-signed.
	Root bool
}

// Which names the certificate that ends at End.
func (l *Life) Which() string {
	switch {
	case l.Authority:
		return "CA"
	case l.Link == 0:
		return "leaf"
	case l.Root:
		return "root"
	case l.Link == 1:
		return "intermediate"
	default:
		return fmt.Sprintf("intermediate %d", l.Link)
	}
}

// At returns the moment at which the given share of the life has passed.
func (l *Life) At(share float64) time.Time {
	// In seconds: a Duration cannot hold the life of a certificate that ends in 9999.
	span := float64(l.End.Unix() - l.Start.Unix())
	return time.UnixMilli(l.Start.UnixMilli() + int64(span*share*1000))
}

// Reasons why something that looks like a credential has no Life.
var (
	ErrDates     = errors.New("its dates are out of order, or outside the years 0 to 9999")
	ErrMalformed = errors.New("it looks like a certificate, and cannot be parsed")
	ErrSealed    = errors.New("it is a keystore that cannot be opened without its password")
)

// Parser reads the files of one volume. Its zero value is ready to use.
type Parser struct {
	// iterations counts the work spent on opening keystores.
	iterations int
}

// Parse returns the life of the certificates in a file, or of a JWT. It returns
// nil and no error for a file that holds neither.
func (p *Parser) Parse(value []byte) (*Life, error) {
	life, err := p.parseCertificates(value)
	if life == nil && err == nil {
		life = parseToken(bytes.TrimSpace(value))
	}
	if life == nil {
		return nil, err
	}
	// JSON cannot carry every offset that a certificate can, nor every year.
	life.Start, life.End = life.Start.UTC(), life.End.UTC()
	if !life.End.After(life.Start) || life.Start.Year() < 0 || life.End.Year() > 9999 {
		return nil, ErrDates
	}
	return life, nil
}

func (p *Parser) parseCertificates(value []byte) (*Life, error) {
	if isBinaryStore(value) {
		certificates, err := p.inBinary(value)
		return lifeOf(certificates, everyLeaf), err
	}
	certificates, err := inText(value)
	return lifeOf(certificates, firstLeaf), err
}
