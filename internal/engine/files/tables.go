package files

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cache"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/sstable"
)

// Table is an open table file.
type Table struct {
	counters [base.Stripes]Counters
	*sstable.Reader
	owner *Tables
}

// Counters is one stripe of what reads have done with a table.
type Counters struct {
	Negatives, FalsePositives     atomic.Int64
	Seeks, BlocksScanned, Skipped atomic.Int64
	_                             [24]byte // to fill a cache line
}

// Counters returns one stripe, for a reader to add to.
func (t *Table) Counters(s base.Stripe) *Counters {
	t.owner.Bell.Ring()
	return &t.counters[s%base.Stripes]
}

// Reads adds up the stripes.
func (t *Table) Reads() (sum compaction.Debt) {
	for i := range t.counters {
		c := &t.counters[i]
		sum.Negatives += c.Negatives.Load()
		sum.FalsePositives += c.FalsePositives.Load()
		sum.Seeks += c.Seeks.Load()
		sum.BlocksScanned += c.BlocksScanned.Load()
		sum.Skipped += c.Skipped.Load()
	}
	return sum
}

// Tables keeps a directory's tables and value files open for as long as any tree holds them.
type Tables struct {
	// Bell rings when reads may have made a merge due.
	Bell base.Bell

	dir     vfs.Dir
	keys    *base.Keys
	cache   *cache.Cache
	discard func(name string, file io.Closer) // takes a file that its last user has released

	mu   sync.Mutex // never held across I/O
	open map[fileID]*openFile
}

// openFile is a file that trees share. A live log has no handle until OpenLog.
type openFile struct {
	Stored
	owner *Tables
	table *Table     // for a table
	value *ValueFile // for any other file
	users int        // guarded by Tables.mu
}

// NewTables returns an empty set that only reads the directory. The cache may be nil.
func NewTables(dir vfs.Dir, keys *base.Keys, c *cache.Cache) *Tables {
	return &Tables{dir: dir, keys: keys, cache: c, discard: closeOnly, open: map[fileID]*openFile{}}
}

func closeOnly(_ string, file io.Closer) { _ = file.Close() } // It was only read, so nothing is lost.

// acquire starts one use of a file, and opens it if there is no other.
func (s *Tables) acquire(file Stored) (*openFile, error) {
	s.mu.Lock()
	f := s.open[file.fileID]
	if f != nil {
		f.users++
	}
	s.mu.Unlock()
	if f != nil {
		return f, nil
	}
	f = &openFile{Stored: file, owner: s, users: 1}
	if f.Path = PathOf(s.dir, f.Kind, f.Num); !f.LiveLog {
		if err := f.mapWhole(); err != nil {
			return nil, err
		}
	}
	if f.Kind == base.TableFile {
		f.table = &Table{Reader: sstable.NewReader(f.handle, f.Path, f.Identity, s.keys, s.cache), owner: s}
	} else {
		f.value = &ValueFile{openFile: f}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[f.fileID] = f
	return f, nil
}

func (f *openFile) mapWhole() (err error) {
	if f.handle, err = f.owner.dir.Map(f.Name()); err != nil {
		return missing(f.Path, err)
	}
	if size := f.handle.Size(); size != f.Bytes {
		reason := fmt.Sprintf("the file has %d bytes, and the manifest says %d", size, f.Bytes)
		return errors.Join(base.Corrupt(f.Path, min(size, f.Bytes), reason), f.handle.Close())
	}
	return nil
}

// release ends one use of the file, and passes it to last if there is no other.
func (f *openFile) release(last func(string, io.Closer)) {
	f.owner.mu.Lock()
	f.users--
	unused := f.users == 0
	if unused {
		delete(f.owner.open, f.fileID)
	}
	f.owner.mu.Unlock()
	switch {
	case unused && f.table != nil:
		last(f.Name(), f.table.Reader)
	case unused && !f.LiveLog:
		last(f.Name(), f.handle)
	case unused && f.handle != nil: // A live log's name is not the readers' to remove.
		closeOnly("", f.handle)
	}
}

// Bytes returns the size of the files that any tree holds.
func (s *Tables) Bytes() (total int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.open {
		total += f.Bytes
	}
	return total
}
