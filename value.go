package sift

import (
	"bytes"
	"io"
	"iter"
	"sync/atomic"
	"time"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/read"
)

// Info is an entry without its value.
type Info struct {
	Key        []byte
	ValueBytes int
	Expires    time.Time // zero is never
}

// describe and openValue are all that this file knows of how a record holds its value.
func describe(key []byte, r *base.Record) Info { return Info{key, len(r.Value), r.Expires.Std()} }

func openValue(r *base.Record) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(clone(r.Value)), 0, int64(len(r.Value)))
}

// Stat returns key's size and expiry without copying its value, or [ErrNotFound].
func (r reader) Stat(key []byte) (info Info, err error) {
	err = r.find(key, func(found *base.Record) { info = describe(clone(key), found) })
	return info, err
}

// List is Scan without copying the values.
func (r reader) List(keys Range) iter.Seq2[Info, error] {
	owned := r.prefix.span(keys).Clone()
	return func(yield func(Info, error) bool) {
		if err := r.walk(owned, func(c *read.Cursor) error {
			var memory slab
			for c.Step(false) {
				if !yield(describe(memory.clone(c.Record.Key[len(r.prefix):]), c.Record), nil) {
					return nil
				}
			}
			return c.Err()
		}); err != nil {
			yield(Info{}, err)
		}
	}
}

// OpenValue returns a reader of key's value as it is now, or [ErrNotFound]. The reader holds a
// copy of the whole value until it is closed.
func (r reader) OpenValue(key []byte) (value *ValueReader, err error) {
	err = r.find(key, func(found *base.Record) {
		value = new(ValueReader)
		value.open.Store(openValue(found))
	})
	return value, err
}

// ValueReader reads one value as a file, whatever is written to its key meanwhile, and even after
// the snapshot or transaction that opened it has ended. Read and Seek belong to one goroutine,
// and ReadAt is safe for concurrent use.
type ValueReader struct {
	open atomic.Pointer[io.SectionReader] // nil once closed
}

// Read implements [io.Reader].
func (v *ValueReader) Read(p []byte) (int, error) {
	value := v.open.Load()
	if value == nil {
		return 0, ErrClosed
	}
	return value.Read(p)
}

// ReadAt implements [io.ReaderAt].
func (v *ValueReader) ReadAt(p []byte, offset int64) (int, error) {
	value := v.open.Load()
	switch {
	case value == nil:
		return 0, ErrClosed
	case offset < 0:
		return 0, invalid("negative offset in a value")
	}
	return value.ReadAt(p, offset)
}

// Seek implements [io.Seeker].
func (v *ValueReader) Seek(offset int64, whence int) (int64, error) {
	value := v.open.Load()
	if value == nil {
		return 0, ErrClosed
	}
	position, err := value.Seek(offset, whence)
	if err != nil {
		return 0, invalid(err.Error())
	}
	return position, nil
}

// Close releases the value. Every later call returns [ErrClosed].
func (v *ValueReader) Close() error {
	if v.open.Swap(nil) == nil {
		return ErrClosed
	}
	return nil
}
