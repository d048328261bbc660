package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/pki"
)

// server is one port. A nil one refuses connections.
type server func(net.Conn)

// serving presents a leaf by the name that is asked for, and fails the test on anything after the handshake.
func serving(t *testing.T, byName map[string]*pki.Pair, change ...func(*tls.Config)) server {
	config := &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if pair := byName[hello.ServerName]; pair != nil {
			return &tls.Certificate{Certificate: [][]byte{pair.Raw}, PrivateKey: pair.Key}, nil
		}
		return nil, errors.New("no such name")
	}}
	for _, f := range change {
		f(config)
	}
	return func(conn net.Conn) {
		if sent, _ := io.ReadAll(tls.Server(conn, config)); len(sent) > 0 {
			t.Errorf("the probe sent %q", sent)
		}
	}
}

func probed(t *testing.T, ports []server, items ...*Item) {
	addresses := map[uint16]string{}
	for i, serve := range ports {
		for _, item := range items {
			item.versions.Ports = append(item.versions.Ports, uint16(i+1))
		}
		if serve == nil {
			continue
		}
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		agenttest.Must(t, err)
		defer listener.Close()
		addresses[uint16(i+1)] = listener.Addr().String()
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				serve(conn)
				_ = conn.(*net.TCPConn).CloseWrite()
				_, _ = io.Copy(io.Discard, conn)
				conn.Close()
			}
		}()
	}
	(&Survey{items: items}).Probe(t.Context(), func(ctx context.Context, _, _ string, port uint16) (net.Conn, error) {
		if addresses[port] == "" {
			return nil, errors.New("connection refused")
		}
		conn, err := net.Dial("tcp", addresses[port])
		if err == nil {
			context.AfterFunc(ctx, func() { conn.Close() })
		}
		return conn, err
	})
}

func onDisk(t *testing.T, leaf *pki.Pair, state api.State) *Item {
	life, err := new(credential.Parser).Parse([]byte(leaf.PEM))
	agenttest.Must(t, err)
	return &Item{
		Certificate: api.Certificate{State: state, DiskNotAfter: life.End}, inScope: true,
		versions: &api.Versions{Disk: life.Contents(true), Paired: true, Complete: state == api.OK},
	}
}

func TestProbe(t *testing.T) {
	root := pki.Root(t, "CA", 900)
	old, next, other := root.Leaf(t, "web", 5), root.Leaf(t, "web", 90), root.Leaf(t, "default", 1)
	only := func(leaf *pki.Pair, change ...func(*tls.Config)) server {
		return serving(t, map[string]*pki.Pair{"": leaf, "web": leaf}, change...)
	}
	mutual := func(version uint16) func(*tls.Config) {
		return func(c *tls.Config) { c.ClientAuth, c.MaxVersion = tls.RequireAnyClientCert, version }
	}
	plain := func(conn net.Conn) { _, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n") }
	silent := func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }
	postgres := func(conn net.Conn) {
		first := make([]byte, 8)
		if _, _ = io.ReadFull(conn, first); bytes.Equal(first, sslRequest) {
			_, _ = io.WriteString(conn, "S")
			only(old)(conn)
		}
	}
	for name, c := range map[string]struct {
		before api.State
		ports  []server
		served *pki.Pair
		after  api.State
		words  string
	}{
		"settles a doubt":        {api.Unknown, []server{only(next), plain}, next, api.OK, "port 2: it does not speak TLS"},
		"read and not presented": {api.OK, []server{only(old)}, old, api.Failed, "not the one on disk"},
		"old on one port of two": {api.OK, []server{only(next), only(old)}, old, api.Failed, "port 2"},
		"renamed":                {api.OK, []server{only(other)}, other, api.Failed, "CN=default"},
		"only by name":           {api.OK, []server{serving(t, map[string]*pki.Pair{"web": old})}, old, api.Failed, ""},
		"beside a default": {
			api.Unknown, []server{serving(t, map[string]*pki.Pair{"": other, "web": next})}, next, api.OK, "",
		},
		"mutual TLS 1.2":  {api.OK, []server{only(old, mutual(tls.VersionTLS12))}, old, api.Failed, ""},
		"mutual TLS 1.3":  {api.OK, []server{only(old, mutual(tls.VersionTLS13))}, old, api.Failed, ""},
		"PostgreSQL":      {api.OK, []server{postgres}, old, api.Failed, ""},
		"no TLS at all":   {api.Unknown, []server{plain, silent}, nil, api.Unknown, "gave no answer"},
		"a port is shut":  {api.OK, []server{only(next), nil}, next, api.Unknown, "refused"},
		"no name will do": {api.OK, []server{serving(t, nil)}, nil, api.Unknown, "refused the handshake"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			item, end := onDisk(t, next, c.before), time.Time{}
			probed(t, c.ports, item)
			if c.served != nil {
				end = c.served.NotAfter
			}
			if item.State != c.after || item.Stale != (c.after == api.Failed) || !item.ServedNotAfter.Equal(end) ||
				!strings.Contains(item.Probe, c.words) {
				t.Errorf("got %+v", item)
			}
		})
	}

	t.Run("two files on one port", func(t *testing.T) {
		web, second := onDisk(t, next, api.OK), onDisk(t, other, api.OK)
		probed(t, []server{serving(t, map[string]*pki.Pair{"": old, "web": old, "default": other})}, web, second)
		if !web.Stale || second.Stale || !second.ServedNotAfter.Equal(other.NotAfter) {
			t.Errorf("got %+v and %+v", web, second)
		}
	})
	t.Run("a process that was seen with the old one stays stale", func(t *testing.T) {
		item := onDisk(t, next, api.Failed)
		item.Stale, item.versions.Witnessed = true, true
		if probed(t, []server{only(next)}, item); !item.Stale {
			t.Errorf("got %+v", item)
		}
	})
}
