package faultfs

import (
	"bytes"
	"io/fs"
	"slices"
	"syscall"
)

// The methods here are the work of a test or of another program. They are not operations, so
// no fault, mode or limit touches them, and what they change is durable at once.

// superuser is who does that work.
var superuser process

// Files returns a copy of every file, by its slash-separated path from the root.
// The zeros of Allocate are left out.
func (f *FS) Files() map[string][]byte {
	f.mu.Lock()
	defer f.mu.Unlock()
	files := map[string][]byte{}
	f.root.walk("/", func(path string, n *node) {
		if !n.isDir() {
			files[path] = bytes.Clone(n.bytes)
		}
	})
	return files
}

// Overwrite replaces a file's bytes, under any open handles, or creates it.
func (f *FS) Overwrite(path string, data []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	dir, name, n, err := f.find(&superuser, path)
	switch {
	case dir == nil:
		return pathError(Write, path, err)
	case n == nil:
		n = &node{access: f.newAccess(0o666)}
		dir.setEntryDurably(name, n)
	case n.isDir():
		return pathError(Write, path, syscall.EISDIR)
	}
	n.settle(contents{bytes: bytes.Clone(data)})
	return nil
}

// RemoveAll removes a file, or a directory and all that it holds.
func (f *FS) RemoveAll(path string) error {
	return f.interfere(Remove, path, func(dir *node, name string, _ *node) error {
		dir.replace(name, nil)
		return nil
	})
}

// Rename moves a file or a directory. Whatever was at to is removed.
func (f *FS) Rename(from, to string) error {
	return f.interfere(Rename, from, func(dir *node, name string, n *node) error {
		src, dst := split(from), split(to)
		if shared := min(len(src), len(dst)); slices.Equal(src[:shared], dst[:shared]) {
			return syscall.EINVAL
		}
		toDir, toName, _, err := f.find(&superuser, to)
		if toDir == nil {
			return err
		}
		toDir.replace(toName, n)
		dir.setEntryDurably(name, nil)
		return nil
	})
}

// ReplaceByCopy removes a file or a directory, and puts a copy with the same modes and owners in its place.
func (f *FS) ReplaceByCopy(path string) error {
	return f.interfere(Create, path, func(dir *node, name string, n *node) error {
		duplicate := copier{}.node(n)
		duplicate.walk(path, func(_ string, n *node) { n.settle(n.contents) })
		dir.replace(name, duplicate)
		return nil
	})
}

// Chmod changes the mode of a file or a directory.
func (f *FS) Chmod(path string, mode fs.FileMode) error {
	return f.interfere(Chmod, path, func(_ *node, _ string, n *node) error {
		n.access.Mode = mode.Perm()
		return nil
	})
}

// Chown changes the owner of a file or a directory.
func (f *FS) Chown(path string, user, group int) error {
	return f.interfere(Chmod, path, func(_ *node, _ string, n *node) error {
		n.access.User, n.access.Group = user, group
		return nil
	})
}

// interfere changes what is at path. Only the root's mode and owner can change.
func (f *FS) interfere(kind Kind, path string, change func(dir *node, name string, n *node) error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	dir, name, n, err := f.find(&superuser, path)
	if err != nil {
		return pathError(kind, path, err)
	}
	if n == f.root && kind != Chmod {
		return pathError(kind, path, syscall.EBUSY)
	}
	return pathError(kind, path, change(dir, name, n))
}

// setEntryDurably leaves the directory's other names as unsynced as they were.
func (n *node) setEntryDurably(name string, child *node) {
	n.entries.apply(entries{name: child})
	n.stored.entries.apply(entries{name: child})
	for _, edit := range n.unsynced {
		delete(edit, name)
	}
}

// replace is setEntryDurably, after emptying any directory that has the name.
func (n *node) replace(name string, child *node) {
	if old := n.entries[name]; old != nil {
		old.removed = old.isDir()
		for inner := range old.entries {
			old.replace(inner, nil)
		}
	}
	n.setEntryDurably(name, child)
}
