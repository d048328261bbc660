package keeper

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
)

// maxClients is far more than an agent, its successor and a new keeper need.
const maxClients = 16

// Server is a keeper.
type Server struct {
	listener *net.UnixListener

	mu      sync.Mutex
	held    Parcel
	clients map[*net.UnixConn]bool
}

// Listen takes the place of the directory's keeper, if it has one, and takes over what that holds.
func Listen(dir string) (*Server, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// The old socket loses its name first, so that an agent which it drops finds the new one.
	old, err := openSocket(dir)
	if err == nil {
		defer old.Close()
	} else if !errors.Is(err, ErrAbsent) {
		return nil, err
	}
	s := &Server{clients: map[*net.UnixConn]bool{}}
	if s.listener, err = bind(dir); err != nil {
		return nil, fmt.Errorf("cannot listen in %s: %w", dir, err)
	}
	if old == nil {
		return s, nil
	}
	// If this fails there is nothing to take over, and the agent gives its descriptors again.
	if client, err := dial(old); err == nil {
		s.held, _ = client.ask(yield, Parcel{})
		client.Close()
	}
	return s, nil
}

func bind(dir string) (*net.UnixListener, error) {
	const newName = "." + socketName + ".new"
	directory, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer directory.Close()
	temporary, address := filepath.Join(dir, newName), addressOf(directory, "/"+newName)
	os.Remove(temporary)
	listener, err := net.ListenUnix(address.Net, address)
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	return listener, errors.Join(os.Chmod(temporary, 0o600), os.Rename(temporary, filepath.Join(dir, socketName)))
}

// Serve answers its own user's processes until Close.
func (s *Server) Serve() error {
	for {
		conn, err := s.listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			return err
		}
		s.mu.Lock()
		if len(s.clients) < maxClients {
			s.clients[conn] = true
			go s.serve(conn)
		} else {
			conn.Close()
		}
		s.mu.Unlock()
	}
}

// Close lets go of everything.
func (s *Server) Close() {
	s.listener.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropAll()
}

func (s *Server) dropAll() {
	for conn := range s.clients {
		conn.Close()
	}
	clear(s.clients)
	s.held.Close()
	s.held = Parcel{}
}

func (s *Server) serve(conn *net.UnixConn) {
	for {
		kind, p, err := receive(conn)
		if err != nil || s.answer(conn, kind, p) != nil {
			break
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.clients, conn)
	conn.Close()
}

func (s *Server) answer(conn *net.UnixConn, kind byte, p Parcel) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Closing a fexit link takes a while, and nobody need wait for that.
	defer func() { go p.Close() }()
	switch {
	case !s.clients[conn]:
		return net.ErrClosed
	case kind == keep:
		s.held, p = p, s.held
		return send(conn, kind, Parcel{})
	case kind == yield:
		defer s.dropAll()
	}
	return send(conn, kind, s.held)
}
