package sift

import (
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

func describe(key []byte, r *base.Record) Info { return Info{key, r.ValueBytes(), r.Expires.Std()} }

// Stat returns key's size and expiry without fetching a large value, or [ErrNotFound].
func (r reader) Stat(key []byte) (info Info, err error) {
	err = r.find(key, func(found read.Found) error {
		info = describe(clone(key), found.Record)
		return nil
	})
	return info, err
}

// List is Scan without the values. It fetches no large one.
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

// OpenValue returns a reader of key's value as it is now, or [ErrNotFound]. Of a large value it
// fetches and checks only the parts that are read, and keeps its file until it is closed.
func (r reader) OpenValue(key []byte) (value *ValueReader, err error) {
	err = r.find(key, func(found read.Found) error {
		source, err := found.Open()
		if err == nil {
			value = &ValueReader{source: source}
			value.open.Store(io.NewSectionReader(source, 0, int64(found.ValueBytes())))
		}
		return err
	})
	return value, err
}

// ValueReader reads one value as a file, whatever is written to its key meanwhile, and even after
// the snapshot or transaction that opened it has ended. Read and Seek belong to one goroutine,
// and ReadAt is safe for concurrent use.
type ValueReader struct {
	open   atomic.Pointer[io.SectionReader] // nil once closed
	source *read.Value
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
		return 0, invalid("%v", err)
	}
	return position, nil
}

// Close releases the value. Every later call returns [ErrClosed].
func (v *ValueReader) Close() error {
	if v.open.Swap(nil) == nil {
		return ErrClosed
	}
	v.source.Close()
	return nil
}
