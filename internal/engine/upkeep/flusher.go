package upkeep

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/memtable"
)

// flusher turns memtables into runs. A full memtable is sealed and flushed in the background
// while the next fills; there is at most one sealed. Opening, closing and emergencies drain
// all of them instead, while writers wait.
type flusher struct {
	*Config
	merges    *merges
	fullBytes atomic.Int64 // the size at which a memtable is full: MemtableBytes, or less on a small disk

	monitor
	sealed        *memtable.Memtable // a clone
	working       bool               // a goroutine is flushing it, or waiting to
	flushed       base.Commit
	waiters       int           // callers of awaitFlushed
	stallSeen     time.Duration // at the last flush
	helpedFlushes int           // how many more get every helper
}

func newFlusher(c *Config, m *merges) *flusher {
	f := &flusher{Config: c, merges: m, flushed: c.Flushed}
	f.init(f.startWorker)
	return f
}

// seal hands the memtable over to be flushed, unless it is empty. It needs the pipeline's turn,
// and waits if the last flush has not ended.
func (f *flusher) seal(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sealed != nil {
		defer func(start time.Time) { f.Throttle.AddStall(time.Since(start)) }(time.Now())
	}
	if err := f.wait(ctx, func() bool { return f.sealed == nil || f.err != nil }); err != nil || f.sealed != nil {
		return cmp.Or(err, f.err)
	}
	if active := f.Views.Active(); active.Bytes() > 0 {
		f.sealed = f.Views.Rotate(memtable.New(f.MemtableBytes, active.Clone().Commit()))
		f.Logs.Advance()
		f.announce()
	}
	return nil
}

// awaitFlushed waits for the flush in progress, and reports whether the tables then hold target.
func (f *flusher) awaitFlushed(ctx context.Context, target base.Commit) (bool, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.waiters++
	err := f.await(ctx, func() bool { return f.sealed == nil || f.flushed >= target })
	f.waiters--
	return f.flushed >= target, err
}

// state returns the last commit that the tables hold, and whether a memtable is sealed.
func (f *flusher) state() (flushed base.Commit, sealed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.flushed, f.sealed != nil
}

func (f *flusher) due() bool { return f.sealed != nil && len(f.busy) == 0 && !f.backingOff() }

func (f *flusher) startWorker() {
	if f.due() && !f.working {
		f.working = f.merges.group.start(f.work)
	}
}

// work flushes for as long as a flush is due.
func (f *flusher) work(ctx context.Context) {
	writer := &RunWriter{Files: f.Dir}
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.due() && ctx.Err() == nil {
		f.mu.Unlock()
		err := f.merges.awaitRoomForRuns(ctx, 1)
		leave := f.Limits.flushes.take(ctx)
		f.mu.Lock()
		switch {
		case !f.due() || ctx.Err() != nil:
		case err != nil:
			f.fail("flush", err)
		default:
			writer.Helpers = f.helpers()
			_ = f.flush(writer, false, nil) // It is recorded.
		}
		leave()
	}
	f.working = false
}

// helpers leaves most processors to writers and merges, unless someone is waiting for this
// flush, or writers have had to wait for one of the last few.
func (f *flusher) helpers() int {
	const few = 4
	if stall := f.Throttle.Stall(); stall > f.stallSeen {
		f.stallSeen, f.helpedFlushes = stall, few
	}
	if f.waiters > 0 || f.helpedFlushes > 0 {
		return Workers() - 1
	}
	return Workers() / 4
}

// drain flushes every memtable as one run, and moves on to unused logs. It needs the pipeline's turn.
func (f *flusher) drain() error { return f.drainBelow(nil) }

// drainBelow is drain, whose edit also adds an ingested run, unless that is nil.
func (f *flusher) drainBelow(top *files.Tree) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.busy) > 0 {
		f.changed.Wait()
	}
	return f.flush(&RunWriter{Files: f.Dir, Helpers: Workers() - 1}, true, top)
}

