package faultfs

import (
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/siftkv/sift/internal/base/vfs"
)

// dir implements [vfs.Dir].
type dir struct {
	*handle
	unlock func() // nil unless it is locked
}

func (d *dir) Path() string { return d.path }

func (d *dir) pathOf(name string) string {
	if name == "." {
		return d.path
	}
	return filepath.Join(d.path, name)
}

// on runs an operation on one of the directory's names.
func (d *dir) on(kind Kind, name string, run func() error) error {
	return d.fs.do(kind, d.pathOf(name), atomically(func() error {
		if d.closed {
			return fs.ErrClosed
		}
		return run()
	}))
}

func (d *dir) Close() error {
	d.fs.set(func() {
		if d.unlock != nil {
			d.unlock()
			d.unlock = nil
		}
	})
	return d.handle.Close()
}

func (d *dir) List() (names []string, err error) {
	err = d.on(List, ".", func() error {
		if d.node.links == 0 {
			return fs.ErrNotExist
		}
		names = d.node.names()
		return errors.Join(d.fs.checkFreeDescriptor(), d.fs.check(d.node, mayRead|maySearch))
	})
	if err != nil {
		return nil, err
	}
	return names, nil
}

func (d *dir) Sync() error {
	return d.on(SyncDir, ".", func() error {
		d.node.syncEntries()
		return nil
	})
}

func (d *dir) FreeBytes() (n int64, err error) {
	err = d.on(Stat, ".", func() error {
		n = d.fs.freeBytes()
		return nil
	})
	return n, err
}

func (d *dir) Access(name string) (a vfs.Access, err error) {
	err = d.on(Stat, name, func() error {
		n, err := d.fs.search(d.node, name)
		if err == nil {
			a = n.access
		}
		return err
	})
	return a, err
}

func (d *dir) SetAccess(a vfs.Access) error {
	return d.on(Chmod, ".", func() error { return d.fs.setAccess(d.node, a) })
}

// openFile finds a file as opening it would.
func (d *dir) openFile(name string, want fs.FileMode) (*node, error) {
	if err := d.fs.checkFreeDescriptor(); err != nil {
		return nil, err
	}
	n, err := d.fs.search(d.node, name)
	if err != nil {
		return nil, err
	}
	if n.isDir() {
		return nil, syscall.EISDIR
	}
	return n, d.fs.check(n, want)
}

func (d *dir) createFile(name string, a vfs.Access) (*node, error) {
	if err := d.fs.checkFreeDescriptor(); err != nil {
		return nil, err
	}
	if err := d.fs.checkCanAdd(d.node, name); err != nil {
		return nil, err
	}
	n := &node{access: d.fs.newAccess(a.CreationMode())}
	if err := d.fs.setAccess(n, a); err != nil {
		return nil, err
	}
	return n, d.fs.add(d.node, name, n)
}

func (d *dir) Lock(a vfs.Access) error {
	return d.lock(Lock, -1, func() (*node, error) {
		n, err := d.openFile(vfs.LockName, mayRead)
		if errors.Is(err, fs.ErrNotExist) {
			return d.createFile(vfs.LockName, a)
		}
		return n, err
	})
}

func (d *dir) LockShared() error {
	return d.lock(LockShared, +1, func() (*node, error) {
		n, err := d.openFile(vfs.LockName, mayRead)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			return &node{}, nil
		}
		return n, err
	})
}

// lock adds step to the lockers of the directory and of its lock file.
func (d *dir) lock(kind Kind, step int, lockFile func() (*node, error)) error {
	var file *handle
	err := d.on(kind, vfs.LockName, func() error {
		if d.fs.ignoresLocks {
			step = 0
		}
		taken := func(n *node) bool { return step < 0 && n.lockers != 0 || step > 0 && n.lockers < 0 }
		if d.unlock != nil || taken(d.node) {
			return vfs.ErrLocked
		}
		n, err := lockFile()
		if err != nil {
			return err
		}
		if taken(n) {
			return vfs.ErrLocked
		}
		file = d.fs.newHandle(d.pathOf(vfs.LockName), n, byDescriptor)
		d.node.lockers += step
		n.lockers += step
		d.unlock = func() {
			d.node.lockers -= step
			n.lockers -= step
			_ = file.release()
		}
		return nil
	})
	if err != nil && file != nil { // an injected failure holds no lock
		d.fs.set(func() {
			d.unlock()
			d.unlock = nil
		})
	}
	return err
}

