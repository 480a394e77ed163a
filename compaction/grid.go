package compaction

import (
	"bytes"
	"slices"

	"github.com/siftkv/sift/internal/base"
)

// grid cuts the key space into cells at the tables' starts. Tables are of like size, so
// cells are narrow where data is dense, and a table's bytes can be taken as spread evenly
// over its cells. That estimates what lies in a key range without arithmetic on keys.
type grid [][]byte

func newGrid(runs []Run) (starts grid) {
	for _, t := range slices.Concat(runs...) {
		starts = append(starts, t.Bounds.Start)
	}
	slices.SortFunc(starts, bytes.Compare)
	return slices.CompactFunc(starts, bytes.Equal)
}

// span returns the interval of the cells that keys overlaps.
func (g grid) span(keys base.Range) (lo, hi int) {
	lo, found := slices.BinarySearchFunc(g, keys.Start, bytes.Compare)
	if !found {
		lo = max(lo-1, 0)
	}
	if hi = len(g); len(keys.End) > 0 {
		hi, _ = slices.BinarySearchFunc(g, keys.End, bytes.Compare)
	}
	return lo, hi
}

// spread returns running totals of a quantity, so that sums[hi]-sums[lo] lies in a span.
func (g grid) spread(runs []Run, quantity func(*Table) float64) (sums []float64) {
	sums = make([]float64, len(g)+1)
	for _, t := range slices.Concat(runs...) {
		lo, hi := g.span(t.Bounds)
		each := quantity(t) / float64(hi-lo)
		for cell := lo; cell < hi; cell++ {
			sums[cell+1] += each
		}
	}
	for i := range g {
		sums[i+1] += sums[i]
	}
	return sums
}

// bestRange returns the key range with the most gain among those worth merging. It tries
// the whole key space, and each table's range out to the oldest run's table boundaries.
func bestRange(runs []Run, gain func(*Table) float64, worth func(gain, size float64) bool) (best base.Range, ok bool) {
	var gainful []*Table
	var totalGain, totalSize float64
	for _, t := range slices.Concat(runs...) {
		totalSize += float64(t.Bytes)
		if g := gain(t); g > 0 {
			gainful, totalGain = append(gainful, t), totalGain+g
		}
	}
	if !worth(totalGain, 0) {
		return best, false
	}
	if worth(totalGain, totalSize) {
		return base.Range{}, true
	}
	grid := newGrid(runs)
	gains, sizes := grid.spread(runs, gain), grid.spread(runs, func(t *Table) float64 { return float64(t.Bytes) })
	bestGain := 0.0
	for _, t := range gainful {
		keys := widen(t.Bounds, runs[len(runs)-1])
		lo, hi := grid.span(keys)
		if g := gains[hi] - gains[lo]; g > bestGain && worth(g, sizes[hi]-sizes[lo]) {
			best, bestGain, ok = keys, g, true
		}
	}
	return best, ok
}

// widen extends keys to cover the run's tables that it overlaps.
func widen(keys base.Range, run Run) base.Range {
	if tables := run.Overlapping(keys); len(tables) > 0 {
		return keys.Hull(tables[0].Bounds).Hull(tables[len(tables)-1].Bounds)
	}
	return keys
}
