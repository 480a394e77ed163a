// Package siftds makes a sift store a github.com/ipfs/go-datastore Datastore, with
// batching and expiry.
//
// Keys and values are stored as they are, so kvcli can read them.
package siftds

import (
	"context"
	"errors"
	"time"

	ds "github.com/ipfs/go-datastore"

	"github.com/siftkv/sift"
)

// Datastore is safe for concurrent use. A call whose context is done returns its error.
type Datastore struct{ db *sift.DB }

var (
	_ ds.Batching            = (*Datastore)(nil)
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
	return &Datastore{db}, nil
}

// DB returns the underlying store, for statistics and backups.
func (d *Datastore) DB() *sift.DB { return d.db }

// translate returns ds.ErrNotFound bare, because many callers compare it with ==.
func translate(err error) error {
	if errors.Is(err, sift.ErrNotFound) {
		return ds.ErrNotFound
	}
	return err
}

func (d *Datastore) entry(ctx context.Context, key ds.Key) (sift.Entry, error) {
	if err := ctx.Err(); err != nil {
		return sift.Entry{}, err
	}
	entry, err := d.db.GetEntry(key.Bytes())
	return entry, translate(err)
}

// Get returns a key's value, or [ds.ErrNotFound].
func (d *Datastore) Get(ctx context.Context, key ds.Key) ([]byte, error) {
	entry, err := d.entry(ctx, key)
	return entry.Value, err
}

// GetSize returns the length of a key's value, or -1 and [ds.ErrNotFound].
func (d *Datastore) GetSize(ctx context.Context, key ds.Key) (int, error) {
	return ds.GetBackedSize(ctx, d, key)
}

// GetExpiration returns when a key expires, which is the zero time for never.
func (d *Datastore) GetExpiration(ctx context.Context, key ds.Key) (time.Time, error) {
	entry, err := d.entry(ctx, key)
	return entry.Expires, err
}

// Has reports whether a key has a value.
func (d *Datastore) Has(ctx context.Context, key ds.Key) (bool, error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	return d.db.Has(key.Bytes())
}

// Put stores a value that does not expire.
func (d *Datastore) Put(ctx context.Context, key ds.Key, value []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return d.db.Put(key.Bytes(), value)
}

// PutWithTTL stores a value that expires after ttl, or at once if ttl is not positive.
func (d *Datastore) PutWithTTL(ctx context.Context, key ds.Key, value []byte, ttl time.Duration) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return putExpiring(d.db, key, value, ttl)
}

// SetTTL makes an existing key expire as PutWithTTL would, or returns [ds.ErrNotFound].
// It never undoes a concurrent write.
func (d *Datastore) SetTTL(ctx context.Context, key ds.Key, ttl time.Duration) error {
	return translate(d.db.Update(ctx, func(txn *sift.Txn) error {
		value, err := txn.Get(key.Bytes())
		if err != nil {
			return err
		}
		return putExpiring(txn, key, value, ttl)
	}))
}

type expiringWriter interface {
	PutTTL(key, value []byte, ttl time.Duration) error
	Delete(key []byte) error
}

func putExpiring(w expiringWriter, key ds.Key, value []byte, ttl time.Duration) error {
	if ttl <= 0 {
		return w.Delete(key.Bytes())
	}
	return w.PutTTL(key.Bytes(), value, ttl)
}

// Delete removes a key, and succeeds if there was none.
func (d *Datastore) Delete(ctx context.Context, key ds.Key) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return d.db.Delete(key.Bytes())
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
