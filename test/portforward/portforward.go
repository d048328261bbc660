// Package portforward is the API server's end of a port-forward, for tests that stand in for a cluster.
package portforward

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// Pod answers one HTTP request to a port. An error is the runtime's refusal to forward.
type Pod func(port string, w http.ResponseWriter, r *http.Request) error

// Serve speaks real SPDY, until the client closes the connection.
func Serve(w http.ResponseWriter, r *http.Request, pod Pod) {
	if _, err := httpstream.Handshake(r, w, []string{portforward.PortForwardProtocolV1Name}); err != nil {
		return
	}
	streams := make(chan func() httpstream.Stream, 2)
	connection := spdy.NewResponseUpgrader().
		UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
			streams <- func() httpstream.Stream { <-replied; return stream }
			return nil
		})
	defer connection.Close()
	var errorStream httpstream.Stream
	for {
		select {
		case <-connection.CloseChan():
			return
		case accepted := <-streams:
			stream := accepted()
			if stream.Headers().Get(corev1.StreamType) == corev1.StreamTypeError {
				errorStream = stream
				continue
			}
			if err := serveOne(stream, pod); err != nil {
				fmt.Fprint(errorStream, err)
			}
			stream.Close()
			errorStream.Close()
		}
	}
}

func serveOne(stream httpstream.Stream, pod Pod) error {
	request, err := http.ReadRequest(bufio.NewReader(stream))
	if err != nil {
		return err
	}
	response := httptest.NewRecorder()
	if err := pod(stream.Headers().Get(corev1.PortHeader), response, request); err != nil {
		return err
	}
	answer := response.Result()
	defer answer.Body.Close()
	return answer.Write(stream)
}
