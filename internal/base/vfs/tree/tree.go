// Package tree is a hierarchy of names in memory, with the operating system's
// rules and errors. The in-memory and the simulated file system are built on it.
package tree

import (
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Node is a directory or a file, and carries a T. Its methods resolve paths from
// the node, whether they are absolute or not. The caller does the locking.
type Node[T any] struct {
	Entries map[string]*Node[T] // nil in a file
	Data    T
}

// NewDir returns an empty directory.
func NewDir[T any]() *Node[T] { return &Node[T]{Entries: map[string]*Node[T]{}} }

// IsDir reports whether n is a directory.
func (n *Node[T]) IsDir() bool { return n.Entries != nil }

// Names returns a directory's names in order.
func (n *Node[T]) Names() []string { return slices.Sorted(maps.Keys(n.Entries)) }

// Split returns the names that lead to path.
func Split(path string) []string {
	path = filepath.ToSlash(filepath.Clean(path[len(filepath.VolumeName(path)):]))
	if path == "." || path == "/" {
		return nil
	}
	return strings.Split(strings.TrimPrefix(path, "/"), "/")
}

// Find returns the file or directory at path.
func (n *Node[T]) Find(path string) (*Node[T], error) {
	for _, name := range Split(path) {
		if !n.IsDir() {
			return nil, syscall.ENOTDIR
		}
		if n = n.Entries[name]; n == nil {
			return nil, fs.ErrNotExist
		}
	}
	return n, nil
}

// File returns the file at path.
func (n *Node[T]) File(path string) (*Node[T], error) {
	file, err := n.Find(path)
	if err == nil && file.IsDir() {
		return nil, syscall.EISDIR
	}
	return file, err
}

// Dir returns the directory at path.
func (n *Node[T]) Dir(path string) (*Node[T], error) {
	dir, err := n.Find(path)
	if err == nil && !dir.IsDir() {
		return nil, syscall.ENOTDIR
	}
	return dir, err
}

// Parent returns the directory that holds path, or would, and path's name in it.
func (n *Node[T]) Parent(path string) (dir *Node[T], name string, err error) {
	path = filepath.Clean(path)
	dir, err = n.Dir(filepath.Dir(path))
	return dir, filepath.Base(path), err
}

// Add gives child the name path, which must be free.
func (n *Node[T]) Add(path string, child *Node[T]) error {
	if _, err := n.Find(path); err == nil {
		return fs.ErrExist
	}
	dir, name, err := n.Parent(path)
	if err == nil {
		dir.Entries[name] = child
	}
	return err
}

// Remove removes a file or an empty directory.
func (n *Node[T]) Remove(path string) error {
	child, err := n.Find(path)
	if err != nil {
		return err
	}
	if len(child.Entries) > 0 {
		return syscall.ENOTEMPTY
	}
	return n.unlink(path)
}

func (n *Node[T]) unlink(path string) error {
	dir, name, err := n.Parent(path)
	if err == nil {
		delete(dir.Entries, name)
	}
	return err
}

// Link gives a file a second name.
func (n *Node[T]) Link(from, to string) error {
	file, err := n.File(from)
	if err != nil {
		return err
	}
	return n.Add(to, file)
}

// Rename moves a file or directory to a free name outside itself.
func (n *Node[T]) Rename(from, to string) error {
	child, err := n.Find(from)
	if err != nil {
		return err
	}
	if src, dst := Split(from), Split(to); len(src) < len(dst) && slices.Equal(src, dst[:len(src)]) {
		return syscall.EINVAL
	}
	if err := n.Add(to, child); err != nil {
		return err
	}
	return n.unlink(from)
}

// PathError names the operation and path in err, unless err is nil.
func PathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}
