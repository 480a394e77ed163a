package upkeep

import (
	"cmp"
	"context"
	"runtime"
	"time"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/catalog"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/internal/engine/write"
	"github.com/siftkv/sift/memtable"
)

// sealed is a full memtable and its log. There is at most one. Its flush also prepares the
// log after next, so changing memtables costs a writer no I/O.
type sealed struct {
	memtable *memtable.Memtable
	log      *catalog.Log
}

// Rotate is write.Config.Rotate.
func (s *Scheduler) Rotate(last base.Commit) (write.Generation, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sealed != nil {
		start := time.Now()
		defer func() { s.counts.Stall += time.Since(start) }()
	}
	for s.sealed != nil {
		if err := cmp.Or(s.interruption(context.Background()), s.flushFailure.err); err != nil {
			return write.Generation{}, err
		}
		s.changed.Wait()
	}
	return s.seal(last), nil
}

func (s *Scheduler) seal(last base.Commit) write.Generation {
	next := memtable.New(s.config.MemtableBytes, last)
	s.sealed = &sealed{s.config.Catalog.Views.Rotate(next), s.log}
	s.log, s.spareLog = s.spareLog, nil
	s.flushing.Store(true)
	s.changed.Broadcast()
	return write.Generation{Log: s.log, Memtable: next}
}

// Flush returns when every commit so far is in a table.
func (s *Scheduler) Flush(ctx context.Context) error {
	target := s.writes.Last()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flushWaiters++
	defer func() { s.flushWaiters-- }()
	for {
		err := s.await(ctx, func() bool { return s.sealed == nil || s.flushed >= target }, &s.flushFailure)
		if err != nil || s.flushed >= target {
			return err
		}
		s.mu.Unlock()
		err = s.writes.Seal()
		s.mu.Lock()
		if err != nil {
			return err
		}
	}
}

func (s *Scheduler) finalFlush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flushWaiters++
	for last := s.writes.Last(); ; s.seal(last) {
		err := s.awaitUnless(s.config.Catalog.Err, func() bool { return s.sealed == nil }, &s.flushFailure)
		if err != nil || s.flushed == last {
			return err
		}
	}
}

func (s *Scheduler) runs() int { return len(s.config.Catalog.Views.Current().Tree.Runs) }

func (s *Scheduler) flushLoop() {
	merger := &Merger{Files: s.config.Catalog, Yield: func() error {
		runtime.Gosched() // Otherwise a writer may wait 10 ms for a processor.
		return nil
	}}
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.stopped {
		switch {
		case s.sealed == nil || s.flushFailure.backingOff() || s.config.Catalog.Err() != nil:
			s.changed.Wait()
		case s.runs() < compaction.StopRuns:
			s.flushSealed(merger)
			merger.Trim()
		case s.mergeFailure.backingOff():
			s.fail(&s.flushFailure, "flush", s.mergeFailure.last)
			s.changed.Broadcast()
		default:
			s.changed.Wait()
		}
	}
}

// flushHelpers leaves most processors to writers and merges, unless someone is waiting for this
// flush, or writers have had to wait for one of the last few.
func (s *Scheduler) flushHelpers() int {
	const few = 4
	if stall := s.stall(); stall > s.stallSeen {
		s.stallSeen, s.hurryUntil = stall, s.counts.Flushes+few
	}
	if s.flushWaiters > 0 || s.counts.Flushes < s.hurryUntil {
		return Workers() - 1
	}
	return Workers() / 4
}

// flushSealed is called with the lock held, and releases it for the work.
func (s *Scheduler) flushSealed(merger *Merger) {
	full, current := s.sealed, s.log
	s.flushRunning = true
	merger.Helpers = s.flushHelpers()
	s.mu.Unlock()
	s.chargeMemtables()
	start := time.Now()
	spare, bytes, err := s.flush(merger, full, current)
	if took := time.Since(start); err == nil {
		s.throttle.flushTook(took, full.memtable.Bytes(), s.config.MemtableBytes)
		s.config.Logger.Debug("sift: flushed", "bytes", bytes, "took", took)
	} else {
		s.config.Logger.Warn("sift: flush failed", "error", err)
	}

	s.mu.Lock()
	s.flushRunning = false
	if err != nil {
		s.fail(&s.flushFailure, "flush", err)
	} else {
		s.flushFailure.clear()
		s.sealed, s.spareLog, s.flushed = nil, spare, full.memtable.Commit()
		s.flushing.Store(false)
		s.counts.Flushes++
		s.counts.FlushBytes += bytes
		s.allowance += compaction.BudgetPerByte * bytes
		s.stale = true
		s.updatePressure() // Every merge worker may be in a long step, and so not pick.
	}
	s.changed.Broadcast()
	s.mu.Unlock()
	s.config.Catalog.Tables.Sweep()
	s.mu.Lock()
}

func (s *Scheduler) flush(merger *Merger, full *sealed, current *catalog.Log) (spare *catalog.Log, bytes int64, err error) {
	c := s.config.Catalog
	if spare, err = c.CreateLog(); err != nil {
		return nil, 0, err
	}
	if bytes, err = FlushMemtable(c, merger, s.config.Policy, full.memtable, [2]*catalog.Log{current, spare}); err != nil {
		c.DiscardLog(spare)
		return nil, 0, err
	}
	c.DiscardLog(full.log)
	return spare, bytes, nil
}

// FlushMemtable writes a clone of the oldest memtable as the newest run, and in the same
// edit replaces the manifest's logs and settings. It returns the bytes written.
func FlushMemtable(c *catalog.Catalog, merger *Merger, policy compaction.Policy, clone *memtable.Memtable, logs [2]*catalog.Log) (bytes int64, err error) {
	tree := c.Views.RetainTree()
	run, err := merger.Flush(policy, tree, c.Views.Clock.Now(), clone)
	tree.Release()
	if err != nil {
		return 0, err
	}
	err = c.Install(true, func(edit *manifest.Edit, _ *files.Tree) error {
		edit.Added, edit.Flushed, edit.Settings = run, clone.Commit(), policy.Settings
		edit.Logs = []manifest.Log{logs[0].Name, logs[1].Name}
		return nil
	})
	for _, t := range run {
		if bytes += t.FileBytes; err != nil {
			c.DiscardTable(t.File)
		}
	}
	return bytes, err
}
