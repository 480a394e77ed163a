package sift

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/engine/write"
	"github.com/siftkv/sift/internal/engine/write/txn"
)

// writer gives DB and Txn their write methods.
type writer struct {
	db  *DB
	txn *txn.Txn // nil for the DB itself
}

// Put sets key's value, and clears any expiry.
func (w writer) Put(key, value []byte) error {
	return w.write(func(b *batch.Batch) error { return b.Put(key, value, time.Time{}) })
}

// PutTTL sets a value that expires ttl after this call. ttl must be positive.
func (w writer) PutTTL(key, value []byte, ttl time.Duration) error {
	return w.write(func(b *batch.Batch) error { return b.PutTTL(key, value, w.db.store.Views.Clock.Now(), ttl) })
}

// PutEntry sets a value with its expiry. One in the past deletes the key, and one after the
// year 2554 is brought forward to it.
func (w writer) PutEntry(e Entry) error {
	if !e.Expires.IsZero() && base.TimeOf(e.Expires) <= w.db.store.Views.Clock.Confirmed() && len(e.Value) <= MaxValueBytes {
		return w.Delete(e.Key)
	}
	return w.write(func(b *batch.Batch) error { return b.Put(e.Key, e.Value, e.Expires) })
}

// Delete removes key. It is no error if there is none.
func (w writer) Delete(key []byte) error {
	return w.write(func(b *batch.Batch) error { return b.Delete(key) })
}

// DeleteRange removes every key in r, at a cost that does not grow with what the tables hold
// there. An End that is open or before Start is [ErrInvalid], so that a nil cannot wipe a store.
func (w writer) DeleteRange(r Range) error {
	return w.write(func(b *batch.Batch) error { return b.DeleteRange(base.Range(r)) })
}

// DeleteAll removes every key.
func (db *DB) DeleteAll() error { return db.write((*batch.Batch).DeleteAll) }

// pending is the memory of one write on its way to the log.
type pending struct {
	batch batch.Batch
	write write.Write
}

var pendings = sync.Pool{New: func() any { return new(pending) }}

const maxPooledBatchBytes = 4 << 20

func (w writer) write(add func(*batch.Batch) error) error {
	if w.txn != nil {
		b, err := w.txn.Batch()
		if err != nil {
			return err
		}
		return add(b)
	}
	if err := w.db.writable(); err != nil {
		return err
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
	*w = write.Write{Data: b.Data, UserBytes: b.UserBytes, Sync: !noSync}
	db.store.Writer.Transactions.Yield()
	return db.submit(w)
}

func (db *DB) submit(w *write.Write) error {
	w.Sync = w.Sync && !db.options.NoSync
	return db.store.Writer.Commit(w)
}

// Txn is a transaction, valid within the function given to [DB.Update]. It reads a snapshot
// and its own writes.
type Txn struct {
	reader
	writer
}

// Update runs fn as a serializable transaction, scanned ranges included. An error or a panic
// in fn rolls it back. If another write changed what fn read, fn runs again, so it should
// have no other effects. One that keeps losing briefly holds other writers back, so that
// every caller gets its turn.
func (db *DB) Update(ctx context.Context, fn func(*Txn) error) error {
	if fn == nil {
		return invalid("nil function")
	}
	if err := cmp.Or(checkContext(ctx), db.writable()); err != nil {
		return err
	}
	return db.store.Writer.Transactions.Run(ctx, func(t *txn.Txn) error { return fn(&Txn{reader{view: t.Reader}, writer{db, t}}) }, db.submit)
}
