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
	openFile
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
	open map[fileID]sharedFile
}

// fileID tells a live log from the value file that it becomes, which is opened again and mapped.
type fileID struct {
	kind    base.FileKind
	num     base.FileNum
	liveLog bool
}

func (id fileID) name() string { return id.kind.Name(id.num) }

// openFile is what a Table and a ValueFile have in common.
type openFile struct {
	fileID
	owner  *Tables
	handle vfs.Reader // outlives the file's name
	closer io.Closer  // of the handle and all that depends on it
	bytes  int64      // 0 for a live log
	users  int        // guarded by Tables.mu
}

type sharedFile interface{ shared() *openFile }

func (f *openFile) shared() *openFile { return f }
func (f *openFile) path() string      { return PathOf(f.owner.dir, f.kind, f.num) }

// NewTables returns an empty set that only reads the directory. The cache may be nil.
func NewTables(dir vfs.Dir, keys *base.Keys, c *cache.Cache) *Tables {
	return &Tables{dir: dir, keys: keys, cache: c, discard: closeOnly, open: map[fileID]sharedFile{}}
}

func closeOnly(_ string, file io.Closer) { _ = file.Close() } // It was only read, so nothing is lost.

// acquire gives a tree a file of a known size. If no other tree has it, it is mapped and passed to wrap.
func acquire[F sharedFile](tree *Tree, id fileID, bytes int64, wrap func(openFile) F) (file F, err error) {
	s := tree.tables
	s.mu.Lock()
	file, found := s.open[id].(F)
	if found {
		file.shared().users++
	}
	s.mu.Unlock()
	if !found {
		f := openFile{fileID: id, owner: s, bytes: bytes, users: 1}
		if !id.liveLog {
			if err := f.mapWhole(); err != nil {
				return file, err
			}
		}
		file = wrap(f)
		s.mu.Lock()
		s.open[id] = file
		s.mu.Unlock()
	}
	tree.held = append(tree.held, file.shared())
	return file, nil
}

func (f *openFile) mapWhole() (err error) {
	if f.handle, err = f.owner.dir.Map(f.name()); err != nil {
		return missing(f.path(), err)
	}
	if size := f.handle.Size(); size != f.bytes {
		reason := fmt.Sprintf("the file has %d bytes, and the manifest says %d", size, f.bytes)
		return errors.Join(base.Corrupt(f.path(), min(size, f.bytes), reason), f.handle.Close())
	}
	f.closer = f.handle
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
	case unused && !f.liveLog:
		last(f.name(), f.closer)
	case unused && f.handle != nil: // A live log's name is not the readers' to remove.
		closeOnly("", f.handle)
	}
}

// Bytes returns the size of the files that any tree holds.
func (s *Tables) Bytes() (total int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.open {
		total += f.shared().bytes
	}
	return total
}
