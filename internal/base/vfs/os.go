package vfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/gofrs/flock"
)

// OS is the operating system's file system.
var OS FS = osFS{}

var errNotRegular = errors.New("not a regular file")

type osFS struct{}

func (osFS) Mkdir(path string, mode fs.FileMode) error { return os.Mkdir(path, mode) }
func (osFS) RemoveDir(path string) error               { return pathError("remove", path, syscall.Rmdir(path)) }

func (osFS) OpenDir(path string) (Dir, error) {
	// OpenRoot would wait for ever on a FIFO.
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return nil, pathError("open", path, syscall.ENOTDIR)
	}
	root, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	self, err := root.Open(".")
	if err != nil {
		return nil, errors.Join(pathError("open", path, err), root.Close())
	}
	d := &osDir{root: root, self: self}
	d.selfUsers.Store(1)
	return d, nil
}

type osDir struct {
	root *os.Root

	self      *os.File     // the same directory, for the calls that os.Root lacks
	selfUsers atomic.Int64 // the Dir until it is closed, and each reopeningReader

	mu       sync.Mutex
	closed   bool
	locked   bool
	lockFile *flock.Flock // nil under a shared lock that found no file
}

func (d *osDir) Path() string { return d.root.Name() }

func (d *osDir) pathOf(name string) string {
	if name == "." {
		return d.Path()
	}
	return filepath.Join(d.Path(), name)
}

func (d *osDir) fail(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return pathError(op, d.pathOf(name), err)
}

func (d *osDir) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return d.fail("close", ".", fs.ErrClosed)
	}
	d.closed = true
	return errors.Join(d.unlock(), d.root.Close(), d.releaseSelf())
}

func (d *osDir) releaseSelf() error {
	if d.selfUsers.Add(-1) > 0 {
		return nil
	}
	return d.self.Close()
}

func (d *osDir) List() ([]string, error) {
	f, err := d.root.Open(".")
	if err != nil {
		return nil, d.fail("open", ".", err)
	}
	defer f.Close()
	names, err := f.Readdirnames(0)
	slices.Sort(names)
	return names, d.fail("list", ".", err)
}

func (d *osDir) FreeBytes() (int64, error) {
	n, err := freeBytes(d.self)
	return n, d.fail("statfs", ".", err)
}

func (d *osDir) SetAccess(a Access) error { return d.fail("chmod", ".", setAccess(d.self, a)) }
func (d *osDir) Remove(name string) error {
	if name == LockName && runtime.GOOS == "windows" { // which removes no file that is locked
		d.mu.Lock()
		_ = d.unlock() // The removal will tell.
		d.mu.Unlock()
	}
	return d.fail("remove", name, d.root.Remove(name))
}

func (d *osDir) Rename(from, to string) error {
	if _, err := d.root.Lstat(to); err == nil {
		return d.fail("rename", to, fs.ErrExist)
	}
	return d.fail("rename", from, d.root.Rename(from, to))
}

// open opens a regular file that exists.
func (d *osDir) open(name string, flag int) (*os.File, fs.FileInfo, error) {
	f, err := d.openFile(name, flag, 0)
	if err != nil {
		return nil, nil, d.fail("open", name, err)
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = d.fail("open", name, errNotRegular)
	}
	if err != nil {
		return nil, nil, errors.Join(err, f.Close())
	}
	return f, info, nil
}

// named returns ErrGone unless name leads to a file.
func (d *osDir) named(name string, file fs.FileInfo) error {
	same, err := d.leadsTo(name, file)
	if err == nil && !same || err != nil && isAny(err, fs.ErrNotExist, syscall.ESTALE) {
		err = ErrGone
	}
	return d.fail("stat", name, err)
}
