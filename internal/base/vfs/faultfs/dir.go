package faultfs

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/siftkv/sift/internal/base/vfs"
)

// dir implements [vfs.Dir].
type dir struct{ *handle }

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

// ask is [dir.on] for an operation with a result, which a failure withholds.
func ask[T any](d *dir, kind Kind, name string, run func() (T, error)) (T, error) {
	var result, none T
	err := d.on(kind, name, func() (err error) {
		result, err = run()
		return err
	})
	if err != nil {
		return none, err
	}
	return result, nil
}

func (d *dir) newHandle(name string, n *node, held holding) *handle {
	return d.fs.register(&handle{fs: d.fs, dir: d, path: d.pathOf(name), node: n, held: held})
}

func (d *dir) List() ([]string, error) {
	return ask(d, List, ".", func() ([]string, error) {
		if d.node.removed {
			return nil, fs.ErrNotExist
		}
		return d.node.names(), errors.Join(d.fs.checkFreeDescriptor(), d.fs.check(d.node, mayRead|maySearch))
	})
}

func (d *dir) Sync() error {
	return d.on(SyncDir, ".", func() error {
		d.node.settle(d.node.contents)
		return nil
	})
}

func (d *dir) FreeBytes() (int64, error) {
	return ask(d, Stat, ".", func() (int64, error) { return d.fs.freeBytes(), nil })
}

func (d *dir) Access(name string) (vfs.Access, error) {
	return ask(d, Stat, name, func() (vfs.Access, error) {
		n, err := d.fs.search(d.node, name)
		if err != nil {
			return vfs.Access{}, err
		}
		return n.access, nil
	})
}

func (d *dir) SetAccess(a vfs.Access) error {
	return d.on(Chmod, ".", func() error { return d.fs.setAccess(d.node, a) })
}

// openFile finds a file as opening it would.
func (d *dir) openFile(name string, want fs.FileMode) (*node, error) {
	n, err := d.fs.searchFile(d.node, name)
	if err = cmp.Or(d.fs.checkFreeDescriptor(), err); err != nil {
		return nil, err
	}
	return n, d.fs.check(n, want)
}

func (d *dir) createFile(name string, a vfs.Access) (*node, error) {
	n := &node{access: d.fs.newAccess(a.CreationMode())}
	if err := cmp.Or(d.fs.checkFreeDescriptor(), d.fs.checkCanAdd(d.node, name), d.fs.setAccess(n, a)); err != nil {
		return nil, err
	}
	return n, d.fs.add(d.node, name, n)
}

type lockMode int

const (
	ignoredLock lockMode = iota + 1
	sharedLock
	exclusiveLock
)

func (m lockMode) excludes(other lockMode) bool {
	return min(m, other) >= sharedLock && max(m, other) == exclusiveLock
}

// locks reports whether h is the lock that an open directory has taken.
func (h *handle) locks(dir *handle) bool { return h.lock != 0 && h.dir.handle == dir }

func (d *dir) isLocked() bool {
	return d.fs.count(func(h *handle) bool { return h.locks(d.handle) }) > 0
}

func (d *dir) Lock(a vfs.Access) error { return d.takeLock(Lock, exclusiveLock, a) }
func (d *dir) LockShared() error       { return d.takeLock(LockShared, sharedLock, vfs.Access{}) }

// takeLock locks both the directory and its lock file.
func (d *dir) takeLock(kind Kind, mode lockMode, a vfs.Access) error {
	return d.on(kind, vfs.LockName, func() error {
		if d.fs.ignoresLocks {
			mode = ignoredLock
		}
		taken := func(n *node) bool {
			return d.fs.count(func(h *handle) bool { return h.lock.excludes(mode) && (h.node == n || h.dir.node == n) }) > 0
		}
		if d.isLocked() || taken(d.node) {
			return vfs.ErrLocked
		}
		n, err := d.openFile(vfs.LockName, mayRead)
		switch missing := errors.Is(err, fs.ErrNotExist); {
		case kind == Lock && missing:
			n, err = d.createFile(vfs.LockName, a)
		case kind == LockShared && (missing || errors.Is(err, fs.ErrPermission)):
			n, err = &node{}, nil
		}
		if err != nil {
			return err
		}
		if taken(n) {
			return vfs.ErrLocked
		}
		d.newHandle(vfs.LockName, n, byDescriptor).lock = mode
		return nil
	})
}

func (d *dir) Create(name string, a vfs.Access) (vfs.File, error) { return d.create(name, a, false) }

// CreateLog makes a file that grows by steps, so zeros follow its data.
func (d *dir) CreateLog(name string, a vfs.Access) (vfs.File, error) { return d.create(name, a, true) }

func (d *dir) create(name string, a vfs.Access, reserves bool) (vfs.File, error) {
	return ask(d, Create, name, func() (vfs.File, error) {
		n, err := d.createFile(name, a)
		if err != nil {
			return nil, err
		}
		return &writer{handle: d.newHandle(name, n, byDescriptor), reserves: reserves}, nil
	})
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
		n.truncate(int(min(size, int64(len(n.bytes)))))
		n.allocated = size - int64(len(n.bytes))
		return nil
	})
}

// Rewrite is a Write and then a Sync.
func (d *dir) Rewrite(name string) error {
	n, err := ask(d, Write, name, func() (*node, error) {
		n, err := d.openFile(name, mayRead|mayWrite)
		if err == nil {
			n.markDirty(0, len(n.bytes))
		}
		return n, err
	})
	if err != nil {
		return err
	}
	return d.fs.do(Sync, d.pathOf(name), n.sync)
}

func (d *dir) Open(name string) (vfs.Reader, error) { return d.open(name, byDescriptor) }
func (d *dir) Map(name string) (vfs.Reader, error)  { return d.open(name, byMapping) }

func (d *dir) open(name string, held holding) (vfs.Reader, error) {
	return ask(d, Open, name, func() (vfs.Reader, error) {
		n, err := d.openFile(name, mayRead)
		if err != nil {
			return nil, err
		}
		if held == byMapping && d.fs.refusesMappings {
			held = d.holdingWithoutMapping()
		}
		return &reader{handle: d.newHandle(name, n, held), name: name, size: n.size()}, nil
	})
}

func (d *dir) holdingWithoutMapping() holding {
	tables := d.fs.count(func(h *handle) bool { return h.held == byTableDescriptor })
	if limit := d.fs.descriptorLimit; d.isLocked() && limit >= 0 && tables >= limit/2 {
		return byName
	}
	return byTableDescriptor
}

func (d *dir) Remove(name string) error {
	return d.on(Remove, name, func() error {
		n, err := d.fs.searchFile(d.node, name)
		if err != nil {
			return err
		}
		if d.fs.windows && d.fs.holds(n, byMapping) {
			return ErrInUse
		}
		return d.fs.edit(d.node, entries{name: nil})
	})
}

func (d *dir) Rename(from, to string) error {
	return d.on(Rename, from, func() error {
		n, err := d.fs.search(d.node, from)
		if err = cmp.Or(err, d.fs.checkCanAdd(d.node, to)); err != nil {
			return err
		}
		return d.fs.edit(d.node, entries{to: n, from: nil})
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
		n, err := d.fs.searchFile(source.node, name)
		if err = cmp.Or(err, d.fs.checkCanAdd(d.node, name)); err != nil {
			return err
		}
		return d.fs.edit(d.node, entries{name: n})
	})
}
