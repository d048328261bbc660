package agents

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"k8s.io/streaming/pkg/httpstream"
)

// refusalWait is how long after the end of a stream the runtime may take to say why.
const refusalWait = 500 * time.Millisecond

// DialPod connects to a port of any pod, through the caller's port-forward. The connection closes when ctx ends.
// Unlike the rest of Client, it is safe for concurrent use.
func (c *Client) DialPod(ctx context.Context, namespace, pod string, port uint16) (net.Conn, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer time.AfterFunc(askTimeout, func() { cancel(errNoAnswer) }).Stop()
	forward, err := c.openTunnel(ctx, agent{namespace: namespace, pod: pod, port: int32(port)})
	if err != nil {
		return nil, err
	}
	data, refusal, err := forward.open()
	if err != nil {
		return nil, err
	}
	return &podConn{Stream: data, refusal: refusal}, nil
}

// podConn has no addresses and no deadlines.
type podConn struct {
	httpstream.Stream
	refusal <-chan error
}

// Read gives the runtime's own words, such as "connection refused", in place of "EOF".
func (c *podConn) Read(p []byte) (int, error) {
	n, err := c.Stream.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	select {
	case refused := <-c.refusal:
		// A server that closes with the request unread resets the connection, which is still its answer.
		if refused != nil && !strings.Contains(refused.Error(), "reset by peer") {
			err = refused
		}
	case <-time.After(refusalWait):
	}
	return n, err
}

func (*podConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*podConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*podConn) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (*podConn) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (*podConn) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
