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

	contents          // what a read sees
	stored   contents // what is on the disk

	dirty    map[int]bool // the offsets of the sectors that a sync would write
	unsynced []entries    // edits, each of which reaches the disk whole or not at all

	removed  bool // only of a directory
	lastPass int  // of tally
}

// contents is one version of a node.
type contents struct {
	bytes     []byte
	allocated int64   // the zeros that Allocate adds after bytes, which take no memory
	entries   entries // nil in a file
}

// entries is a directory's names, or an edit of them, in which nil is a removal.
type entries map[string]*node

func (e entries) apply(edit entries) {
	for name, n := range edit {
		if e[name] = n; n == nil {
			delete(e, name)
		}
	}
}

func newDir(a vfs.Access) *node {
	return &node{access: a, contents: contents{entries: entries{}}, stored: contents{entries: entries{}}}
}

func (n *node) isDir() bool     { return n.entries != nil }
func (n *node) names() []string { return slices.Sorted(maps.Keys(n.entries)) }

// size is a file's. A directory takes no space.
func (n *node) size() int64 { return int64(len(n.bytes)) + n.allocated }

// walk visits n and then everything below it, in order.
func (n *node) walk(at string, visit func(path string, n *node)) {
	visit(at, n)
	for _, name := range n.names() {
		n.entries[name].walk(path.Join(at, name), visit)
	}
}

// tally returns the size of n and of everything below it, less what this pass has counted already.
func (n *node) tally(pass int) int64 {
	if n.lastPass == pass {
		return 0
	}
	n.lastPass = pass
	total := n.size()
	for _, child := range n.entries {
		total += child.tally(pass)
	}
	return total
}

// split returns the names that lead to path. A relative path starts at the root too.
func split(path string) []string {
	path = filepath.ToSlash(filepath.Clean(path[len(filepath.VolumeName(path)):]))
	if path == "." || path == "/" {
		return nil
	}
	return strings.Split(strings.TrimPrefix(path, "/"), "/")
}

// find follows a path as p would. If only the last name fails, it still returns that name and its directory.
func (f *FS) find(p *process, path string) (dir *node, name string, n *node, err error) {
	dir, name, n = f.root, ".", f.root
	for _, name = range split(path) {
		if err != nil {
			return nil, "", nil, err
		}
		if dir = n; !dir.isDir() {
			return nil, "", nil, syscall.ENOTDIR
		}
		n, err = p.search(dir, name)
	}
	return dir, name, n, err
}

// edit changes a directory if its mode allows, and notes what a power cut may undo.
func (f *FS) edit(dir *node, edit entries) error {
	if err := f.check(dir, mayWrite|maySearch); err != nil {
		return err
	}
	dir.entries.apply(edit)
	dir.unsynced = append(dir.unsynced, edit)
	return nil
}

// add gives a new node its name.
func (f *FS) add(dir *node, name string, n *node) error {
	if err := f.checkCanAdd(dir, name); err != nil {
		return err
	}
	if f.freeBytes() == 0 {
		return syscall.ENOSPC
	}
	return f.edit(dir, entries{name: n})
}

func (f *FS) checkCanAdd(dir *node, name string) error {
	if _, err := f.search(dir, name); err == nil {
		return fs.ErrExist
	}
	if dir.removed {
		return fs.ErrNotExist
	}
	return f.check(dir, mayWrite|maySearch)
}
