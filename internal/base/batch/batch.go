// Package batch builds and reads the payload of a log record: the writes of one
// commit, as encoded base.Records end to end.
package batch

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/siftkv/sift/internal/base"
)

// Batch is a list of checked writes. The zero Batch is empty.
type Batch struct {
	Data      []byte
	Count     int
	UserBytes int // of keys and values
}

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() { *b = Batch{Data: b.Data[:0]} }

// Put adds a write of a value that expires at the given time, or never if that is zero.
func (b *Batch) Put(key, value []byte, expires time.Time) error {
	if expires.IsZero() {
		return b.Add(&base.Record{Kind: base.KindValue, Key: key, Value: value})
	}
	return b.Add(&base.Record{Kind: base.KindExpiring, Key: key, Value: value, Expires: base.TimeOf(expires)})
}

// PutTTL adds a write of a value that expires ttl after now.
func (b *Batch) PutTTL(key, value []byte, now base.Time, ttl time.Duration) error {
	if ttl <= 0 {
		return fmt.Errorf("%w: time to live %v is not positive", base.ErrInvalid, ttl)
	}
	return b.Add(&base.Record{Kind: base.KindExpiring, Key: key, Value: value, Expires: now.Add(ttl)})
}

// SetExpiry changes the expiry of the expiring write at the given offset in Data.
func (b *Batch) SetExpiry(offset int, at base.Time) {
	var r base.Record
	key := offset + r.Parse(b.Data[offset:]) - len(r.Value) - len(r.Key)
	binary.LittleEndian.PutUint64(b.Data[key-8:], uint64(at))
}

// Delete adds a tombstone.
func (b *Batch) Delete(key []byte) error {
	return b.Add(&base.Record{Kind: base.KindTombstone, Key: key})
}

// DeleteRange adds the deletion of a range that has an end.
func (b *Batch) DeleteRange(r base.Range) error {
	if len(r.End) == 0 {
		return fmt.Errorf("%w: range to delete has no end (DeleteAll empties a store)", base.ErrInvalid)
	}
	if err := CheckKey(r.End); err != nil {
		return err
	}
	switch bytes.Compare(r.Start, r.End) {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("%w: range to delete ends before it starts", base.ErrInvalid)
	}
	record := base.RangeDelete(r)
	return b.Add(&record)
}

// DeleteAll adds the deletion of every key.
func (b *Batch) DeleteAll() error { return b.Add(&base.Record{Kind: base.KindRangeDelete}) }

// Add adds a record, unless it would pass a limit.
func (b *Batch) Add(r *base.Record) error {
	if err := CheckKey(r.Key); err != nil {
		return err
	}
	if len(r.Value) > base.MaxValueBytes {
		return tooLarge("value", len(r.Value), base.MaxValueBytes)
	}
	userBytes := len(r.Key) + len(r.Value)
	if size := len(b.Data) + userBytes; size > base.MaxBatchBytes {
		return tooLarge("batch", size, base.MaxBatchBytes)
	}
	data := r.Append(b.Data, 0)
	if len(data) > base.MaxBatchBytes { // by the record's header
		return tooLarge("batch", len(data), base.MaxBatchBytes)
	}
	b.Data = data
	b.Count++
	b.UserBytes += userBytes
	return nil
}

// CheckKey refuses a key that no store can hold.
func CheckKey(key []byte) error {
	if len(key) > base.MaxKeyBytes {
		return tooLarge("key", len(key), base.MaxKeyBytes)
	}
	return nil
}

func tooLarge(what string, size, limit int) error {
	return fmt.Errorf("%w: %s of %d bytes is over the limit of %d", base.ErrInvalid, what, size, limit)
}

// Reader steps through a batch's data.
type Reader struct {
	Rest   []byte // what is left to read
	Record base.Record
}

// Next points Record at the next write. It stops at the end or at a malformed one.
func (r *Reader) Next() bool {
	n := r.Record.Parse(r.Rest)
	r.Rest = r.Rest[n:]
	return n > 0
}

// Valid reports whether data holds nothing but writes that Batch accepts.
func Valid(data []byte) bool {
	r := Reader{Rest: data}
	for r.Next() {
		if len(r.Record.Key) > base.MaxKeyBytes || r.Record.Kind == base.KindRangeDelete && r.Record.Range().Empty() {
			return false
		}
	}
	return len(r.Rest) == 0
}
