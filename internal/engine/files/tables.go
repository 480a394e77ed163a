package files

import (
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
	// Handle is the open file, which outlives its name.
	Handle vfs.Reader
	bell   *base.Bell
	num    base.FileNum
	trees  int // guarded by Tables.mu
}

// Counters is one stripe of what reads have done with a table.
type Counters struct {
	Negatives, FalsePositives     atomic.Int64
	Seeks, BlocksScanned, Skipped atomic.Int64
	_                             [24]byte // to fill a cache line
}

// Counters returns one stripe, for a reader to add to.
func (t *Table) Counters(s base.Stripe) *Counters {
	t.bell.Ring()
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

	dir           vfs.Dir
	keys          *base.Keys
	cache         *cache.Cache
	discard       func(*Table)
	discardValues func(*ValueFile)

	mu     sync.Mutex // never held across I/O
	open   map[base.FileNum]*Table
	values map[valueKey]*ValueFile
}

// NewTables returns an empty set that only reads the directory. The cache may be nil.
func NewTables(dir vfs.Dir, keys *base.Keys, c *cache.Cache) *Tables {
	return &Tables{
		dir: dir, keys: keys, cache: c, discard: closeTable, discardValues: closeValues,
		open: map[base.FileNum]*Table{}, values: map[valueKey]*ValueFile{},
	}
}

func closeTable(t *Table) { _ = t.Close() } // It was only read, so nothing is lost.

// acquire returns t's file for one more tree, opening it if need be. Calls must not overlap.
func (s *Tables) acquire(t *compaction.Table) (*Table, error) {
	s.mu.Lock()
	f := s.open[t.File]
	if f != nil {
		f.trees++
	}
	s.mu.Unlock()
	if f != nil {
		return f, nil
	}
	handle, err := s.mapFile(base.TableFile, t.File, t.FileBytes)
	if err != nil {
		return nil, err
	}
	path := PathOf(s.dir, base.TableFile, t.File)
	f = &Table{Reader: sstable.NewReader(handle, path, t.Identity, s.keys, s.cache), Handle: handle, bell: &s.Bell, num: t.File, trees: 1}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[t.File] = f
	return f, nil
}

// release takes files from a tree, and passes those that no other tree has to last.
func (s *Tables) release(files []*Table, last func(*Table)) {
	var unused []*Table
	s.mu.Lock()
	for _, f := range files {
		if f.trees--; f.trees == 0 {
			delete(s.open, f.num)
			unused = append(unused, f)
		}
	}
	s.mu.Unlock()
	for _, f := range unused {
		last(f)
	}
}

// Bytes returns the size of the files that any tree holds.
func (s *Tables) Bytes() (total int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.open {
		total += f.Handle.Size()
	}
	for _, f := range s.values {
		if !f.log {
			total += f.Entry.FileBytes
		}
	}
	return total
}
