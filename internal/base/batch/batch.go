// Package batch builds and reads the payload of a log record: the writes of one
// commit, as encoded base.Records end to end.
package batch

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
	"time"

	"github.com/siftkv/sift/internal/base"
)

// minBytes spares a batch of a few short writes from growing for each.
const minBytes = 144

// Batch is a list of checked writes. The zero Batch is empty.
type Batch struct {
	Data      []byte
	Count     int
	UserBytes int  // of keys and values
	AnyLarge  bool // spares the log a search for large values
	Shared    bool // a memtable may keep Data, so its bytes must not change
}

// minSharedBytes is the size from which a copy costs more than new memory for the next batch.
const minSharedBytes = 1 << 20

// Share sets Shared if the batch is large, and fills most of its memory.
func (b *Batch) Share() {
	b.Shared = b.Shared || len(b.Data) >= minSharedBytes && cap(b.Data)-len(b.Data) <= len(b.Data)/2
}

// Own gives the batch bytes that it may change.
func (b *Batch) Own() {
	if b.Shared {
		b.Data, b.Shared = append(make([]byte, 0, cap(b.Data)), b.Data...), false
	}
}

// Reset empties the batch and keeps its capacity.
func (b *Batch) Reset() {
	*b = Batch{Data: b.Data[:0], Shared: b.Shared}
	b.Own()
}

// Grow makes room for n more bytes of Data.
func (b *Batch) Grow(n int) error {
	switch {
	case n < 0:
		return fmt.Errorf("%w: a batch cannot grow by %d bytes", base.ErrInvalid, n)
	case n > base.MaxBatchBytes-len(b.Data):
		return fmt.Errorf("%w: %d more bytes would take the batch over the limit of %d", base.ErrInvalid, n, base.MaxBatchBytes)
	case n <= cap(b.Data)-len(b.Data):
		return nil
	}
	// Double, where append would add a quarter and so copy a large batch five times over. Callers
	// fill a batch until it passes a round size, so its sizes lie an eighth above those.
	doubled := min(9<<bits.Len(uint(cap(b.Data)/9)), base.MaxBatchBytes)
	b.Data, b.Shared = append(make([]byte, 0, max(len(b.Data)+n, doubled, minBytes)), b.Data...), false
	return nil
}

// Append adds another batch's writes.
func (b *Batch) Append(other *Batch) error {
	if err := b.Grow(len(other.Data)); err != nil {
		return err
	}
	b.Data, b.Count, b.UserBytes = append(b.Data, other.Data...), b.Count+other.Count, b.UserBytes+other.UserBytes
	b.AnyLarge = b.AnyLarge || other.AnyLarge
	return nil
}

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
	b.Own()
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
		return fmt.Errorf("%w: range to delete has no end (see DeleteFrom and DeleteAll)", base.ErrInvalid)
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

// DeleteFrom adds the deletion of start and of every key after it.
func (b *Batch) DeleteFrom(start []byte) error {
	if len(start) == 0 {
		return fmt.Errorf("%w: no key to delete from (DeleteAll empties a store)", base.ErrInvalid)
	}
	return b.Add(&base.Record{Kind: base.KindRangeDelete, Key: start})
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
	if userBytes+base.MaxRecordHeaderBytes > cap(b.Data)-len(b.Data) {
		if err := b.Grow(encodedBytes(r)); err != nil {
			return err
		}
	}
	b.Data = r.Append(b.Data, 0)
	b.Count++
	b.UserBytes, b.AnyLarge = b.UserBytes+userBytes, b.AnyLarge || r.IsLarge()
	return nil
}

func encodedBytes(r *base.Record) int {
	uvarintBytes := func(p []byte) int { return (bits.Len(uint(len(p))|1) + 6) / 7 }
	n := 1 + uvarintBytes(r.Key) + uvarintBytes(r.Value) + len(r.Key) + len(r.Value)
	if r.Kind == base.KindExpiring {
		n += 8
	}
	return n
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

// Find points record at the last write in data that decides key, if there is one.
func Find(data, key []byte, record *base.Record) (found bool) {
	for r := (Reader{Rest: data}); r.Next(); {
		if bytes.Equal(r.Record.Key, key) || r.Record.Kind == base.KindRangeDelete && r.Record.Range().Contains(key) {
			*record, found = r.Record, true
		}
	}
	return found
}

// Valid reports whether data holds nothing but writes that Batch accepts.
func Valid(data []byte) bool {
	r := Reader{Rest: data}
	for r.Next() {
		if len(r.Record.Key) > base.MaxKeyBytes || r.Record.Kind == base.KindRangeDelete && r.Record.Range().Empty() ||
			r.Record.Large && r.Record.Handle().Bytes == 0 {
			return false
		}
	}
	return len(r.Rest) == 0
}
