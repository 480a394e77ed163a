// Package upkeep is the work that keeps a store in shape: it flushes memtables, carries out the
// merges that package compaction picks, and keeps room on the disk. Each of the three has its own
// lock, and calls only those before it: merges, then the flusher, then space.
package upkeep

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/read"
	"github.com/siftkv/sift/internal/engine/write"
)

// Workers returns how many goroutines may merge at once, or share one flush.
func Workers() int { return min(runtime.GOMAXPROCS(0), 8) }

// Config is what upkeep works on.
type Config struct {
	Dir      *files.Directory
	Catalog  *files.Catalog
	Tables   *files.Tables
	Reserve  *files.Reserve
	Views    *read.Views
	Logs     *write.Logs
	Throttle *write.Throttle

	Policy        compaction.Policy
	MemtableBytes int64
	Flushed       base.Commit // the last commit that the tables hold at the start
	Logger        *slog.Logger
	Limits        Limits
	// ChargeMemtables is told how much of the memory budget the memtables need.
	ChargeMemtables func(bytes int64)
}

// sweep removes the discarded files. Any that cannot go yet wait for the next call.
func (c *Config) sweep() { _ = c.Dir.Sweep() }

// Writers is the commit pipeline, as upkeep needs it.
type Writers interface {
	Last() base.Commit
	Pause(func() error) error
	Stop()
}

// Counts is what upkeep has done.
type Counts struct {
	Flushes, Merges, TablesMoved, TablesDropped int64
	FlushBytes, MergeBytes                      int64
	Ingests, IngestBytes, IngestUserBytes       int64
	DebtBytes, BudgetBytes                      int64 // at present
}

// Upkeep owns the goroutines that flush, merge and watch. Each runs only while it has work.
type Upkeep struct {
	*Config
	writers Writers
	merges  *merges
	flusher *flusher
	space   *space

	open        context.Context // ends when the store fails, or Close begins
	refuseCalls context.CancelCauseFunc
	group       workerGroup
	watcher     watcher
	stopRescue  func() bool
	rescued     sync.Once
}

// started holds every open store. An idle one has no goroutine, so the collector would otherwise
// close the files of one that its user has dropped, and end its lock.
var started sync.Map

// New moves a store that has just been loaded to new logs and a new manifest, so that nothing
// rests on bytes that were readable but never reached the disk.
func New(c *Config) (*Upkeep, error) {
	u := &Upkeep{Config: c}
	u.merges = newMerges(c, &u.group)
	u.flusher = newFlusher(c, u.merges)
	u.space = &space{Config: c, flusher: u.flusher, merges: u.merges}
	if err := cmp.Or(u.space.prepareWrites(), c.Dir.Health.Err()); err != nil {
		return nil, err
	}
	u.space.refill(0)
	u.merges.counts = Counts{}
	u.open, u.refuseCalls = context.WithCancelCause(c.Dir.Health.Context())
	return u, nil
}

// Start lets work begin, which it may until Close.
func (u *Upkeep) Start(writers Writers) {
	u.writers = writers
	u.chargeMemtables()
	started.Store(u, nil)
	u.stopRescue = context.AfterFunc(u.Dir.Health.Context(), u.rescue)
	u.startWatching()
	u.group.open(u.Dir.Health.Context())
	u.merges.update(u.merges.queue.Invalidate)
}

// Admit is write.Config.Admit.
func (u *Upkeep) Admit(batch []byte) error {
	u.noteWrite()
	return u.space.admit(u.open, batch)
}

// Delay slows a write of the given size if flushes or merges are falling behind.
func (u *Upkeep) Delay(bytes int) {
	full := u.flusher.fullBytes.Load()
	room := full
	if memtables := u.Views.Current().Memtables; len(memtables) > 1 {
		room -= memtables[0].Bytes()
	}
	u.Throttle.Wait(bytes, room, full)
}

// Recover does what can be done about a write's error, and reports whether to try again.
func (u *Upkeep) Recover(err error) (retry bool) {
	if errors.Is(err, base.ErrFailed) {
		u.rescue()
		return false
	}
	if _, ok := errors.AsType[deleteRefused](err); ok {
		const briefRead = 20 * time.Millisecond
		time.Sleep(briefRead)
		return true
	}
	if retry = vfs.IsFull(err) && !errors.Is(err, errTooFull); retry {
		u.space.refused.Store(true)
	}
	return retry
}

// rescue saves the memtables of a store that has failed because its log or manifest is gone.
// Nothing else on the disk has their writes, and the program may be about to exit.
func (u *Upkeep) rescue() {
	err := u.Dir.Health.Err()
	if err == nil {
		return
	}
	u.rescued.Do(func() {
		u.Logger.Error("sift: the store has failed", "error", err)
		if errors.Is(err, vfs.ErrGone) {
			err = u.writers.Pause(func() error { return u.Catalog.Rescue(u.flusher.drain) })
			u.Logger.Warn("sift: tried to save what was in memory", "error", err)
		}
	})
}

// Err returns the store's failure, or else why it refuses values or is retrying other work.
func (u *Upkeep) Err() error {
	err := cmp.Or(u.Dir.Health.Err(), u.flusher.Err(), u.merges.failure())
	if err == nil && u.space.short.Load() {
		return u.space.errFull()
	}
	return err
}

