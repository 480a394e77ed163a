package sift

import (
	"cmp"
	"context"

	"github.com/siftkv/sift/internal/engine/write/txn"
)

// Txn is a serializable transaction, scanned ranges included. It reads a snapshot and its own
// writes, and belongs to one goroutine.
//
// Its snapshot includes commits that still wait for their sync, which lets transactions on one
// key share a sync. So what it has read is known to be durable only once it has ended.
type Txn struct {
	reader
	writer

	// NoSync gives this transaction the effect of Options.NoSync.
	NoSync bool
}

func (db *DB) wrap(t *txn.Txn) *Txn {
	return &Txn{reader: reader{view: t.Reader}, writer: writer{db: db, txn: t}}
}

func (t *Txn) chooseSync() { t.txn.NoSync = t.NoSync || t.db.options.NoSync }

// Update runs fn as a transaction. An error or a panic in fn rolls it back. If another write
// changed what fn read, fn runs again, so it should have no other effects. One that keeps losing
// briefly holds back the writers of what it read, so that every caller gets its turn.
func (db *DB) Update(ctx context.Context, fn func(*Txn) error) error {
	if fn == nil {
		return invalid("nil function")
	}
	if err := cmp.Or(checkContext(ctx), db.writable()); err != nil {
		return err
	}
	return db.store.Writer.Transactions.Run(ctx, func(inner *txn.Txn) error {
		t := db.wrap(inner)
		defer t.chooseSync()
		return fn(t)
	})
}

// Begin starts a transaction that the caller ends with [Txn.Commit] or [Txn.Rollback]. Any number
// may be open, and none blocks anything. One rolls back by itself when ctx ends, or when it is
// garbage collected. Unlike [DB.Update], it leaves a conflict to the caller.
func (db *DB) Begin(ctx context.Context) (*Txn, error) {
	if err := cmp.Or(checkContext(ctx), db.writable()); err != nil {
		return nil, err
	}
	t, err := db.store.Writer.Transactions.Begin(ctx)
	if err != nil {
		return nil, err
	}
	return db.wrap(t), nil
}

// Commit ends the transaction, and makes all of its writes or none. It returns [ErrConflict] if
// something that the transaction read has changed, and [ErrClosed] if it has ended already.
// Inside Update it is [ErrInvalid].
func (t *Txn) Commit() error {
	if t.txn == nil {
		return ErrClosed
	}
	t.chooseSync()
	return t.txn.Commit()
}

// Rollback ends the transaction and drops its writes. After its end it does nothing, so it is safe
// to defer. Inside Update it makes Update fail, with [ErrInvalid] unless fn returns an error.
func (t *Txn) Rollback() {
	if t != nil && t.txn != nil {
		t.txn.Rollback()
	}
}

// Apply adds all of b's writes to the transaction, or none. It leaves b as it is, and ignores b.NoSync.
func (t *Txn) Apply(b *Batch) error {
	if t.txn == nil {
		return ErrClosed
	}
	own, err := t.txn.Batch()
	if err = cmp.Or(err, b.ready(t.db.store.Views.Clock)); err != nil {
		return err
	}
	return own.Append(&b.writes)
}
