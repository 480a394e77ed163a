package sift

import (
	"sync"
	"time"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/engine/write"
	"github.com/siftkv/sift/internal/engine/write/txn"
)

// writer gives DB, Txn and Bucket their write methods.
type writer struct {
	db       *DB
	txn      *txn.Txn // nil outside a transaction
	prefix   prefix   // for single keys. A Bucket has its own methods for ranges.
	readOnly bool     // in a snapshot's bucket
}

// refusal returns why a write outside a transaction cannot start.
func (w writer) refusal() error {
	if w.readOnly {
		return ErrReadOnly
	}
	return w.db.writable()
}

// Put sets key's value, and clears any expiry.
func (w writer) Put(key, value []byte) error {
	key = w.prefix.key(key) // In the closure it would allocate, once Put was inlined.
	return w.write(len(value), func(b *batch.Batch) error { return b.Put(key, value, time.Time{}) })
}

// PutTTL sets a value that expires ttl after this call. ttl must be positive.
func (w writer) PutTTL(key, value []byte, ttl time.Duration) error {
	key = w.prefix.key(key)
	return w.write(len(value), func(b *batch.Batch) error { return b.PutTTL(key, value, w.db.store.Views.Clock.Now(), ttl) })
}

// PutEntry sets a value with its expiry. One in the past deletes the key, and one after the
// year 2554 is brought forward to it.
func (w writer) PutEntry(e Entry) error {
	if !e.Expires.IsZero() && w.db != nil && base.TimeOf(e.Expires) <= w.db.store.Views.Clock.Confirmed() && len(e.Value) <= MaxValueBytes {
		return w.Delete(e.Key)
	}
	return w.write(len(e.Value), func(b *batch.Batch) error { return b.Put(w.prefix.key(e.Key), e.Value, e.Expires) })
}

// Add adds delta to a counter and returns the sum. A counter is a value in decimal text. An absent
// key counts as 0, and a live one keeps its expiry. Any other value, or a sum that does not fit
// an int64, is [ErrInvalid]. On a DB it is atomic and never conflicts; in a Txn it reads the key.
func (w writer) Add(key []byte, delta int64) (int64, error) {
	key = w.prefix.key(key)
	if w.txn != nil {
		return w.txn.Add(key, delta)
	}
	if err := w.refusal(); err != nil {
		return 0, err
	}
	return w.db.store.Writer.Transactions.Add(key, delta, w.db.options.NoSync)
}

// Delete removes key. It is no error if there is none.
func (w writer) Delete(key []byte) error {
	key = w.prefix.key(key)
	return w.write(0, func(b *batch.Batch) error { return b.Delete(key) })
}

// DeleteRange removes every key in r, at a cost that does not grow with what the tables hold
// there. An End that is open or before Start is [ErrInvalid], so that a nil cannot wipe a store.
func (w writer) DeleteRange(r Range) error {
	return w.write(0, func(b *batch.Batch) error { return b.DeleteRange(base.Range(r)) })
}

// DeleteFrom removes start and every key after it, as DeleteRange does. An empty start is [ErrInvalid].
func (w writer) DeleteFrom(start []byte) error {
	return w.write(0, func(b *batch.Batch) error { return b.DeleteFrom(start) })
}

// DeleteAll removes every key.
func (db *DB) DeleteAll() error { return db.write(0, (*batch.Batch).DeleteAll) }

// pending is the memory of one write on its way to the log.
type pending struct {
	batch batch.Batch
	write write.Write
}

var pendings = sync.Pool{New: func() any { return new(pending) }}

const (
	maxPooledBatchBytes = 4 << 20
	// A smaller value takes less memory than the goroutine that waits with it.
	minGatedBytes = 4 << 10
)

func (w writer) write(valueBytes int, add func(*batch.Batch) error) error {
	if w.txn != nil {
		b, err := w.txn.Batch()
		if err != nil {
			return err
		}
		return add(b)
	}
	if err := w.refusal(); err != nil {
		return err
	}
	if gate := &w.db.store.Writer.Copies; valueBytes >= minGatedBytes {
		gate.Enter(valueBytes)
		defer gate.Leave(valueBytes)
	}
	p := pendings.Get().(*pending)
	p.batch.Reset()
	err := add(&p.batch)
	if err == nil {
		err = w.db.commitBatch(&p.write, &p.batch, false)
	}
	if cap(p.batch.Data) <= maxPooledBatchBytes {
		pendings.Put(p)
	}
	return err
}

func (db *DB) commitBatch(w *write.Write, b *batch.Batch, noSync bool) error {
	*w = write.Write{Batch: *b, Sync: !noSync && !db.options.NoSync}
	return db.store.Writer.Apply(w)
}
