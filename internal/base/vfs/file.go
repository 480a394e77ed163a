package vfs

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
)

// osFile writes with plain system calls.
type osFile struct {
	*os.File
	dir  *osDir
	info fs.FileInfo // as of its creation, for its identity
}

func (d *osDir) create(name string, a Access) (*osFile, error) {
	// A shared mapping needs a descriptor that can read too.
	f, err := d.openFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, a.CreationMode())
	if err != nil {
		return nil, d.fail("create", name, err)
	}
	info, err := f.Stat()
	if err == nil {
		err = setAccess(f, a)
	}
	if err != nil {
		return nil, errors.Join(d.fail("create", name, err), f.Close(), d.Remove(name))
	}
	return &osFile{File: f, dir: d, info: info}, nil
}

func (d *osDir) Create(name string, a Access) (File, error) {
	f, err := d.create(name, a)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (d *osDir) CreateLog(name string, a Access) (File, error) {
	f, err := d.create(name, a)
	if err != nil {
		return nil, err
	}
	return newLog(f), nil
}

func (f *osFile) Append(p []byte) error {
	_, err := f.Write(p)
	return err
}

func (f *osFile) Sync() error             { return syncData(f.File) }
func (f *osFile) SyncBeside() error       { return f.Sync() }
func (f *osFile) Named(name string) error { return f.dir.named(name, f.info) }

func (f *osFile) Truncate(size int64) error {
	if err := f.checkSize(size); err != nil {
		return err
	}
	if err := f.File.Truncate(size); err != nil {
		return err
	}
	_, err := f.Seek(size, io.SeekStart)
	return err
}

// checkSize notices a file that was truncated under us. Growing it again would
// hide the loss behind zeros.
func (f *osFile) checkSize(atLeast int64) error {
	size, err := f.Seek(0, io.SeekEnd)
	if err == nil && size < atLeast {
		return pathError("write", f.Name(), errFault)
	}
	return err
}

func (d *osDir) Rewrite(name string) error {
	f, info, err := d.open(name, os.O_RDWR)
	if err != nil {
		return err
	}
	return errors.Join(writeAndSync(f, 0, io.NewSectionReader(f, 0, info.Size())), f.Close())
}

func writeAndSync(f *os.File, off int64, data io.Reader) error {
	if _, err := io.Copy(io.NewOffsetWriter(f, off), data); err != nil {
		return err
	}
	return syncData(f)
}

func (d *osDir) Allocate(name string, size int64, a Access) error {
	info, err := d.root.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return d.allocateNew(name, size, a)
	}
	if err == nil && !info.Mode().IsRegular() {
		err = errNotRegular // never truncate what a symbolic link leads to
	}
	if err != nil {
		return d.fail("allocate", name, err)
	}
	f, err := d.root.OpenFile(name, os.O_RDWR, 0)
	if err == nil {
		defer f.Close()
		err = resize(f, info, size)
	}
	return d.fail("allocate", name, err)
}

func (d *osDir) allocateNew(name string, size int64, a Access) error {
	f, err := d.create(name, a)
	if err != nil {
		if size == 0 && IsFull(err) {
			return nil // no file holds as little as an empty one
		}
		return err
	}
	defer f.Close()
	return d.fail("allocate", name, resize(f.File, f.info, size))
}

// resize makes a file hold size bytes of the disk, or as many as before.
func resize(f *os.File, before fs.FileInfo, size int64) error {
	held := before.Size()
	if size < held {
		return f.Truncate(size)
	}
	if isSparse(before) {
		held = 0 // as in a copy of the store
	}
	if size == held {
		return nil
	}
	err := reserve(f, held, size-held)
	if errors.Is(err, errors.ErrUnsupported) {
		// A file system that compresses would find no need to store zeros.
		err = writeAndSync(f, held, io.LimitReader(rand.Reader, size-held))
	}
	if err != nil {
		_ = f.Truncate(before.Size()) // err says more
	}
	return err
}
