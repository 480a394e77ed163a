package upkeep

import (
	"context"
	"time"

	"github.com/siftkv/sift/internal/base"
)

const (
	tick = 250 * time.Millisecond
	// quietAfter is how long without a write makes a store idle.
	quietAfter = 3 * time.Second
	// maxMemtableAge gets deletes to the tables even under a trickle of other writes.
	maxMemtableAge = 30 * time.Second
)

// tickLoop notices what no event announces: silence, expiry, read debt, and files that
// readers have let go of.
func (s *Scheduler) tickLoop() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var written, flushed base.Commit
	var silence, age time.Duration
	for {
		select {
		case <-s.closing:
			return
		case <-ticker.C:
		}
		s.config.Catalog.Tables.Sweep()
		s.chargeMemtables()
		if last := s.writes.Last(); last != written {
			written, silence = last, 0
		} else {
			silence += tick
		}

		s.mu.Lock()
		if age += tick; s.flushed != flushed || s.flushed >= written {
			flushed, age = s.flushed, 0
		}
		due := s.sealed == nil && flushed < written &&
			(silence >= quietAfter || age >= maxMemtableAge || s.memtableBytes() >= s.config.MemtableBytes)
		s.quiet, s.stale = silence >= quietAfter && flushed >= written, true
		s.changed.Broadcast()
		s.mu.Unlock()
		if due {
			_ = s.writes.Seal() // Its failures are the flush's or the store's, and Err has them.
		}
	}
}

func (s *Scheduler) memtableBytes() int64 {
	return s.config.Catalog.Views.Current().Memtables[0].Bytes()
}

// chargeMemtables reserves two full memtables while the store is being written. It leaves
// a store that is mostly read nearly its whole budget.
func (s *Scheduler) chargeMemtables() {
	charge := s.config.MemtableBytes / 8
	if s.flushing.Load() || s.memtableBytes() > charge {
		charge = 2 * s.config.MemtableBytes
	}
	s.config.Cache.SetMemtableBytes(charge)
}

// wasteLoop merges the key ranges in which cursors keep skipping dead records.
func (s *Scheduler) wasteLoop() {
	// A flush and a merge cost about as much as skipping this many records, and one more
	// for so many bytes of memtable.
	const overheadRecords, bytesPerRecord = 50_000, 32
	waste := &s.config.Catalog.Views.Waste
	for {
		select {
		case <-s.closing:
			return
		case <-waste.Reported:
		}
		keys, due := waste.Take(overheadRecords + s.memtableBytes()/bytesPerRecord)
		if due && s.Err() == nil && s.Flush(context.Background()) == nil {
			_ = s.purge(context.Background(), &request{keys: keys}) // Err has any failure.
		}
	}
}
