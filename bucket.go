package sift

import (
	"iter"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/read"
)

// Bucket is a named part of a store, with keys of its own. It is only a key prefix: the name,
// with "%" written as "%25" and "/" as "%2F", and then "/". So any string is a name, buckets
// never overlap and need no creating, and the store itself shows their keys as ordinary ones.
// The prefix counts towards [MaxKeyBytes].
//
// A Bucket reads and writes through the [DB], [Snapshot] or [Txn] that it came from. It lasts
// as long as that does, and is as safe for concurrent use.
type Bucket struct {
	reader
	writer
}

// Bucket returns the bucket with this name.
func (db *DB) Bucket(name string) *Bucket { return db.bucket(name, db.writer) }

// Bucket returns the bucket with this name, as part of the transaction.
func (t *Txn) Bucket(name string) *Bucket { return t.bucket(name, t.writer) }

// Bucket returns the bucket with this name. Its writes fail with [ErrReadOnly].
func (s *Snapshot) Bucket(name string) *Bucket { return s.bucket(name, writer{readOnly: true}) }

func (r reader) bucket(name string, w writer) *Bucket {
	r.prefix = bucketPrefix(name)
	w.prefix = r.prefix
	return &Bucket{r, w}
}

// Buckets yields the names of the buckets that hold a key, in the order of their prefixes. It
// makes one seek for each, and passes over keys with no slash one by one. An error is the last item.
func (db *DB) Buckets() iter.Seq2[string, error] { return db.buckets }

// Buckets is [DB.Buckets]. The transaction reads each bucket only as far as its first key.
func (t *Txn) Buckets() iter.Seq2[string, error] { return t.buckets }

// Buckets is [DB.Buckets].
func (s *Snapshot) Buckets() iter.Seq2[string, error] { return s.buckets }

func (r reader) buckets(yield func(string, error) bool) {
	if err := r.walk(base.Range{}, func(c *read.Cursor) error {
		for more := c.First(); more; {
			p := prefixOf(c.Record.Key)
			if p == "" {
				more = c.Step(false) // The very next key may be a bucket's.
				continue
			}
			if name, ok := p.name(); ok && !yield(name, nil) {
				return nil
			}
			more = c.Seek(p.span(Range{}).End)
		}
		return c.Err()
	}); err != nil {
		yield("", err)
	}
}

// Key returns the key under which the store holds the bucket's key, for use in a [Batch].
func (b *Bucket) Key(key []byte) []byte {
	return append(append(make([]byte, 0, len(b.reader.prefix)+len(key)), b.reader.prefix...), key...)
}

// Range returns the store's keys that are the bucket's, for [DB.Estimate], [DB.Compact] or a [Batch].
func (b *Bucket) Range() Range { return Range(b.reader.prefix.span(Range{})) }

// DeleteRange is [DB.DeleteRange] in the bucket. Here too, an open End is [ErrInvalid].
func (b *Bucket) DeleteRange(r Range) error {
	if len(r.End) == 0 {
		return invalid("range to delete has no end (DeleteAll empties a bucket)")
	}
	return b.delete(r)
}

// DeleteFrom removes the bucket's keys from start on. An empty start is [ErrInvalid].
func (b *Bucket) DeleteFrom(start []byte) error {
	if len(start) == 0 {
		return invalid("range to delete has no start (DeleteAll empties a bucket)")
	}
	return b.delete(Range{Start: start})
}

// DeleteAll removes the bucket's keys, and no others.
func (b *Bucket) DeleteAll() error { return b.delete(Range{}) }

func (b *Bucket) delete(r Range) error { return b.writer.DeleteRange(Range(b.reader.prefix.span(r))) }
