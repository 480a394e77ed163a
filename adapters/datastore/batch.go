package siftds

import (
	"context"

	ds "github.com/ipfs/go-datastore"

	"github.com/siftkv/sift"
)

// Batch returns a batch for one goroutine. It commits atomically, and so holds at most
// [sift.MaxBatchBytes]. Commit reports a key or value that is too large.
func (d *Datastore) Batch(context.Context) (ds.Batch, error) { return &batch{db: d.db}, nil }

type batch struct {
	db     *sift.DB
	writes sift.Batch
}

func (b *batch) Put(_ context.Context, key ds.Key, value []byte) error {
	b.writes.Put(key.Bytes(), value)
	return nil
}

func (b *batch) Delete(_ context.Context, key ds.Key) error {
	b.writes.Delete(key.Bytes())
	return nil
}

func (b *batch) Commit(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := b.db.Apply(&b.writes); err != nil {
		return err
	}
	b.writes.Reset() // or the next Commit would repeat them, over newer writes
	return nil
}