// flush is called with the lock held, and releases it for the work.
func (f *flusher) flush(writer *RunWriter, all bool, top *files.Tree) (err error) {
	var last base.Commit
	f.unlocked(func() { last, err = f.flushMemtables(writer, all, top) })
	switch {
	case err != nil && top != nil: // No flush was due, so none is to be tried again.
	case err != nil:
		f.fail("flush", err)
		err = f.err
	default:
		f.succeed()
		f.retryNow()
		f.sealed, f.flushed, f.helpedFlushes = nil, last, max(f.helpedFlushes-1, 0)
	}
	f.mu.Unlock()
	f.sweep()
	f.mu.Lock()
	return err
}

func (f *flusher) flushMemtables(writer *RunWriter, all bool, top *files.Tree) (last base.Commit, err error) {
	f.chargeMemtables()
	f.merges.flushBegan()
	start, memtables := time.Now(), f.Views.Current().Memtables
	clones, active := memtables[1:], memtables[0]
	if all {
		clones = append([]*memtable.Memtable{active.Clone()}, clones...)
	}
	if last = clones[0].Commit(); top != nil {
		last++
	}
	if all {
		active = memtable.New(f.MemtableBytes, last)
	}
	bytes, err := f.writeRun(writer, clones, active, all, top)
	if took, size := time.Since(start), clones[0].Bytes(); err != nil {
		f.Logger.Warn("sift: flush failed", "error", err)
	} else if size > 0 {
		if size >= f.fullBytes.Load() && !all {
			f.Throttle.FlushTook(took, size)
		}
		f.Logger.Debug("sift: flushed", "bytes", bytes, "took", took)
	}
	f.merges.flushEnded()
	_ = f.checkFiles() // The store's health has the result.
	return last, err
}

// writeRun writes clones as the newest run, and in the same edit retires their logs.
func (f *flusher) writeRun(writer *RunWriter, clones []*memtable.Memtable, active *memtable.Memtable, all bool, top *files.Tree) (bytes int64, err error) {
	kept, err := f.Logs.Keep(all, func() map[base.FileNum]int64 { return referredBytes(clones) })
	if err != nil {
		return 0, err
	}
	retire, earned := f.Logs.Retire, int64(0)
	if all {
		retire = f.Logs.RetireAll
	}
	for _, log := range kept {
		earned += log.FileBytes
	}
	tree := f.Catalog.RetainTree()
	run, err := writer.Flush(f.Policy, f.merges.situation(tree), tree, kept, clones...)
	tree.Release()
	if num, ok := unreadableTable(err); ok && f.Logs.MustKeep(num) {
		f.Logger.Warn("sift: keeping a log whose values cannot all be read", "error", err)
		return f.writeRun(writer, clones, active, all, top)
	}
	if err != nil {
		return 0, err
	}
	err = retire(func(logs []manifest.Log) error {
		return f.Catalog.Install(true, func(edit *manifest.Edit, _ *files.Tree) error {
			edit.Added, edit.AddedValues, edit.Flushed, edit.Logs = run, kept, clones[0].Commit(), logs
			if top != nil {
				addIngested(edit, top)
				earned += top.Bytes()
			}
			f.merges.account(edit, func(q *compaction.Queue) { q.Earn(earned + fileBytes(run)) })
			return nil
		}, func(tree *files.Tree) { f.Views.SetFlushed(tree, active) })
	})
	if err != nil {
		writer.discard(run...)
		return 0, err
	}
	bytes = fileBytes(run)
	f.merges.count(func(c *Counts) { c.Flushes, c.FlushBytes = c.Flushes+1, c.FlushBytes+bytes })
	return bytes, nil
}

// extendLogs readies a store for writes without a flush.
func (f *flusher) extendLogs() error {
	err := f.Logs.Extend(func(logs []manifest.Log) error {
		return f.Catalog.Install(true, func(edit *manifest.Edit, _ *files.Tree) error {
			edit.Logs = logs
			return nil
		}, f.Views.SetTree)
	})
	if err == nil && f.Views.Active().Bytes() == 0 {
		f.mu.Lock()
		f.succeed() // The flush that failed had nothing else to do.
		f.mu.Unlock()
	}
	f.sweep()
	return err
}

// checkFiles fails the store if any of its files is gone.
func (f *flusher) checkFiles() error {
	if err := f.Logs.Check(); err != nil {
		return f.Dir.Health.Fail(err)
	}
	return f.Catalog.CheckFiles()
}
