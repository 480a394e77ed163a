package siftds

import (
	"context"
	"fmt"
	"sync"

	ds "github.com/ipfs/go-datastore"

	"github.com/siftkv/sift"
)

var errReadOnlyTxn = fmt.Errorf("siftds: the transaction only reads: %w", sift.ErrReadOnly)

// NewTransaction starts a serializable transaction, which lasts until its Commit or Discard,
// whatever becomes of ctx. Commit returns [sift.ErrConflict] if another write has changed what
// it read. A read-only one is a snapshot, and never conflicts. Both kinds implement [ds.TTL].
func (d *Datastore) NewTransaction(ctx context.Context, readOnly bool) (ds.Txn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if readOnly {
		snapshot, err := d.db.NewSnapshot()
		if err != nil {
			return nil, err
		}
		return &txn{operations{reader: snapshot}, snapshot.Close, func() { _ = snapshot.Close() }}, nil
	}
	t, err := d.db.Begin(context.WithoutCancel(ctx))
	if err != nil {
		return nil, err
	}
	return &txn{operations{t, t, turn{new(sync.Mutex)}}, t.Commit, t.Rollback}, nil
}

type txn struct {
	operations
	commit  func() error
	discard func()
}

func (t *txn) Commit(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	t.turn.take()
	defer t.turn.give()
	return t.commit()
}

func (t *txn) Discard(context.Context) {
	t.turn.take()
	defer t.turn.give()
	t.discard()
}

// A turn keeps a [sift.Txn] to one goroutine at a time, since the channel of a query's results
// is filled by another. The zero turn, for what is safe for concurrent use, never waits.
type turn struct{ mu *sync.Mutex }

func (t turn) take() {
	if t.mu != nil {
		t.mu.Lock()
	}
}

func (t turn) give() {
	if t.mu != nil {
		t.mu.Unlock()
	}
}
