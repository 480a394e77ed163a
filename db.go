package sift

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"sync/atomic"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cache"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/read"
	"github.com/siftkv/sift/internal/engine/recovery"
	"github.com/siftkv/sift/internal/engine/upkeep"
	"github.com/siftkv/sift/internal/engine/write"
	"github.com/siftkv/sift/internal/engine/write/txn"
	"github.com/siftkv/sift/internal/hook"
)

// DB is a store that [Open] returned. It is safe for concurrent use.
type DB struct {
	reader
	writer

	options Options
	store   *recovery.Store
	views   *read.Views
	cache   *cache.Cache
	closed  atomic.Bool

	// A read-only store has none of these.
	pipeline     *write.Pipeline
	scheduler    *upkeep.Scheduler
	transactions *txn.Manager
}

// Open opens the store in dir, creating it if dir is missing or empty. After a crash it
// recovers by itself. If it fails, it has changed no stored byte.
func Open(dir string, opts Options) (*DB, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	env := hook.For(dir)
	if opts.InMemory {
		dir, env.FS = "/", vfs.NewMem()
	} else if dir, err = absolute(dir); err != nil {
		return nil, err
	}
	db := &DB{options: opts, cache: cache.New(opts.MemoryBytes)}
	db.cache.NoData = opts.NoCache
	open := recovery.Open
	if opts.ReadOnly {
		open = recovery.OpenReadOnly
	}
	db.store, err = open(recovery.Config{
		FS: env.FS, Dir: dir, Cache: db.cache, Clock: base.NewClock(env.Now),
		MustExist: opts.MustExist, MemtableBytes: opts.MemtableBytes,
		Policy: func(remembered base.Settings) compaction.Policy {
			return compaction.Policy{
				Settings:    opts.settings(remembered),
				TableBytes:  cmp.Or(env.TableBytes, compaction.TableBytesFor(opts.MemtableBytes)),
				EvenFilters: env.EvenFilters,
			}
		},
	})
	if err != nil {
		return nil, err
	}
	db.views = db.store.Catalog.Views
	db.reader, db.writer = reader{db.views.Latest()}, writer{db: db}
	if opts.ReadOnly {
		db.cache.SetMemtableBytes(db.views.Current().Memtables[0].Bytes())
	} else {
		db.startWriting()
	}
	return db, nil
}

// absolute keeps a store where it is if the process changes directory.
func absolute(dir string) (string, error) {
	if dir == "" {
		return "", invalid("no directory given")
	}
	if hook.For(dir).FS != vfs.OS {
		return dir, nil
	}
	return filepath.Abs(dir)
}

func (db *DB) startWriting() {
	store, memtableBytes := db.store, db.options.MemtableBytes
	db.transactions = txn.NewManager(db.views, max(memtableBytes/4, 1<<20))
	db.scheduler = upkeep.New(upkeep.Config{
		Catalog: store.Catalog, Cache: db.cache, Policy: store.Policy, Logs: store.Logs,
		MemtableBytes: memtableBytes, Logger: db.options.Logger,
	}, store.Last)
	db.pipeline = write.New(write.Config{
		MemtableBytes: memtableBytes, Older: db.views, Applied: db.transactions.Applied,
		Rotate: db.scheduler.Rotate, Fail: db.scheduler.Fail, Err: store.Catalog.Err,
	}, write.Generation{Log: store.Logs[0], Memtable: db.views.Current().Memtables[0]}, store.Last)
	db.scheduler.Start(db.pipeline)
}

// writable returns why the store takes no writes, unless that is a failure.
func (db *DB) writable() error {
	switch {
	case db.closed.Load():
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
	return db.pipeline.Commit(&write.Write{Sync: true})
}

// Flush returns when every write so far is in a table.
func (db *DB) Flush() error {
	if err := db.writable(); err != nil {
		return err
	}
	return db.scheduler.Flush(context.Background())
}

// Compact flushes, and then leaves one run and no dead data in r. The zero Range is the
// whole store. No store needs it to stay healthy.
func (db *DB) Compact(ctx context.Context, r Range) error {
	if err := cmp.Or(checkContext(ctx), db.writable()); err != nil {
		return err
	}
	return db.scheduler.Compact(ctx, base.Range(r).Clone())
}

// WaitIdle returns when no flush or merge is running or owed. It does at once what a store
// does a few seconds after its last write: flush, and merge towards one run.
func (db *DB) WaitIdle(ctx context.Context) error {
	if err := cmp.Or(checkContext(ctx), db.writable()); err != nil {
		if errors.Is(err, ErrReadOnly) {
			return nil
		}
		return err
	}
	return db.scheduler.WaitIdle(ctx)
}

// Err is for health checks. It returns [ErrFailed] once the store has failed, the cause
// while a flush or merge is failing and being retried, and [ErrClosed] after Close.
func (db *DB) Err() error {
	switch {
	case db.closed.Load():
		return ErrClosed
	case db.options.ReadOnly:
		return nil
	}
	return db.scheduler.Err()
}

// Close makes every write durable and releases the store. Open cursors and snapshots then
// return [ErrClosed], and hold their files until they are closed too.
func (db *DB) Close() error {
	if !db.closed.CompareAndSwap(false, true) {
		return ErrClosed
	}
	db.views.Stop()
	if db.options.ReadOnly {
		return db.store.Catalog.Close()
	}
	db.transactions.Close()
	return errors.Join(db.scheduler.Close(), db.store.Catalog.Close(), db.store.Lock.Close())
}
