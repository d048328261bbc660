package disk

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/internal/fact/digest"
)

// Limits on one generation. An API object holds at most 1 MiB. A file over a
// size limit is listed without a digest, so that its hops are unknown.
const (
	maxEntries      = 4096
	maxFileBytes    = 4 << 20
	maxContentBytes = 32 << 20
)

// ReadContent digests the regular files at or under name, and files them under
// the key prefix. It follows no link out of root, and leaves nothing open.
func ReadContent(root *os.Root, name, prefix string, key digest.Key) (*fact.Content, error) {
	r := contentReader{
		root: root, key: key, entries: maxEntries, bytes: maxContentBytes,
		content: &fact.Content{Files: map[string]fact.File{}, Dirs: map[string]uint64{}},
	}
	info, err := root.Lstat(name)
	if err != nil {
		return nil, err
	}
	r.dev = statOf(info).Dev
	return r.content, r.read(name, prefix, info.Mode())
}

// ReadReplaced digests a deleted file through its link in /proc. The result has no
// digest if the descriptor has been closed or used again since it had this inode.
func ReadReplaced(link string, inode uint64, key digest.Key) fact.File {
	// O_PATH opens nothing, so a descriptor that has become a device or a FIFO is not disturbed.
	handle, err := os.OpenFile(link, unix.O_PATH, 0)
	if err != nil {
		return fact.File{}
	}
	defer handle.Close()
	info, err := handle.Stat()
	if err != nil || !info.Mode().IsRegular() || InodeOf(info) != inode {
		return fact.File{}
	}
	f, err := os.Open(fmt.Sprintf("/proc/self/fd/%d", handle.Fd()))
	if err != nil {
		return fact.File{}
	}
	defer f.Close()
	r := contentReader{key: key, bytes: maxContentBytes, content: &fact.Content{Files: map[string]fact.File{}}}
	_ = r.readFile(f, "", info) // on an error it records nothing
	return r.content.Files[""]
}

type contentReader struct {
	root           *os.Root
	key            digest.Key
	dev            uint64
	entries, bytes int64
	content        *fact.Content
	parser         credential.Parser
}

func (r *contentReader) read(name, key string, mode fs.FileMode) error {
	if !mode.IsDir() && !mode.IsRegular() {
		return nil
	}
	// O_NONBLOCK: the entry may have become a FIFO since it was listed.
	f, err := r.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	switch stat := statOf(info); {
	case info.IsDir() && stat.Dev == r.dev:
		r.content.Dirs[key] = stat.Ino
		return r.readDir(f, name, key)
	case info.Mode().IsRegular():
		return r.readFile(f, key, info)
	default:
		return nil
	}
}

func (r *contentReader) readDir(dir *os.File, name, key string) error {
	entries, err := dir.ReadDir(int(r.entries) + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	for _, entry := range entries {
		if r.entries == 0 {
			r.content.Partial = true
			break
		}
		r.entries--
		if err := r.read(path.Join(name, entry.Name()), path.Join(key, entry.Name()), entry.Type()); err != nil {
			return err
		}
	}
	return nil
}

func (r *contentReader) readFile(f *os.File, key string, info fs.FileInfo) error {
	file := fact.File{Inode: statOf(info).Ino}
	if size := info.Size(); size <= min(maxFileBytes, r.bytes) {
		value := make([]byte, size)
		if _, err := io.ReadFull(f, value); err != nil {
			return err
		}
		r.bytes -= size
		life, err := r.parser.Parse(value)
		if err != nil {
			r.noteUnparsed(key, err)
		} else if life != nil && life.List != nil {
			r.content.Lists = append(r.content.Lists, life.List)
		}
		sums := r.key.Both(value)
		file.Digest, file.Hash, file.Mark, file.Credential = sums.Value, sums.Hash, sums.Mark, life
		file.Sealed, file.Empty = errors.Is(err, credential.ErrSealed), len(bytes.TrimSpace(value)) == 0
		file.PrivateKey = r.parser.PrivateKey(value)
		clear(value)
	}
	r.content.Files[key] = file
	return nil
}

func (r *contentReader) noteUnparsed(key string, why error) {
	if r.content.Unparsed == nil {
		r.content.Unparsed = map[string]string{}
	}
	r.content.Unparsed[key] = why.Error()
}

func statOf(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }

// InodeOf returns the inode number behind info.
func InodeOf(info fs.FileInfo) uint64 { return statOf(info).Ino }
