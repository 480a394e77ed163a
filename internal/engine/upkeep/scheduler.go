// Package upkeep runs a store's flushes and merges, and slows writers when those
// fall behind. What to merge is package compaction's decision; this one says when.
package upkeep

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cache"
	"github.com/siftkv/sift/internal/engine/catalog"
)

// Workers returns how many goroutines may merge at once, or share one flush.
func Workers() int { return min(runtime.GOMAXPROCS(0), 8) }

// Writes is the commit pipeline, as the scheduler needs it.
type Writes interface {
	Last() base.Commit
	Seal() error
	Stop()
	SyncStopped() error
}

// Config is what a scheduler works on.
type Config struct {
	Catalog       *catalog.Catalog
	Cache         *cache.Cache
	Policy        compaction.Policy
	MemtableBytes int64
	Logs          [2]*catalog.Log // as the manifest names them
	Logger        *slog.Logger
}

// Counts is what the scheduler has done.
type Counts struct {
	Flushes, Merges, TablesMoved, TablesDropped int64
	FlushBytes, MergeBytes                      int64
	DebtBytes                                   int64 // at present
	Stall                                       time.Duration
}

// Scheduler owns one goroutine that flushes, a few that merge, and two that watch.
type Scheduler struct {
	config   Config
	writes   Writes
	procs    int
	throttle throttle
	closing  chan struct{} // closed when users' calls should give up
	watchers sync.WaitGroup
	workers  sync.WaitGroup

	flushing atomic.Bool // a memtable is sealed

	mu      sync.Mutex // never held across I/O
	changed sync.Cond
	stopped bool
	counts  Counts

	log, spareLog *catalog.Log // no spare while a memtable is sealed
	sealed        *sealed
	flushed       base.Commit
	flushRunning  bool
	flushWaiters  int // callers of Flush and Close
	flushFailure  failure
	stallSeen     time.Duration // at the last flush
	hurryUntil    int64         // a count of flushes

	jobs         []*job
	requests     []*request
	steps        int  // being carried out
	stale        bool // the picker has not seen the latest change
	reopened     bool // the picker has not yet run
	quiet        bool // nothing has been written for a while
	settling     int  // callers of WaitIdle
	allowance    int64
	mergeFailure failure
	parting      bool // Close is waiting, and no job may write more than the allowance
}

// New returns a scheduler for a store whose tables hold every commit up to flushed.
func New(config Config, flushed base.Commit) *Scheduler {
	s := &Scheduler{
		config: config, procs: runtime.GOMAXPROCS(0), closing: make(chan struct{}),
		log: config.Logs[0], spareLog: config.Logs[1], flushed: flushed, stale: true, reopened: true,
		// Enough to finish the merge that the last Close may have cut short.
		allowance: config.Catalog.Views.Current().Tree.Bytes(),
	}
	s.changed.L = &s.mu
	return s
}

// Start starts the goroutines, which run until Close.
func (s *Scheduler) Start(writes Writes) {
	s.writes = writes
	s.chargeMemtables()
	s.workers.Go(s.flushLoop)
	for range max(Workers(), 2) {
		s.workers.Go(s.mergeLoop)
	}
	s.watchers.Go(s.tickLoop)
	s.watchers.Go(s.wasteLoop)
}

// Fail records a failure of the log, and wakes whoever waits for work that will not come.
func (s *Scheduler) Fail(cause error) error {
	err := s.config.Catalog.Fail(cause)
	s.config.Logger.Error("sift: log write failed", "error", cause)
	s.wake()
	return err
}

func (s *Scheduler) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changed.Broadcast()
}

// Err returns the store's failure, or else why flushing or merging is being retried.
func (s *Scheduler) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.config.Catalog.Err(), s.flushFailure.err, s.mergeFailure.err)
}

// Counts returns the current figures.
func (s *Scheduler) Counts() Counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := s.counts
	counts.Stall = s.stall()
	for _, j := range s.jobs {
		counts.DebtBytes += j.owed
	}
	return counts
}

func (s *Scheduler) stall() time.Duration {
	return s.counts.Stall + time.Duration(s.throttle.slept.Load())
}

// interruption returns why a user's call should stop waiting, if it should.
func (s *Scheduler) interruption(ctx context.Context) error {
	select {
	case <-s.closing:
		return base.ErrClosed
	default:
		return cmp.Or(s.config.Catalog.Err(), ctx.Err())
	}
}

// await waits, with the lock held, until done or an interruption. Work that is backing off
// is tried again at once, since the caller may have just freed space, and it is only a
// new failure of the watched kinds that is returned.
func (s *Scheduler) await(ctx context.Context, done func() bool, watched ...*failure) error {
	defer context.AfterFunc(ctx, s.wake)()
	return s.awaitUnless(func() error { return s.interruption(ctx) }, done, watched...)
}

func (s *Scheduler) awaitUnless(interrupted func() error, done func() bool, watched ...*failure) error {
	s.flushFailure.retryNow()
	s.mergeFailure.retryNow()
	s.changed.Broadcast()
	seen := make([]int, len(watched))
	for i, f := range watched {
		seen[i] = f.total
	}
	for {
		if err := interrupted(); err != nil || done() {
			return err
		}
		for i, f := range watched {
			if f.total > seen[i] {
				return f.last
			}
		}
		s.changed.Wait()
	}
}

// WaitIdle flushes, and then does at once the merges that wait for writes to stop.
func (s *Scheduler) WaitIdle(ctx context.Context) error {
	if err := s.Flush(ctx); err != nil {
		return err
	}
	defer s.config.Catalog.Tables.Sweep()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settling++
	defer func() { s.settling-- }()
	s.stale = true
	return s.await(ctx, s.settled, &s.flushFailure, &s.mergeFailure)
}

// maxPartingBytes is what merges may write during Close: about a tenth of a second's worth.
const maxPartingBytes = 32 << 20

// settleBeforeClose does the merges that idleness would, if they are quick. A small store that
// is loaded and closed is often read next by a process that is read-only or short-lived.
func (s *Scheduler) settleBeforeClose() {
	s.allowance = min(2*compaction.BudgetPerByte*s.counts.FlushBytes, maxPartingBytes)
	s.parting, s.quiet, s.stale = true, true, true
	for _, j := range s.jobs {
		if j.owed > s.allowance {
			j.abandon()
		}
	}
	// A failure here loses nothing, and the next Open will meet it again.
	_ = s.awaitUnless(s.config.Catalog.Err, s.settled, &s.mergeFailure)
}

func (s *Scheduler) settled() bool {
	return s.sealed == nil && !s.stale && len(s.jobs)+len(s.requests) == 0
}

// Close ends all work. It flushes, so that the next Open has nothing to replay, or failing
// that syncs the log.
func (s *Scheduler) Close() error {
	close(s.closing)
	s.wake()
	s.writes.Stop()
	s.watchers.Wait()

	err := s.finalFlush()
	if err != nil && s.config.Catalog.Err() == nil {
		s.config.Logger.Warn("sift: closing without a flush", "error", err)
		if err = s.writes.SyncStopped(); err != nil {
			err = s.config.Catalog.Fail(err)
		}
	}
	s.mu.Lock()
	if s.sealed == nil {
		s.settleBeforeClose()
	}
	s.stopped = true
	s.flushFailure.retryNow()
	s.mergeFailure.retryNow()
	s.changed.Broadcast()
	s.mu.Unlock()
	s.workers.Wait()

	other := s.spareLog
	if s.sealed != nil {
		other = s.sealed.log
	}
	return errors.Join(err, s.log.Close(), other.Close())
}
