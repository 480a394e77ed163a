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
	for _, run := range runs {
		for _, t := range run {
			starts = append(starts, t.Bounds.Start)
		}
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
	for _, run := range runs {
		for _, t := range run {
			lo, hi := g.span(t.Bounds)
			each := quantity(t) / float64(hi-lo)
			for cell := lo; cell < hi; cell++ {
				sums[cell+1] += each
			}
		}
	}
	for i := range g {
		sums[i+1] += sums[i]
	}
	return sums
}
