// Package keeper holds an agent's descriptors in a second process, so that its BPF programs
// go on recording while no agent runs. They end with the last process that holds them.
//
// It imports little, because the keeper is on every node and should take no memory to speak of.
package keeper

import (
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"syscall"
	"time"
)

// A message is one of these bytes, a note and descriptors, and each gets one in answer.
// A keeper may outlive many releases of the agent, so this must not change.
const (
	// keep replaces what the keeper holds.
	keep = 'K'
	// lend asks for a copy of it.
	lend = 'L'
	// yield asks the same for a new keeper, and makes the old one drop its clients.
	yield = 'Y'
)

const (
	socketName = "keeper.sock"
	maxNote    = 64 << 10
	// maxFiles is the kernel's limit for one message.
	maxFiles = 253
	// patience bounds the wait for one answer.
	patience = 10 * time.Second
)

// Parcel is what a keeper holds, and never looks into.
type Parcel struct {
	Note []byte
	FDs  []int
}

// Close closes this process's copies of the descriptors.
func (p Parcel) Close() {
	for _, fd := range p.FDs {
		syscall.Close(fd)
	}
}

func send(conn *net.UnixConn, kind byte, p Parcel) error {
	var rights []byte
	if len(p.FDs) > 0 {
		rights = syscall.UnixRights(p.FDs...)
	}
	_, _, err := conn.WriteMsgUnix(append([]byte{kind}, p.Note...), rights, nil)
	return err
}

func receive(conn *net.UnixConn) (kind byte, p Parcel, err error) {
	data, rights := make([]byte, 1+maxNote), make([]byte, syscall.CmsgSpace(4*maxFiles))
	size, rightsSize, flags, _, err := conn.ReadMsgUnix(data, rights)
	if err != nil {
		return 0, p, err
	}
	messages, _ := syscall.ParseSocketControlMessage(rights[:rightsSize]) // the kernel wrote them
	for i := range messages {
		fds, _ := syscall.ParseUnixRights(&messages[i])
		p.FDs = append(p.FDs, fds...)
	}
	switch {
	case size == 0:
		err = io.EOF
	case flags&(syscall.MSG_TRUNC|syscall.MSG_CTRUNC) != 0:
		err = errors.New("a message was cut short: it is too long, or a security policy refused its descriptors")
	default:
		p.Note = append(p.Note, data[1:size]...)
		return data[0], p, nil
	}
	p.Close()
	return 0, Parcel{}, err
}

// addressOf names a socket by a descriptor, since an address has room for only 107 bytes.
func addressOf(file *os.File, inside string) *net.UnixAddr {
	return &net.UnixAddr{Net: "unixpacket", Name: "/proc/self/fd/" + strconv.Itoa(int(file.Fd())) + inside}
}