// Counts returns the current figures.
func (u *Upkeep) Counts() Counts {
	u.merges.mu.Lock()
	defer u.merges.mu.Unlock()
	counts := u.merges.counts
	counts.DebtBytes, counts.BudgetBytes = u.merges.queue.DebtBytes(), u.merges.queue.BudgetBytes()
	return counts
}

// call runs a user's call with a context that also ends with the store. If the disk is full, it
// reclaims space and tries once more.
func (u *Upkeep) call(ctx context.Context, work func(context.Context) error) error {
	both, cancel := context.WithCancelCause(u.open)
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { cancel(ctx.Err()) })()
	err := work(both)
	if vfs.IsFull(err) && both.Err() == nil {
		u.maintainReserve(both)
		err = work(both)
	}
	u.rescue()
	return err
}

// pause runs fn between writes. It returns as soon as ctx ends, even if a stalled writer has the turn.
func (u *Upkeep) pause(ctx context.Context, fn func() error) error {
	done := make(chan error, 1)
	go func() {
		done <- u.writers.Pause(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return fn()
		})
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (u *Upkeep) maintainReserve(ctx context.Context) {
	_ = u.pause(ctx, func() error { u.space.maintainReserve(ctx); return nil }) // Only ctx can fail it.
}

// seal starts a flush, if there is a spare log to move on to. To wait for one would stop writers.
func (u *Upkeep) seal(ctx context.Context) error {
	return u.pause(ctx, func() error {
		if _, sealed := u.flusher.state(); sealed || !u.Logs.Writable() {
			return nil
		}
		return u.flusher.seal(ctx)
	})
}

// StartFlush seals the memtable on another goroutine, which then calls sealed. It does nothing in a
// store that has failed or closed.
func (u *Upkeep) StartFlush(sealed func()) {
	u.group.start(func(context.Context) {
		_ = u.seal(u.open) // Its failures are the flush's or the store's, and Err has them.
		sealed()
	})
}

// Flush returns when every commit so far is in a table.
func (u *Upkeep) Flush() error { return u.call(context.Background(), u.flush) }

func (u *Upkeep) flush(ctx context.Context) error {
	err := u.pause(ctx, func() error {
		if u.Logs.Writable() {
			return nil
		}
		return u.flusher.drain() // Open had no room to.
	})
	if err != nil {
		return err
	}
	for target := u.writers.Last(); ; {
		if done, err := u.flusher.awaitFlushed(ctx, target); done || err != nil {
			return err
		}
		if err := u.seal(ctx); err != nil {
			return err
		}
	}
}

// Compact flushes, and then leaves one run and no trace of dead data in keys.
func (u *Upkeep) Compact(ctx context.Context, keys base.Range) error {
	return u.call(ctx, func(ctx context.Context) (err error) {
		if err = u.flush(ctx); err == nil {
			err = u.merges.compact(ctx, keys)
		}
		if err == nil && keys.Covers(base.Range{}) {
			err = u.Catalog.DropOldHistory(u.Views.SetTree)
		}
		if err == nil {
			err = u.removeObsolete(ctx)
		}
		return err
	})
}

// removeObsolete returns once the files and edits that merges have replaced are gone, but for
// those that readers hold.
func (u *Upkeep) removeObsolete(ctx context.Context) error {
	// A flush or a merge holds every table that there was when it began.
	err := cmp.Or(u.flusher.awaitBegun(ctx), u.merges.awaitBegun(ctx))
	if err == nil {
		err = u.Catalog.ForgetEdits()
	}
	// Windows removes no file that a reader in another process holds, and does not say that this is why.
	if refusal := u.Dir.Sweep(); err == nil && runtime.GOOS != "windows" && !errors.Is(refusal, syscall.EBUSY) {
		err = refusal
	}
	return err
}

// WaitIdle flushes, and then does at once the merges that wait for writes to stop.
func (u *Upkeep) WaitIdle(ctx context.Context) error {
	return u.call(ctx, func(ctx context.Context) (err error) {
		if err = u.flush(ctx); err == nil {
			err = u.merges.settle(ctx)
		}
		u.sweep()
		u.maintainReserve(ctx)
		return err
	})
}

// Close ends all work. It flushes, so that the next Open has nothing to replay, or failing
// that syncs the log.
func (u *Upkeep) Close() error {
	u.refuseCalls(base.ErrClosed)
	u.writers.Stop()
	u.watcher.Stop()
	u.stopRescue()
	defer started.Delete(u)
	health := u.Dir.Health
	if err := u.writers.Pause(u.flushForClose); err == nil {
		u.merges.update(u.merges.queue.Closing)
		_ = u.merges.settle(health.Context()) // A failure here loses nothing, and the next Open will meet it again.
	} else if health.Err() == nil {
		u.Logger.Warn("sift: closing without a flush", "error", err)
		if err = u.writers.Pause(u.Logs.Sync); err != nil {
			_ = health.Fail(err)
		}
	}
	u.group.close()
	u.flusher.retry.Stop()
	u.merges.retry.Stop()
	err := u.flusher.checkFiles()
	u.rescue()
	_ = u.Dir.Sweep() // The next writer removes what is left.
	if err == nil {
		_ = u.writers.Pause(func() error { u.space.refill(0); return nil })
	}
	return errors.Join(err, u.Logs.Close())
}

func (u *Upkeep) flushForClose() error {
	if flushed, _ := u.flusher.state(); flushed == u.writers.Last() {
		return nil
	}
	if err := u.merges.awaitRoomForRuns(u.Dir.Health.Context(), 1); err != nil {
		return err
	}
	return u.flusher.drain()
}
