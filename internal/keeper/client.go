package keeper

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// ErrAbsent means that no keeper runs in a directory.
var ErrAbsent = errors.New("no keeper is running")

// Client is a connection to a keeper. Only Close may run beside its other methods.
type Client struct{ conn *net.UnixConn }

// Dial connects to the keeper of a state directory.
func Dial(dir string) (*Client, error) {
	socket, err := openSocket(dir)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	return dial(socket)
}

func openSocket(dir string) (*os.File, error) {
	const onlyThePath = 0x200000 // O_PATH
	socket, err := os.OpenFile(filepath.Join(dir, socketName), onlyThePath, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrAbsent
	}
	return socket, err
}

func dial(socket *os.File) (*Client, error) {
	address := addressOf(socket, "")
	conn, err := net.DialUnix(address.Net, nil, address)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil, ErrAbsent
	} else if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", socket.Name(), err)
	}
	return &Client{conn}, nil
}

// Borrow returns a copy of what the keeper holds, for the caller to close.
func (c *Client) Borrow() (Parcel, error) { return c.ask(lend, Parcel{}) }

// Keep returns once the keeper holds p, in place of what it held before.
func (c *Client) Keep(p Parcel) error {
	_, err := c.ask(keep, p)
	return err
}

// Wait returns when the keeper has gone, or the client is closed.
func (c *Client) Wait() {
	_ = c.conn.SetDeadline(time.Time{}) // if it is closed, the read fails too
	_, _ = c.conn.Read(make([]byte, 1))
}

// Close leaves the keeper with what it holds.
func (c *Client) Close() { c.conn.Close() }

func (c *Client) ask(kind byte, p Parcel) (answer Parcel, err error) {
	if err = errors.Join(c.conn.SetDeadline(time.Now().Add(patience)), send(c.conn, kind, p)); err == nil {
		_, answer, err = receive(c.conn)
	}
	if err != nil {
		return answer, fmt.Errorf("ask the keeper: %w", err)
	}
	return answer, nil
}