func (d *dir) Create(name string, a vfs.Access) (vfs.File, error) { return d.create(name, a, false) }

// CreateLog makes a file that grows by steps, so zeros follow its data.
func (d *dir) CreateLog(name string, a vfs.Access) (vfs.File, error) { return d.create(name, a, true) }

func (d *dir) create(name string, a vfs.Access, reserves bool) (vfs.File, error) {
	var h *handle
	err := d.on(Create, name, func() error {
		n, err := d.createFile(name, a)
		if err == nil {
			h = d.fs.newHandle(d.pathOf(name), n, byDescriptor)
		}
		return err
	})
	if err != nil {
		h.abandon()
		return nil, err
	}
	return &writer{handle: h, dir: d, reserves: reserves}, nil
}

func (d *dir) Allocate(name string, size int64, a vfs.Access) error {
	return d.on(Allocate, name, func() error {
		n, err := d.openFile(name, mayRead|mayWrite)
		if errors.Is(err, fs.ErrNotExist) {
			if n, err = d.createFile(name, a); size == 0 && vfs.IsFull(err) {
				return nil
			}
		}
		if err != nil {
			return err
		}
		if size-n.size() > d.fs.freeBytes() {
			return syscall.ENOSPC
		}
		d.fs.update(n, func() {
			n.truncate(int(min(size, int64(len(n.bytes)))))
			n.allocated = size - int64(len(n.bytes))
		})
		return nil
	})
}

// Rewrite is a Write and then a Sync.
func (d *dir) Rewrite(name string) error {
	var n *node
	err := d.on(Write, name, func() (err error) {
		if n, err = d.openFile(name, mayRead|mayWrite); err == nil {
			n.markDirty(0, len(n.bytes))
		}
		return err
	})
	if err != nil {
		return err
	}
	return d.fs.do(Sync, d.pathOf(name), n.sync)
}

func (d *dir) Open(name string) (vfs.Reader, error) {
	return d.open(name, func() holding { return byDescriptor })
}

func (d *dir) Map(name string) (vfs.Reader, error) {
	return d.open(name, func() holding {
		switch f := d.fs; {
		case !f.refusesMappings:
			return byMapping
		case d.unlock != nil && f.descriptorLimit >= 0 && f.tableDescriptors >= f.descriptorLimit/2:
			return byName
		}
		return byTableDescriptor
	})
}

func (d *dir) open(name string, how func() holding) (vfs.Reader, error) {
	r := &reader{dir: d, name: name}
	err := d.on(Open, name, func() error {
		n, err := d.openFile(name, mayRead)
		if err == nil {
			r.handle, r.size = d.fs.newHandle(d.pathOf(name), n, how()), n.size()
		}
		return err
	})
	if err != nil {
		r.abandon()
		return nil, err
	}
	return r, nil
}

func (d *dir) Remove(name string) error {
	return d.on(Remove, name, func() error {
		n, err := d.fs.search(d.node, name)
		switch {
		case err != nil:
			return err
		case n.isDir():
			return syscall.EISDIR
		case d.fs.windows && n.mappings > 0:
			return ErrInUse
		}
		return d.fs.remove(d.node, name)
	})
}

func (d *dir) Rename(from, to string) error {
	return d.on(Rename, from, func() error {
		n, err := d.fs.search(d.node, from)
		if err != nil {
			return err
		}
		if err = d.fs.checkCanAdd(d.node, to); err == nil {
			d.fs.edit(d.node, dirEntry{to, n}, dirEntry{from, nil})
		}
		return err
	})
}

func (d *dir) Link(from vfs.Dir, name string) error {
	return d.on(Link, name, func() error {
		source, ok := from.(*dir)
		switch {
		case d.fs.windows:
			return errors.ErrUnsupported
		case !ok || source.fs != d.fs:
			return syscall.EXDEV
		}
		n, err := d.fs.search(source.node, name)
		if err != nil {
			return err
		}
		if n.isDir() {
			return syscall.EPERM
		}
		if err = d.fs.checkCanAdd(d.node, name); err == nil {
			d.fs.edit(d.node, dirEntry{name, n})
		}
		return err
	})
}
