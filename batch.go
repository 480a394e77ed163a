package sift

import (
	"fmt"
	"iter"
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
	lent   bool  // All has shown the bytes of writes, which a caller could change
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
	p := pendingTTL{len(b.writes.Data), time.Now(), ttl}
	err := b.writes.PutTTL(key, value, 0, ttl)
	if b.note(err); err == nil {
		b.ttls = append(b.ttls, p)
	}
}

// PutEntry adds a [DB.PutEntry].
func (b *Batch) PutEntry(e Entry) { b.note(b.writes.Put(e.Key, e.Value, e.Expires)) }

// Delete adds a [DB.Delete].
func (b *Batch) Delete(key []byte) { b.note(b.writes.Delete(key)) }

// DeleteRange adds a [DB.DeleteRange].
func (b *Batch) DeleteRange(r Range) { b.note(b.writes.DeleteRange(base.Range(r))) }

// DeleteFrom adds a [DB.DeleteFrom].
func (b *Batch) DeleteFrom(start []byte) { b.note(b.writes.DeleteFrom(start)) }

// DeleteAll adds a [DB.DeleteAll].
func (b *Batch) DeleteAll() { b.note(b.writes.DeleteAll()) }

// Grow makes room for writes of so many more bytes, as [Batch.Size] counts them. A negative
// number, or one that would pass [MaxBatchBytes], counts as a bad write.
func (b *Batch) Grow(bytes int) { b.note(b.writes.Grow(bytes)) }

// Reset empties the batch. It keeps its capacity and NoSync.
func (b *Batch) Reset() {
	b.writes.Reset()
	b.ttls, b.err, b.lent = b.ttls[:0], nil, false
}

// Len returns the number of writes.
func (b *Batch) Len() int { return b.writes.Count }

// Size returns the bytes of the keys and values, and a few more for each write.
func (b *Batch) Size() int { return len(b.writes.Data) }

// OpKind says what an [Op] does.
type OpKind int

// The kinds of write.
const (
	OpPut         OpKind = iota + 1 // sets Key to Value, until Expires
	OpDelete                        // removes Key
	OpDeleteRange                   // removes the keys from Key up to but excluding End
)

// Op is one write of a batch.
type Op struct {
	Kind OpKind
	Entry
	End []byte // of an OpDeleteRange; nil is open
}

// All yields the batch's writes in order. Their bytes are lent until the batch next changes.
func (b *Batch) All() iter.Seq[Op] {
	return func(yield func(Op) bool) {
		b.writes.Own()
		b.lent = true
		data, ttls := b.writes.Data, b.ttls
		for r, offset := (batch.Reader{Rest: data}), 0; r.Next(); offset = len(data) - len(r.Rest) {
			op := opOf(&r.Record)
			if len(ttls) > 0 && ttls[0].record == offset {
				op.Expires, ttls = base.TimeOf(ttls[0].called).Add(ttls[0].ttl).Std(), ttls[1:]
			}
			if !yield(op) {
				return
			}
		}
	}
}

func opOf(r *base.Record) Op {
	op := Op{Entry: Entry{Key: r.Key}}
	switch r.Kind {
	case base.KindValue, base.KindExpiring:
		if op.Kind, op.Value = OpPut, r.Value; r.Kind == base.KindExpiring {
			op.Expires = max(r.Expires, 1).Std() // 0 is long past, and Std would make it never.
		}
	case base.KindTombstone:
		op.Kind = OpDelete
	case base.KindRangeDelete:
		if op.Kind = OpDeleteRange; len(r.Value) > 0 {
			op.End = r.Value
		}
	}
	return op
}

// ready returns what is wrong with the batch, or else sets its expiries by a store's clock.
func (b *Batch) ready(clock *base.Clock) error {
	if b == nil {
		return invalid("nil batch")
	}
	if len(b.ttls) > 0 {
		applied, now := time.Now(), clock.Now()
		for _, p := range b.ttls {
			b.writes.SetExpiry(p.record, (now - min(now, base.Time(applied.Sub(p.called)))).Add(p.ttl))
		}
	}
	return b.err
}

// Apply commits all of b's writes or none. It leaves b as it is.
func (db *DB) Apply(b *Batch) error {
	if err := db.writable(); err != nil {
		return err
	}
	if err := b.ready(db.store.Views.Clock); err != nil {
		return err
	}
	if !b.lent {
		b.writes.Share()
	}
	return db.commitBatch(&b.commit, &b.writes, b.NoSync)
}
