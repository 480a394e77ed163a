package faultfs

import (
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/siftkv/sift/internal/base/vfs"
)

// node is a file or a directory, in memory and on the disk. Its file system's lock guards it.
type node struct {
	access vfs.Access

	bytes  []byte       // what a read sees
	stored []byte       // what is on the disk
	dirty  map[int]bool // the offsets of the sectors that a sync would write

	// Allocate adds zeros after bytes, which take no memory.
	allocated, storedAllocated int64

	entries       map[string]*node // nil in a file
	storedEntries map[string]*node
	unsynced      []dirEdit

	links, handles, mappings int
	lockers                  int // negative under an exclusive lock
}

func newDir(a vfs.Access) *node {
	return &node{access: a, entries: map[string]*node{}, storedEntries: map[string]*node{}}
}

func (n *node) isDir() bool     { return n.entries != nil }
func (n *node) names() []string { return slices.Sorted(maps.Keys(n.entries)) }
func (n *node) size() int64     { return int64(len(n.bytes)) + n.allocated }

// walk visits n and everything below it, in order.
func (n *node) walk(at string, visit func(path string, n *node)) {
	visit(at, n)
	for _, name := range n.names() {
		n.entries[name].walk(path.Join(at, name), visit)
	}
}

// split returns the names that lead to path. A relative path starts at the root too.
func split(path string) []string {
	path = filepath.ToSlash(filepath.Clean(path[len(filepath.VolumeName(path)):]))
	if path == "." || path == "/" {
		return nil
	}
	return strings.Split(strings.TrimPrefix(path, "/"), "/")
}

// lookup finds a name in a directory.
type lookup func(dir *node, name string) (*node, error)

// child is the lookup that heeds no modes.
func child(dir *node, name string) (*node, error) {
	switch {
	case !dir.isDir():
		return nil, syscall.ENOTDIR
	case name == ".":
		return dir, nil
	case dir.entries[name] == nil:
		return nil, fs.ErrNotExist
	}
	return dir.entries[name], nil
}

func (f *FS) find(path string, next lookup) (n *node, err error) {
	n = f.root
	for _, name := range split(path) {
		if n, err = next(n, name); err != nil {
			return nil, err
		}
	}
	return n, nil
}

// parent returns the directory that holds path, or would, and path's name in it.
func (f *FS) parent(path string, next lookup) (dir *node, name string, err error) {
	names := split(path)
	if len(names) == 0 {
		return f.root, ".", nil
	}
	if dir, err = f.find(filepath.Dir(filepath.Clean(path)), next); err == nil && !dir.isDir() {
		err = syscall.ENOTDIR
	}
	return dir, names[len(names)-1], err
}

// update runs a change to a node's size, links or handles, and keeps the totals right.
func (f *FS) update(n *node, change func()) {
	f.count(n, -1)
	change()
	f.count(n, +1)
}

func (f *FS) count(n *node, sign int64) {
	if n.links > 0 {
		f.namedBytes += sign * n.size()
	} else if n.handles > 0 {
		f.removedBytes += sign * n.size()
	}
}

// setEntry makes a name lead to n, or with nil to nothing, as reads see it.
func (f *FS) setEntry(dir *node, name string, n *node) {
	if old := dir.entries[name]; old != nil {
		f.update(old, func() { old.links-- })
		delete(dir.entries, name)
	}
	if n != nil {
		f.update(n, func() { n.links++ })
		dir.entries[name] = n
	}
}

// edit changes a directory, and notes what a power cut may undo.
func (f *FS) edit(dir *node, edit ...dirEntry) {
	for _, e := range edit {
		f.setEntry(dir, e.name, e.child)
	}
	dir.unsynced = append(dir.unsynced, edit)
}

// add gives a new node its name.
func (f *FS) add(dir *node, name string, n *node) error {
	if err := f.checkCanAdd(dir, name); err != nil {
		return err
	}
	if f.freeBytes() == 0 {
		return syscall.ENOSPC
	}
	f.edit(dir, dirEntry{name, n})
	return nil
}

func (f *FS) checkCanAdd(dir *node, name string) error {
	if _, err := f.search(dir, name); err == nil {
		return fs.ErrExist
	}
	if dir.links == 0 {
		return fs.ErrNotExist
	}
	return f.check(dir, mayWrite|maySearch)
}

func pathError(op Kind, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: string(op), Path: path, Err: err}
}
