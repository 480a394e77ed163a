package sift

import (
	"cmp"
	"fmt"
	"time"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/engine/write"
)

// Batch is a list of writes that [DB.Apply] commits atomically, in order. Its methods are
// those of [DB], except that Apply reports a bad one. The zero Batch is ready to use. It
// belongs to one goroutine.
type Batch struct {
	// NoSync gives this batch the effect of Options.NoSync.
	NoSync bool

	writes batch.Batch
	ttls   []pendingTTL
	err    error // of the first bad write
	commit write.Write
}

// pendingTTL is an expiry that waits for Apply, since only the store knows its own time.
type pendingTTL struct {
	record int // its offset in the batch
	called time.Time
	ttl    time.Duration
}

func (b *Batch) note(err error) {
	if err != nil && b.err == nil {
		b.err = fmt.Errorf("write %d of the batch: %w", b.writes.Count+1, err)
	}
}

// Put adds a [DB.Put].
func (b *Batch) Put(key, value []byte) { b.note(b.writes.Put(key, value, time.Time{})) }

// PutTTL adds a [DB.PutTTL], counted from this call.
func (b *Batch) PutTTL(key, value []byte, ttl time.Duration) {
	b.ttls = append(b.ttls, pendingTTL{len(b.writes.Data), time.Now(), ttl})
	b.note(b.writes.PutTTL(key, value, 0, ttl))
}

// PutEntry adds a [DB.PutEntry].
func (b *Batch) PutEntry(e Entry) { b.note(b.writes.Put(e.Key, e.Value, e.Expires)) }

// Delete adds a [DB.Delete].
func (b *Batch) Delete(key []byte) { b.note(b.writes.Delete(key)) }

// DeleteRange adds a [DB.DeleteRange].
func (b *Batch) DeleteRange(r Range) { b.note(b.writes.DeleteRange(base.Range(r))) }

// DeleteAll adds a [DB.DeleteAll].
func (b *Batch) DeleteAll() { b.note(b.writes.DeleteAll()) }

// Reset empties the batch. It keeps its memory and NoSync.
func (b *Batch) Reset() {
	b.writes.Reset()
	b.ttls, b.err = b.ttls[:0], nil
}

// Len returns the number of writes.
func (b *Batch) Len() int { return b.writes.Count }

// Size returns the bytes of the keys and values, and a few more for each write.
func (b *Batch) Size() int { return len(b.writes.Data) }

// Apply commits all of b's writes or none. It leaves b as it is.
func (db *DB) Apply(b *Batch) error {
	if b == nil {
		return invalid("nil batch")
	}
	if err := cmp.Or(db.writable(), b.err); err != nil {
		return err
	}
	if len(b.ttls) > 0 {
		applied, now := time.Now(), db.store.Views.Clock.Now()
		for _, p := range b.ttls {
			b.writes.SetExpiry(p.record, (now - min(now, base.Time(applied.Sub(p.called)))).Add(p.ttl))
		}
	}
	return db.commitBatch(&b.commit, &b.writes, b.NoSync)
}
