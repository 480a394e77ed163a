package read

import (
	"sync/atomic"

	"github.com/siftkv/sift/sstable"
)

const histogramSize = 8

// counters is one stripe of the readers' counts, on two cache lines.
type counters struct {
	tablesPerRead [histogramSize]atomic.Int64

	negatives, truePositives, falsePositives  atomic.Int64
	blocksRead, entriesSkipped, tablesSkipped atomic.Int64
	cacheHits, cacheMisses                    atomic.Int64
}

// takeCacheCounts moves b's counts here.
func (c *counters) takeCacheCounts(b *sstable.Buffers) {
	add(&c.cacheHits, b.Hits)
	add(&c.cacheMisses, b.Misses)
	b.Hits, b.Misses = 0, 0
}

// add spares the atomic operation when there is nothing to add, as is usual.
func add(counter *atomic.Int64, n int64) {
	if n != 0 {
		counter.Add(n)
	}
}

// Counts is what readers have done.
type Counts struct {
	Gets                                      int64
	TablesPerRead                             [histogramSize]int64
	Negatives, TruePositives, FalsePositives  int64
	BlocksRead, EntriesSkipped, TablesSkipped int64
	CacheHits, CacheMisses                    int64
}

// Counts adds up the stripes.
func (vs *Views) Counts() (sum Counts) {
	for i := range vs.counters {
		c := &vs.counters[i]
		for tables := range c.tablesPerRead {
			gets := c.tablesPerRead[tables].Load()
			sum.Gets += gets
			sum.TablesPerRead[tables] += gets
			sum.BlocksRead += gets * int64(tables)
		}
		sum.Negatives += c.negatives.Load()
		sum.TruePositives += c.truePositives.Load()
		sum.FalsePositives += c.falsePositives.Load()
		sum.BlocksRead += c.blocksRead.Load() // those that the histogram does not imply
		sum.EntriesSkipped += c.entriesSkipped.Load()
		sum.TablesSkipped += c.tablesSkipped.Load()
		sum.CacheHits += c.cacheHits.Load()
		sum.CacheMisses += c.cacheMisses.Load()
	}
	return sum
}
