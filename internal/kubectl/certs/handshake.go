package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/pkg/api"
)

// handshakeTimeout is how long a port has to answer, once it has been reached.
const handshakeTimeout = 3 * time.Second

// dialer connects to one port. The connection closes when ctx ends.
type dialer func(ctx context.Context) (net.Conn, error)

var (
	errNotTLS = errors.New("it does not speak TLS")
	errSilent = errors.New("it gave no answer to a TLS handshake")
	// errHungUp is what PostgreSQL does on a handshake that was not announced, and some servers on a name they lack.
	errHungUp = errors.New("it closed the connection")
	errNoLeaf = errors.New("it refused the handshake")
)

// sslRequest asks PostgreSQL to begin TLS: a length of 8, and the code 80877103.
var sslRequest = []byte{0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f}

// presented returns the chain that a port presents for a name, which may be "".
func presented(ctx context.Context, dial dialer, name string) ([]api.X509, error) {
	chain, err := handshake(ctx, dial, name, false)
	if !errors.Is(err, errHungUp) {
		return chain, err
	}
	if chain, upgradeErr := handshake(ctx, dial, name, true); upgradeErr == nil {
		return chain, nil
	}
	return nil, err
}

func handshake(ctx context.Context, dial dialer, name string, postgres bool) (chain []api.X509, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	conn, err := dial(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer time.AfterFunc(handshakeTimeout, func() { cancel(errSilent) }).Stop()
	if postgres {
		var answer [1]byte
		if _, err = conn.Write(sslRequest); err == nil {
			_, err = io.ReadFull(conn, answer[:])
		}
		if err != nil || answer[0] != 'S' {
			return nil, errNotTLS
		}
	}
	config := &tls.Config{
		ServerName: name, MinVersion: tls.VersionTLS10,
		InsecureSkipVerify: true, // nothing is sent that would need a trusted peer
		// The chain comes before any demand for a client's certificate, which may then end the handshake.
		VerifyConnection: func(state tls.ConnectionState) error {
			for _, c := range state.PeerCertificates {
				chain = append(chain, credential.Describe(c))
			}
			return nil
		},
	}
	for _, suite := range append(tls.CipherSuites(), tls.InsecureCipherSuites()...) {
		config.CipherSuites = append(config.CipherSuites, suite.ID)
	}
	client := tls.Client(conn, config)
	defer client.Close()
	if err = client.Handshake(); len(chain) > 0 {
		return chain, nil
	}
	return nil, explain(ctx, err)
}

// explain never passes on what the port said.
func explain(ctx context.Context, err error) error {
	header, notTLS := errors.AsType[tls.RecordHeaderError](err)
	alert, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, io.EOF), notTLS && header.RecordHeader[0] == 'E' && header.RecordHeader[1] == 0:
		return errHungUp // the second is an error in PostgreSQL's protocol
	case notTLS, errors.Is(err, io.ErrUnexpectedEOF):
		return errNotTLS
	case isNetwork && alert.Op == "remote error":
		return errNoLeaf
	default:
		return err
	}
}
