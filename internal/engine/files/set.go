// Package files keeps a store's table files open for as long as any reader needs them,
// arranges them in trees of runs, and deletes the files that nothing needs any more.
package files

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cache"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/sstable"
)

// File is an open table file.
type File struct {
	counters [base.Stripes]Counters
	*sstable.Reader
	// Handle is the open file, which outlives its name.
	Handle vfs.Reader
	num    base.FileNum
	trees  int // guarded by Set.mu
}

// Counters is one stripe of what reads have done with a file.
type Counters struct {
	Negatives, FalsePositives atomic.Int64
	Seeks, BlocksScanned      atomic.Int64
	_                         [32]byte // to fill a cache line
}

// Counters returns one stripe.
func (f *File) Counters(s base.Stripe) *Counters { return &f.counters[s%base.Stripes] }

// Reads is the sum of a file's Counters.
type Reads struct{ Negatives, FalsePositives, Seeks, BlocksScanned int64 }

// Reads adds up the stripes.
func (f *File) Reads() (sum Reads) {
	for i := range f.counters {
		c := &f.counters[i]
		sum.Negatives += c.Negatives.Load()
		sum.FalsePositives += c.FalsePositives.Load()
		sum.Seeks += c.Seeks.Load()
		sum.BlocksScanned += c.BlocksScanned.Load()
	}
	return sum
}

// Set is the open tables of one directory.
type Set struct {
	fs    vfs.FS
	dir   string
	cache *cache.Cache

	sweeping sync.Mutex // so that Sweep returns only when earlier work is done

	mu     sync.Mutex // never held across I/O
	open   map[base.FileNum]*File
	unused []*File  // to close and remove
	litter []string // names to remove
	frozen bool
}

// NewSet returns an empty set.
func NewSet(fs vfs.FS, dir string, c *cache.Cache) *Set {
	return &Set{fs: fs, dir: dir, cache: c, open: map[base.FileNum]*File{}}
}

// acquire returns t's file for one more tree, opening it if need be. Calls must not overlap.
func (s *Set) acquire(t *compaction.Table) (*File, error) {
	s.mu.Lock()
	f := s.open[t.File]
	if f != nil {
		f.trees++
	}
	s.mu.Unlock()
	if f != nil {
		return f, nil
	}
	path := filepath.Join(s.dir, base.TableFile.Name(t.File))
	handle, err := s.fs.Map(path)
	if err != nil {
		return nil, Missing(path, err)
	}
	if size := handle.Size(); size != t.FileBytes {
		reason := fmt.Sprintf("the file has %d bytes, and the manifest says %d", size, t.FileBytes)
		return nil, errors.Join(base.Corrupt(path, min(size, t.FileBytes), reason), handle.Close())
	}
	f = &File{Reader: sstable.NewReader(handle, path, t.Identity, s.cache), Handle: handle, num: t.File, trees: 1}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[t.File] = f
	return f, nil
}

// Missing turns the absence of a file that the manifest names into corruption.
func Missing(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return base.Corrupt(path, 0, "the manifest names this file, but it is missing")
	}
	return err
}

// release takes files from a tree. Those that no tree has are left for Sweep if they
// are obsolete, so that a reader never waits for the disk; others are closed at once.
func (s *Set) release(files []*File, obsolete bool) {
	var closing []*File
	s.mu.Lock()
	for _, f := range files {
		if f.trees--; f.trees > 0 {
			continue
		}
		delete(s.open, f.num)
		if obsolete && !s.frozen {
			s.unused = append(s.unused, f)
		} else {
			closing = append(closing, f)
		}
	}
	s.mu.Unlock()
	closeAll(closing)
}

func closeAll(files []*File) {
	for _, f := range files {
		_ = f.Close() // It was only read, so nothing is lost.
	}
}

// Discard leaves a closed file of any kind for Sweep to remove.
func (s *Set) Discard(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.litter = append(s.litter, name)
}

// Sweep removes the files that nothing needs. Those that cannot go yet, as on Windows
// while another process reads them, wait for the next call.
func (s *Set) Sweep() {
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	s.mu.Lock()
	unused, litter, frozen := s.unused, s.litter, s.frozen
	s.unused, s.litter = nil, nil
	s.mu.Unlock()

	closeAll(unused)
	if frozen {
		return
	}
	for _, f := range unused {
		litter = append(litter, base.TableFile.Name(f.num))
	}
	for _, name := range litter {
		if err := s.fs.Remove(filepath.Join(s.dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			s.Discard(name)
		}
	}
}

// Freeze ends all removal, for a store that has failed or is closing. The next Open
// removes what is left.
func (s *Set) Freeze() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.frozen = true
}

// Bytes returns the size of the files that any tree holds.
func (s *Set) Bytes() (total int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.open {
		total += f.Handle.Size()
	}
	return total
}
