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

// Map does not map, as mapped pages could not be evicted to count device bytes.
func (fs *countingFS) Map(path string) (vfs.Reader, error) {
	r, err := fs.Open(path)
	if err != nil {
		return nil, err
	}
	return countingReader{r, fs}, nil
}

func (fs *countingFS) Create(path string) (vfs.File, error) {
	f, err := fs.FS.Create(path)
	if err != nil || filepath.Ext(path) != ".sst" {
		return f, err
	}
	return gatedFile{f, fs}, nil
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
