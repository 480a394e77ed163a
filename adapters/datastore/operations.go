package siftds

import (
	"context"
	"errors"
	"time"

	ds "github.com/ipfs/go-datastore"

	"github.com/siftkv/sift"
)

// operations gives a datastore and its transactions their reads and writes.
type operations struct {
	reader sift.Reader
	writer writer // nil in a read-only transaction
	turn   turn
}

type writer interface {
	Put(key, value []byte) error
	PutTTL(key, value []byte, ttl time.Duration) error
	Delete(key []byte) error
}

// read returns ds.ErrNotFound bare, because many callers compare it with ==.
func (o operations) read(ctx context.Context, fn func(sift.Reader) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	o.turn.take()
	defer o.turn.give()
	err := fn(o.reader)
	if errors.Is(err, sift.ErrNotFound) {
		return ds.ErrNotFound
	}
	return err
}

func (o operations) write(ctx context.Context, fn func(writer) error) error {
	if o.writer == nil {
		return errReadOnlyTxn
	}
	return o.read(ctx, func(sift.Reader) error { return fn(o.writer) })
}

// Get returns a key's value, or [ds.ErrNotFound].
func (o operations) Get(ctx context.Context, key ds.Key) (value []byte, err error) {
	err = o.read(ctx, func(r sift.Reader) error {
		value, err = r.Get(key.Bytes())
		return err
	})
	return value, err
}

func (o operations) stat(ctx context.Context, key ds.Key) (info sift.Info, err error) {
	err = o.read(ctx, func(r sift.Reader) error {
		info, err = r.Stat(key.Bytes())
		return err
	})
	return info, err
}

// GetSize returns the length of a key's value, or -1 and [ds.ErrNotFound].
func (o operations) GetSize(ctx context.Context, key ds.Key) (int, error) {
	info, err := o.stat(ctx, key)
	if err != nil {
		return -1, err
	}
	return info.ValueBytes, nil
}

// GetExpiration returns when a key expires, which is the zero time for never.
func (o operations) GetExpiration(ctx context.Context, key ds.Key) (time.Time, error) {
	info, err := o.stat(ctx, key)
	return info.Expires, err
}

// Has reports whether a key has a value.
func (o operations) Has(ctx context.Context, key ds.Key) (found bool, err error) {
	err = o.read(ctx, func(r sift.Reader) error {
		found, err = r.Has(key.Bytes())
		return err
	})
	return found, err
}

// Put stores a value that does not expire.
func (o operations) Put(ctx context.Context, key ds.Key, value []byte) error {
	return o.write(ctx, func(w writer) error { return w.Put(key.Bytes(), value) })
}

// PutWithTTL stores a value that expires after ttl, or at once if ttl is not positive.
func (o operations) PutWithTTL(ctx context.Context, key ds.Key, value []byte, ttl time.Duration) error {
	if ttl <= 0 {
		return o.Delete(ctx, key)
	}
	return o.write(ctx, func(w writer) error { return w.PutTTL(key.Bytes(), value, ttl) })
}

// SetTTL makes an existing key expire as PutWithTTL would. It is atomic only in a transaction.
func (o operations) SetTTL(ctx context.Context, key ds.Key, ttl time.Duration) error {
	value, err := o.Get(ctx, key)
	if err != nil {
		return err
	}
	return o.PutWithTTL(ctx, key, value, ttl)
}

// Delete removes a key, and succeeds if there was none.
func (o operations) Delete(ctx context.Context, key ds.Key) error {
	return o.write(ctx, func(w writer) error { return w.Delete(key.Bytes()) })
}
