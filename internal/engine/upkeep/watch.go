package upkeep

import (
	"sync/atomic"
	"time"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/merge"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/memtable"
)

const (
	// tick is how long after an event the watcher looks, so that one look serves many.
	tick = 250 * time.Millisecond
	// Without a write for these times, a store is paused and then idle.
	pausedAfter = 3 * time.Second
	idleAfter   = 30 * time.Second
	// maxExpiryWait allows for a wall clock that is set meanwhile.
	maxExpiryWait = time.Hour

	// A memtable under smallMemtableBytes is not worth a flush's own syncs and files.
	smallMemtableBytes = 1 << 20
	// estimateEvery is how often a changing memtable is searched for deletes that free much.
	estimateEvery = 30 * time.Second
	// maxEstimates of one that is not small cost more than its flush.
	maxEstimates = 16
)

// watcher looks at a store after writes, reads of tables, merges and discards, and at the deadlines
// that they leave. With none of those, it sleeps.
type watcher struct {
	base.Alarm
	admitted atomic.Bool // a write, since the last look

	// Only check uses the rest.
	written, flushed, estimated base.Commit
	writtenAt, estimateAt       time.Time
	estimates                   int
	reservedFor                 *files.Tree
}

func (u *Upkeep) startWatching() {
	w := &u.watcher
	w.Call, w.written, w.flushed = u.check, u.writers.Last(), u.flusher.flushed
	w.writtenAt, w.estimateAt = time.Now(), time.Now().Add(pausedAfter)
	u.Dir.Discarded = u.Tables.Bell.Ring
	w.Within(tick)
}

// noteWrite is on every write's path.
func (u *Upkeep) noteWrite() {
	if !u.watcher.admitted.Load() {
		u.watcher.admitted.Store(true)
		u.watcher.Within(tick)
	}
}

func (u *Upkeep) check() {
	w := &u.watcher
	if u.open.Err() != nil {
		return
	}
	u.Tables.Bell.Listen(func() { w.Within(tick) })
	if last := u.writers.Last(); w.admitted.Swap(false) || last != w.written {
		if last > w.written+1 {
			w.Within(tick) // More will follow, and the writer need not set the timer.
		}
		w.written, w.writtenAt = last, time.Now()
	}
	_ = u.Dir.Sweep() // What it cannot remove rings the bell.
	u.chargeMemtables()
	u.checkDisk()

	sinceWrite := time.Since(w.writtenAt)
	for _, after := range [...]time.Duration{pausedAfter, idleAfter} {
		if sinceWrite < after {
			w.Within(after - sinceWrite)
		}
	}
	if flushing := u.checkMemtable(sinceWrite); flushing {
		sinceWrite = 0 // Merges should wait for the new run.
	}
	u.merges.replan(sinceWrite, w.Within)
	now := u.Views.Clock.Confirmed()
	if expiry, ok := compaction.NextExpiry(u.Catalog.Tree().Tables, now); ok {
		w.Within(max(time.Duration(min(expiry-now, base.Time(maxExpiryWait))), tick))
	}
}

func (u *Upkeep) checkDisk() {
	w, tree := &u.watcher, u.Catalog.Tree()
	if u.space.lacksRoom() || u.space.ampleChanged() || !u.space.resizeIfAmple() && tree != w.reservedFor {
		u.maintainReserve(u.open)
	}
	if w.reservedFor = tree; u.space.lacksRoom() {
		w.Within(tick) // Nothing tells when another program frees space.
	} else if u.space.unflushedBytes() >= smallMemtableBytes {
		w.Within(time.Second) // Nor when it takes the room for the flush that is to come.
	}
}

// checkMemtable starts a flush if one is due, and reports whether one is under way.
func (u *Upkeep) checkMemtable(sinceWrite time.Duration) (flushing bool) {
	w := &u.watcher
	flushed, sealed := u.flusher.state()
	if flushed != w.flushed {
		w.flushed, w.estimates, w.estimateAt = flushed, 0, time.Now().Add(estimateEvery)
		u.Views.MemtableSkips.Store(0)
	}
	if sealed || flushed >= w.written || !u.memtableIsDue(sinceWrite) {
		return sealed
	}
	_ = u.seal(u.open) // Its failures are the flush's or the store's, and Err has them.
	return true
}

func (u *Upkeep) memtableIsDue(sinceWrite time.Duration) bool {
	w, bytes := &u.watcher, u.Views.Active().Bytes()
	large := bytes >= u.MemtableBytes/4
	if !large && bytes < smallMemtableBytes {
		w.estimates = 0
	} else if sinceWrite >= idleAfter || large && sinceWrite >= pausedAfter || w.estimates >= maxEstimates {
		return true
	}
	if bytes >= u.MemtableBytes || u.flusher.Err() != nil || u.Policy.FlushForReads(u.Views.MemtableSkips.Load(), bytes) {
		return true
	}
	if w.estimated == w.written {
		return false
	}
	if wait := time.Until(w.estimateAt); wait > 0 {
		w.Within(wait)
		return false
	}
	if u.flushFreesMuch(u.Views.Active().Clone()) {
		return true
	}
	w.estimated, w.estimateAt, w.estimates = w.written, time.Now().Add(estimateEvery), w.estimates+1
	return false
}

// flushFreesMuch reports whether a flush would let far more of the log and the tables go than it writes.
func (u *Upkeep) flushFreesMuch(clone *memtable.Memtable) bool {
	tree := u.Catalog.RetainTree()
	defer tree.Release()
	older := newOlderRuns(tree.Runs, base.Range{}, smallMemtableBytes)
	var keptBytes int64
	var source memtable.Source
	var iter merge.Iter
	source.Reset(clone)
	iter.Reset([]merge.Source{&source})
	now := u.Views.Clock.Confirmed()
	for record := iter.Seek(base.Range{}, false); record != nil; record = iter.Next() {
		if live := record.Outcome(now) == base.Live; older.add(record.Key, live) {
			if keptBytes += int64(len(record.Key)); live {
				keptBytes += int64(record.ValueBytes())
			}
		}
	}
	for _, keys := range clone.RangeDeletes() {
		older.deleteRange(keys)
	}
	const leastBytes = 32 << 10
	freedBytes := older.takeHidden() + max(clone.BatchBytes()-2*keptBytes, 0)
	return freedBytes > 2*keptBytes+min(max(tree.Bytes()/8, leastBytes), smallMemtableBytes)
}

// chargeMemtables reserves two full memtables while the store is being written. It leaves
// a store that is mostly read nearly its whole budget.
func (c *Config) chargeMemtables() {
	charge := c.MemtableBytes / 8
	if memtables := c.Views.Current().Memtables; len(memtables) > 1 || memtables[0].Bytes() > charge {
		charge = 2 * c.MemtableBytes
	}
	c.ChargeMemtables(charge)
}
