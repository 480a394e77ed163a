package compaction

import (
	"github.com/siftkv/sift/internal/base"
)

// Debt counts the work that reads have done in a file, and that a merge might have spared them.
type Debt struct {
	Negatives, FalsePositives int64 // of its filter
	Seeks, BlocksScanned      int64
	Skipped                   int64 // dead records that cursors had to pass
}

// Work is priced as the bytes that a merge handles in the same time.
const (
	jobOverheadBytes = 1 << 20 // a job's syncs
	skipBytes        = 32
)

// visitBytes prices the work that would not arise if the table were part of an older run.
func (d Debt) visitBytes() int64 {
	return 16*d.Negatives + 256*d.FalsePositives + 256*d.Seeks + 48*d.BlocksScanned
}

// FlushForReads reports whether skipping dead records in a memtable has cost cursors more
// than a flush would.
func (p Policy) FlushForReads(skipped, memtableBytes int64) bool {
	return p.Strategy != base.Tiered && skipBytes*skipped > memtableBytes+jobOverheadBytes
}

// readDebt starts the widest merge that costs less than reads have lost for want of it, and
// that the budget covers.
func (p picker) readDebt() []*Job {
	if len(p.Debts) == 0 || p.Strategy == base.Tiered {
		return nil
	}
	ratios := sizeRatios(p.free)
	for n := len(p.free); n > 0; n-- {
		merge := p.sub(0, n)
		debt := func(t *Table) float64 {
			var bytes int64
			newer := t.Run != p.free[n-1].ID()
			// Visits to the oldest run would just go to the merge's output. And a run that is tiny
			// beside it would soon be followed by another.
			if newer && ratios[n-1] >= idleRatio {
				bytes = p.Debts[t.File].visitBytes()
			}
			if len(merge.below) == 0 && (newer || !p.clean(t)) { // Only such a merge drops all dead records.
				bytes += skipBytes * p.Debts[t.File].Skipped
			}
			return float64(t.Scale(bytes))
		}
		if keys, ok := bestRange(merge.free, debt, func(debt, size float64) bool { return debt > size+jobOverheadBytes }); ok {
			if jobs := ifWithin(p.spareBytes(), merge.plan(Reads, keys)); jobs != nil {
				return jobs
			}
		}
	}
	return nil
}
