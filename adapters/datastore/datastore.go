// Package siftds makes a sift store a github.com/ipfs/go-datastore Datastore, with
// batches, transactions and expiry.
//
// Keys and values are stored as they are, so kvcli can read them.
package siftds

import (
	"context"
	"time"

	ds "github.com/ipfs/go-datastore"

	"github.com/siftkv/sift"
)

// Datastore is safe for concurrent use. A call whose context is done returns its error.
type Datastore struct {
	operations
	db *sift.DB
}

var (
	_ ds.Batching            = (*Datastore)(nil)
	_ ds.TxnDatastore        = (*Datastore)(nil)
	_ ds.TTLDatastore        = (*Datastore)(nil)
	_ ds.CheckedDatastore    = (*Datastore)(nil)
	_ ds.GCDatastore         = (*Datastore)(nil)
	_ ds.PersistentDatastore = (*Datastore)(nil)
)

// Open opens or creates a datastore in dir. With NoSync, writes are durable once
// [Datastore.Sync] returns, which is all that go-datastore asks.
func Open(dir string, opts sift.Options) (*Datastore, error) {
	db, err := sift.Open(dir, opts)
	if err != nil {
		return nil, err
	}
	return &Datastore{operations{reader: db, writer: db}, db}, nil
}

// DB returns the underlying store, for statistics and backups.
func (d *Datastore) DB() *sift.DB { return d.db }

// SetTTL makes an existing key expire as PutWithTTL would, or returns [ds.ErrNotFound].
// It never undoes a concurrent write.
func (d *Datastore) SetTTL(ctx context.Context, key ds.Key, ttl time.Duration) error {
	return d.db.Update(ctx, func(t *sift.Txn) error { return operations{reader: t, writer: t}.SetTTL(ctx, key, ttl) })
}

// Sync makes all earlier writes durable, whatever their prefix.
func (d *Datastore) Sync(ctx context.Context, _ ds.Key) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return d.db.Sync()
}

// Check verifies every checksum in the store.
func (d *Datastore) Check(ctx context.Context) error { return d.db.Verify(ctx) }

// CollectGarbage reclaims the space of dead entries now, rather than in the background.
func (d *Datastore) CollectGarbage(ctx context.Context) error { return d.db.Compact(ctx, sift.Range{}) }

// DiskUsage returns the bytes in the store's tables and logs.
func (d *Datastore) DiskUsage(ctx context.Context) (uint64, error) {
	return uint64(d.db.Stats().Disk.Bytes), ctx.Err()
}

// Close closes the store. Unfinished queries then report an error.
func (d *Datastore) Close() error { return d.db.Close() }
