package main

import (
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siftkv/sift/internal/base/vfs"
)

// countingFS counts the reads of a store's tables. It can also hold flushes and
// merges still, so that none of their reads is counted and the runs stay as they are.
type countingFS struct {
	vfs.FS
	reads, bytes atomic.Int64
	gate         sync.RWMutex // shared by each write to a table
}

func (fs *countingFS) OpenDir(path string) (vfs.Dir, error) {
	dir, err := fs.FS.OpenDir(path)
	if err != nil {
		return nil, err
	}
	return countingDir{dir, fs}, nil
}

type countingDir struct {
	vfs.Dir
	fs *countingFS
}

// Map does not map, as mapped pages could not be evicted to count device bytes.
func (d countingDir) Map(name string) (vfs.Reader, error) {
	r, err := d.Open(name)
	if err != nil {
		return nil, err
	}
	return countingReader{r, d.fs}, nil
}

func (d countingDir) Create(name string, access vfs.Access) (vfs.File, error) {
	f, err := d.Dir.Create(name, access)
	if err != nil || filepath.Ext(name) != ".sst" {
		return f, err
	}
	return gatedFile{f, d.fs}, nil
}

// hold stops background work at its next write to a table, until release is called.
func (fs *countingFS) hold() (release func()) {
	fs.gate.Lock()
	for last := int64(-1); last != fs.reads.Load(); time.Sleep(10 * time.Millisecond) {
		last = fs.reads.Load()
	}
	return fs.gate.Unlock
}

type countingReader struct {
	vfs.Reader
	fs *countingFS
}

func (r countingReader) ReadAt(p []byte, offset int64) (int, error) {
	r.fs.reads.Add(1)
	r.fs.bytes.Add(int64(len(p)))
	return r.Reader.ReadAt(p, offset)
}

type gatedFile struct {
	vfs.File
	fs *countingFS
}

func (f gatedFile) Write(p []byte) (int, error) {
	f.fs.gate.RLock()
	defer f.fs.gate.RUnlock()
	return f.File.Write(p)
}
