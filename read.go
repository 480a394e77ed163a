package sift

import (
	"iter"
	"time"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/read"
)

// Entry is a key with its value.
type Entry struct {
	Key, Value []byte
	Expires    time.Time // zero is never
}

// Range is the keys from Start up to but excluding End. An empty bound is open.
type Range struct{ Start, End []byte }

// Prefix returns the range of the keys that start with p.
func Prefix(p []byte) Range { return Range(base.Prefix(p)) }

// Reader is the reads of a [DB], a [Snapshot], a [Txn] or a [Bucket], where they are described.
type Reader interface {
	Get(key []byte) ([]byte, error)
	GetEntry(key []byte) (Entry, error)
	AppendValue(dst, key []byte) ([]byte, error)
	Has(key []byte) (bool, error)
	GetMany(keys [][]byte) ([][]byte, error)
	Stat(key []byte) (Info, error)
	OpenValue(key []byte) (*ValueReader, error)
	Scan(keys Range) iter.Seq2[Entry, error]
	ScanBackward(keys Range) iter.Seq2[Entry, error]
	List(keys Range) iter.Seq2[Info, error]
	NewCursor(keys Range) (*Cursor, error)
}

// reader implements Reader for all four.
type reader struct {
	view   *read.Reader
	prefix prefix
}

// find lends key's live record to found.
func (r reader) find(key []byte, found func(read.Found) error) error {
	return r.view.Find(r.prefix.key(key), found)
}

// Get returns a copy of key's value, or [ErrNotFound].
func (r reader) Get(key []byte) (value []byte, err error) {
	err = r.find(key, func(found read.Found) (err error) {
		value, err = ownValue(found, clone)
		return err
	})
	return value, err
}

// ownValue returns a large value in memory of its own, and any other as copyOf copies it.
func ownValue(found read.Found, copyOf func([]byte) []byte) ([]byte, error) {
	if found.Large {
		return found.AppendValue(nil)
	}
	return copyOf(found.Value), nil
}

// clone never returns nil, so that an empty value differs from an absent one.
func clone(p []byte) []byte {
	owned := make([]byte, len(p))
	copy(owned, p)
	return owned
}

// GetEntry is Get with the expiry.
func (r reader) GetEntry(key []byte) (entry Entry, err error) {
	err = r.find(key, func(found read.Found) error {
		value, err := ownValue(found, clone)
		if err == nil {
			entry = Entry{clone(key), value, found.Expires.Std()}
		}
		return err
	})
	return entry, err
}

// AppendValue appends key's value to dst, and allocates only if dst is too small. With an
// error it returns dst.
func (r reader) AppendValue(dst, key []byte) ([]byte, error) {
	err := r.find(key, func(found read.Found) (err error) {
		dst, err = found.AppendValue(dst)
		return err
	})
	return dst, err
}

// Has reports whether key has a value.
func (r reader) Has(key []byte) (bool, error) {
	err := r.find(key, func(read.Found) error { return nil })
	if err == ErrNotFound { //nolint:errorlint // It comes bare, and this path is hot.
		return false, nil
	}
	return err == nil, err
}

// GetMany returns the values of keys as of one moment: nil for an absent key, and not nil
// for an empty value. It overlaps the reads, so it is faster than a loop of Gets.
func (r reader) GetMany(keys [][]byte) ([][]byte, error) {
	values := make([][]byte, len(keys))
	var memory slab
	if err := r.view.GetMany(r.prefix.keys(keys), func(i int, found read.Found) (err error) {
		values[i], err = ownValue(found, memory.clone)
		return err
	}); err != nil {
		return nil, err
	}
	return values, nil
}

// Scan yields the entries in keys in order, as of the start of the loop, whose body may
// write. The caller owns each Entry. An error is the last item.
func (r reader) Scan(keys Range) iter.Seq2[Entry, error] { return r.scan(keys, false) }

// ScanBackward is Scan in reverse order.
func (r reader) ScanBackward(keys Range) iter.Seq2[Entry, error] { return r.scan(keys, true) }

func (r reader) scan(keys Range, backward bool) iter.Seq2[Entry, error] {
	owned := r.prefix.span(keys).Clone()
	return func(yield func(Entry, error) bool) {
		if err := r.walk(owned, func(c *read.Cursor) (err error) {
			var keys, values slab // apart, so that a caller who keeps only keys holds no values
			for c.Step(backward) {
				entry := Entry{Key: keys.clone(c.Record.Key[len(r.prefix):]), Expires: c.Record.Expires.Std()}
				if !c.Record.Large {
					entry.Value = values.clone(c.Record.Value)
				} else if entry.Value, err = c.Found().AppendValue(nil); err != nil {
					return err
				}
				if !yield(entry, nil) {
					return nil
				}
			}
			return c.Err()
		}); err != nil {
			yield(Entry{}, err)
		}
	}
}

// walk lends loop a cursor over whole keys.
func (r reader) walk(keys base.Range, loop func(*read.Cursor) error) error {
	var c read.Cursor
	if err := r.view.Open(&c, keys); err != nil {
		return err
	}
	defer c.Close() //nolint:errcheck // The loop returns its error, unless the caller broke out.
	return loop(&c)
}

// slab makes many small copies with few allocations. Its chunks stay small, since a copy
// that is kept keeps its whole chunk.
type slab struct {
	free []byte
	size int
}

const maxSlabBytes = 8 << 10

func (s *slab) clone(p []byte) []byte {
	if len(p) >= len(s.free) {
		if len(p) > maxSlabBytes/8 {
			return clone(p)
		}
		s.size = min(max(4*s.size, 2*len(p), 256), maxSlabBytes)
		s.free = make([]byte, s.size)
	}
	owned := s.free[:len(p):len(p)]
	s.free = s.free[copy(owned, p):]
	return owned
}

// Snapshot is the store as it was at [DB.NewSnapshot], when its clock also stopped. It
// is safe for concurrent use. It keeps replaced data until it is closed, on disk if
// the memory budget is short.
type Snapshot struct {
	reader
	db       *DB
	position Position
}

// NewSnapshot returns a snapshot, in constant time.
func (db *DB) NewSnapshot() (*Snapshot, error) {
	if !db.open.Load() {
		return nil, ErrClosed
	}
	r, summary, err := db.store.Snapshot()
	if err != nil {
		return nil, err
	}
	r.HandToUser()
	return &Snapshot{reader{view: r}, db, Position{summary.At(r.Commit())}}, nil
}

// Close releases the snapshot. Its open cursors go on working.
func (s *Snapshot) Close() error {
	if s.view == nil {
		return ErrClosed
	}
	return s.view.Close()
}
