package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"syscall"

	"github.com/gofrs/flock"
)

// OS is the operating system's file system.
var OS FS = osFS{}

// The umask narrows these.
const (
	filePerm = 0o666
	dirPerm  = 0o777
)

type osFS struct{}

func create(path string) (osFile, error) {
	// A shared mapping needs a descriptor that can read too.
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, filePerm)
	return osFile{f}, err
}

func (osFS) Create(path string) (File, error) {
	f, err := create(path)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (osFS) CreateLog(path string) (Log, error) {
	f, err := create(path)
	if err != nil {
		return nil, err
	}
	return newLog(f), nil
}

func open(path string) (*osReader, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && info.IsDir() {
		err = &fs.PathError{Op: "open", Path: path, Err: syscall.EISDIR}
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &osReader{File: f, size: info.Size()}, nil
}

func (osFS) Open(path string) (Reader, error) {
	r, err := open(path)
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (osFS) Map(path string) (Reader, error) {
	r, err := open(path)
	if err != nil {
		return nil, err
	}
	return mapIfPossible(r), nil
}

func (osFS) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	return names, nil
}

func (osFS) Mkdir(dir string) error   { return os.Mkdir(dir, dirPerm) }
func (osFS) Remove(path string) error { return os.Remove(path) }

func (osFS) Link(from, to string) error {
	if runtime.GOOS == "windows" {
		// There an open file cannot be removed by any of its names, so two stores that
		// shared one would be in each other's way.
		return &os.LinkError{Op: "link", Old: from, New: to, Err: errors.ErrUnsupported}
	}
	return os.Link(from, to)
}

func (osFS) Rename(from, to string) error {
	if _, err := os.Lstat(to); err == nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: fs.ErrExist}
	}
	return os.Rename(from, to)
}

func (osFS) SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // Windows cannot sync a directory
	}
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

func (osFS) Lock(path string) (io.Closer, error) {
	lock := flock.New(path, flock.SetPermissions(filePerm))
	held, err := lock.TryLock()
	if err == nil && !held {
		err = ErrLocked
	}
	if err != nil {
		return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return lock, nil
}

// osFile writes with plain system calls.
type osFile struct{ *os.File }

// osReader reads with plain system calls.
type osReader struct {
	*os.File
	size int64
}

func (r *osReader) Size() int64 { return r.size }

// Prefetch leaves it to the kernel, which reads ahead of plain reads by itself.
func (r *osReader) Prefetch(_, _ int64) {}
