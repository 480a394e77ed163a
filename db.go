package sift

import (
	"cmp"
	"context"
	"log/slog"
	"path/filepath"
	"sync/atomic"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine"
	"github.com/siftkv/sift/internal/engine/write"
)

// DB is a store that [Open] returned. It is safe for concurrent use.
type DB struct {
	reader
	writer
	handle

	options Options
	store   *engine.Store
	open    atomic.Bool // from Open until Close
}

// handle lets package backup reach the store.
type handle = engine.Handle

// Open opens the store in dir, creating it if dir is missing or empty. After a crash it
// recovers by itself. If it fails, it has changed no stored byte. The store stays in that
// directory even if it is renamed, and stays locked until [DB.Close].
func Open(dir string, opts Options) (*DB, error) {
	keys, err := base.NewKeys(opts.Key)
	if err = cmp.Or(opts.check(), err); err != nil {
		return nil, err
	}
	opts.Key = nil // The caller may wipe it, and Rekey outdates it.
	config := engine.Config{
		Env: opts.env(), ReadOnly: opts.ReadOnly, MustExist: opts.MustExist, Keys: keys, NoCache: opts.NoCache,
		Logger: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)), Settings: opts.settings,
	}
	config.MemoryBytes, config.MemtableBytes = opts.sizes()
	if opts.Pool != nil {
		config.Pool = opts.Pool.shared
	}
	if opts.InMemory {
		config.Path, config.FS = "/", vfs.NewMem()
	} else if config.Path, err = absolute(config.FS, dir); err != nil {
		return nil, err
	}
	db := &DB{options: opts}
	if db.store, err = engine.Open(config); err != nil {
		return nil, err
	}
	db.reader, db.writer = reader{view: db.store.Views.Latest()}, writer{db: db}
	db.handle = engine.NewHandle(db.store)
	db.open.Store(true)
	return db, nil
}

// absolute makes messages name a file in full, and lets its directory's parents be synced.
func absolute(files vfs.FS, dir string) (string, error) {
	if dir == "" {
		return "", invalid("no directory given")
	}
	if files != vfs.OS {
		return dir, nil
	}
	return filepath.Abs(dir)
}

// readable returns why a call that only reads cannot start.
func (db *DB) readable(ctx context.Context) error {
	if err := checkContext(ctx); err != nil || db.open.Load() {
		return err
	}
	return ErrClosed
}

// writable returns why the store takes no writes, unless that is a failure.
func (db *DB) writable() error {
	switch {
	case db == nil || !db.open.Load(): // A zero Txn has none.
		return ErrClosed
	case db.options.ReadOnly:
		return ErrReadOnly
	}
	return nil
}

// Sync makes every write so far durable. Only NoSync writes need it.
func (db *DB) Sync() error {
	if err := db.writable(); err != nil {
		return err
	}
	return db.store.Writer.Apply(&write.Write{Sync: true})
}

// Flush returns when every write so far is in a table.
func (db *DB) Flush() error {
	if err := db.writable(); err != nil {
		return err
	}
	return db.store.Writer.Flush()
}

// Compact flushes, and then leaves one run and no dead data in r. No file of the store then
// holds a key that was deleted there, or its value, unless an open snapshot or cursor keeps
// that file. The zero Range is the whole store. No store needs it to stay healthy.
func (db *DB) Compact(ctx context.Context, r Range) error {
	if err := cmp.Or(checkContext(ctx), db.writable()); err != nil {
		return err
	}
	return db.store.Writer.Compact(ctx, base.Range(r).Clone())
}

// WaitIdle returns when no flush or merge is running or owed. It does at once what a store
// does within a minute of its last write: flush, and merge towards one run.
func (db *DB) WaitIdle(ctx context.Context) error {
	if err := db.readable(ctx); err != nil || db.options.ReadOnly {
		return err
	}
	return db.store.Writer.WaitIdle(ctx)
}

// Err is for health checks. It returns [ErrFailed] once the store has failed, the cause
// while a flush or merge is failing or the disk is too full for values, and [ErrClosed] after Close.
func (db *DB) Err() error {
	switch {
	case !db.open.Load():
		return ErrClosed
	case db.options.ReadOnly:
		return nil
	}
	return db.store.Writer.Err()
}

// Close makes every write durable and releases the store. Open cursors and snapshots then
// return [ErrClosed], and hold their files until they are closed too.
func (db *DB) Close() error {
	if !db.open.CompareAndSwap(true, false) {
		return ErrClosed
	}
	return db.store.Close()
}
