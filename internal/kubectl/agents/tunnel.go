package agents

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

const maxForwardErrorBytes = 1024

// tunnel carries HTTP requests, one at a time, over a pod's port-forward.
// Unlike "kubectl port-forward" it opens no local port for others to use.
type tunnel struct {
	connection httpstream.Connection
	port       int32
	requests   int
}

// openTunnel connects to an agent. The tunnel closes when ctx ends.
func (c *Client) openTunnel(ctx context.Context, a agent) (*tunnel, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	dialer, err := c.portForwardDialer(a)
	if err != nil {
		return nil, err
	}
	// Dial takes no context, and a dead node can keep it for minutes.
	var connection httpstream.Connection
	dialed := make(chan error, 1)
	go func() {
		var err error
		connection, _, err = dialer.Dial(portforward.PortForwardProtocolV1Name)
		if err == nil {
			context.AfterFunc(ctx, func() { connection.Close() })
		}
		dialed <- err
	}()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case err := <-dialed:
		if err != nil {
			return nil, fmt.Errorf("port-forward: %w", err)
		}
		return &tunnel{connection: connection, port: a.port}, nil
	}
}

// portForwardDialer negotiates as kubectl does: WebSocket, then SPDY.
func (c *Client) portForwardDialer(a agent) (httpstream.Dialer, error) {
	url := c.Core.RESTClient().
		Post().
		Namespace(a.namespace).
		Resource("pods").
		Name(a.pod).
		SubResource("portforward").
		URL()
	overWebSocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(url, c.Config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(c.Config)
	if err != nil {
		return nil, err
	}
	overSPDY := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url)
	return portforward.NewFallbackDialerForStreaming(overWebSocket, overSPDY, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	}), nil
}

// open makes one connection to the port. refusal has the runtime's words if that fails, and is then closed.
func (t *tunnel) open() (data httpstream.Stream, refusal <-chan error, err error) {
	t.requests++
	errorStream, err := t.stream(corev1.StreamTypeError)
	if err != nil {
		return nil, nil, err
	}
	errorStream.Close() // only the other side writes here
	refused := make(chan error, 1)
	go func() {
		if message, _ := io.ReadAll(io.LimitReader(errorStream, maxForwardErrorBytes)); len(message) > 0 {
			refused <- errors.New(string(message))
		}
		close(refused)
	}()
	data, err = t.stream(corev1.StreamTypeData)
	return data, refused, err
}

// RoundTrip implements http.RoundTripper with one pair of streams a request.
func (t *tunnel) RoundTrip(request *http.Request) (*http.Response, error) {
	data, refusal, err := t.open()
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.Close = true
	err = request.Write(data)
	if err == nil {
		var response *http.Response
		response, err = http.ReadResponse(bufio.NewReader(data), request)
		if err == nil {
			response.Body = streamBody{response.Body, data}
			return response, nil
		}
	}
	// The runtime's own words, such as "connection refused", beat "EOF".
	_ = data.Reset()
	return nil, cmp.Or(<-refusal, context.Cause(request.Context()), err)
}

// streamBody drops what is left of an answer. Unread, it would hold up the connection's later streams.
type streamBody struct {
	io.Reader
	stream httpstream.Stream
}

func (b streamBody) Close() error { return b.stream.Reset() }

func (t *tunnel) stream(streamType string) (httpstream.Stream, error) {
	headers := http.Header{}
	headers.Set(corev1.StreamType, streamType)
	headers.Set(corev1.PortHeader, strconv.Itoa(int(t.port)))
	headers.Set(corev1.PortForwardRequestIDHeader, strconv.Itoa(t.requests))
	return t.connection.CreateStream(headers)
}
