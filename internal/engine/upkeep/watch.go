package upkeep

import (
	"time"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
)

const (
	tick = 250 * time.Millisecond
	// Another program may be filling the disk, however idle the store is.
	ticksPerDiskCheck = 4
	// quietAfter is how long without a write makes a store idle.
	quietAfter = 3 * time.Second
	// maxMemtableAge gets deletes to the tables even under a trickle of other writes.
	maxMemtableAge = 30 * time.Second
)

// watch notices what no event announces: silence, expiry, the work of reads, the room on the
// disk, and files that readers have let go of.
func (u *Upkeep) watch() {
	defer u.rescue()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var written, lastFlushed base.Commit
	var silence, age time.Duration
	var tended *files.Tree
	for ticks := 1; ; ticks++ {
		select {
		case <-u.open.Done():
			return
		case <-ticker.C:
		}
		_ = u.Dir.Sweep() // The next sweep tries again.
		u.chargeMemtables()
		if tree := u.Catalog.Tree(); tree != tended || u.space.wantsTending() || ticks%ticksPerDiskCheck == 0 && u.space.ampleChanged() {
			tended = tree
			u.tend(u.open)
		}
		if silence += tick; u.writers.Last() != written {
			written, silence = u.writers.Last(), 0
		}
		flushed, sealed := u.flusher.state()
		if age += tick; flushed != lastFlushed || flushed >= written {
			lastFlushed, age = flushed, 0
			u.Views.MemtableSkips.Store(0)
		}
		u.merges.tick(silence >= quietAfter && flushed >= written)
		if !sealed && flushed < written && (silence >= quietAfter || age >= maxMemtableAge || u.memtableIsDue()) {
			_ = u.seal(u.open) // Its failures are the flush's or the store's, and Err has them.
		}
	}
}

// memtableIsDue reports whether the memtable is full, or has cost cursors more than a flush would.
func (u *Upkeep) memtableIsDue() bool {
	bytes := u.Views.Active().Bytes()
	return bytes >= u.MemtableBytes || u.Policy.FlushForReads(u.Views.MemtableSkips.Load(), bytes)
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
