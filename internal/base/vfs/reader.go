package vfs

import (
	"errors"
	"io/fs"
	"os"
	"sync/atomic"
)

// tableDescriptors counts the descriptors that the process holds for files that Map could not map.
var tableDescriptors atomic.Int64

func (d *osDir) Open(name string) (Reader, error) {
	f, info, err := d.open(name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	return &plainReader{File: f, size: info.Size()}, nil
}

func (d *osDir) Map(name string) (Reader, error) {
	f, info, err := d.open(name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	r := d.mapFile(name, f, info.Size())
	if r == nil && tableDescriptors.Load() >= descriptorLimit()/2 {
		r = d.reopenForEachRead(name, info)
	}
	if r == nil {
		tableDescriptors.Add(1)
		return &plainReader{File: f, size: info.Size(), counted: true}, nil
	}
	_ = f.Close() // nothing was written
	return r, nil
}

// plainReader reads with plain system calls.
type plainReader struct {
	*os.File
	size    int64
	counted bool // in tableDescriptors
}

func (r *plainReader) Size() int64 { return r.size }

// Prefetch leaves it to the kernel, which reads ahead of plain reads by itself.
func (r *plainReader) Prefetch(_, _ int64) {}

func (r *plainReader) Close() error {
	if r.counted {
		r.counted = false
		tableDescriptors.Add(-1)
	}
	return r.File.Close()
}

// reopeningReader holds no descriptor between reads.
type reopeningReader struct {
	dir    *osDir
	name   string
	info   fs.FileInfo
	closed bool
}

// reopenForEachRead returns nil unless d is locked, for another writer could remove the file.
func (d *osDir) reopenForEachRead(name string, info fs.FileInfo) Reader {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.locked {
		return nil
	}
	d.selfUsers.Add(1)
	return &reopeningReader{dir: d, name: name, info: info}
}

func (r *reopeningReader) Size() int64         { return r.info.Size() }
func (r *reopeningReader) Prefetch(_, _ int64) {}

func (r *reopeningReader) ReadAt(p []byte, off int64) (int, error) {
	if r.closed {
		return 0, r.dir.fail("read", r.name, fs.ErrClosed)
	}
	f, info, err := r.dir.open(r.name, os.O_RDONLY)
	if err == nil {
		defer f.Close()
	}
	if errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(info, r.info) {
		err = ErrGone
	}
	if err != nil {
		return 0, r.dir.fail("read", r.name, err)
	}
	return f.ReadAt(p, off)
}

func (r *reopeningReader) Close() error {
	if r.closed {
		return nil
	}
	r.closed = true
	return r.dir.releaseSelf()
}
