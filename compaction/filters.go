package compaction

import (
	"slices"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
)

const (
	// budgetTolerance is how far the store's mean bits a key may stray from the budget.
	budgetTolerance = 0.025
	// One run takes at most this much of the tolerance that is left, so that the smaller
	// runs after it, which gain most from a bit, can still have theirs.
	slackShare = 0.7
	// maxExtraBits stops a tiny run's filter from growing past any use.
	maxExtraBits = 14
	// maxRepaidShare is how much of its bits a run gives up, or takes on, to bring the mean back.
	maxRepaidShare = 0.1
)

// FlushFormat returns the format for a new run of count keys that spans the given range.
func (p Policy) FlushFormat(runs []Run, keys base.Range, count int64) base.TableFormat {
	return p.format(runs, nil, keys, count)
}

func (p Policy) mergeFormat(runs []Run, rewritten []cluster) base.TableFormat {
	replaced := map[*Table]bool{}
	var count int64
	for _, c := range rewritten {
		for _, t := range c.tables {
			replaced[t] = true
			count += t.Scale(t.Props.Keys)
		}
	}
	return p.format(runs, replaced, rewritten[0].keys.Hull(rewritten[len(rewritten)-1].keys), count)
}

// format gives a new run its share of the filter budget. The ideal comes from its size
// beside the other runs in its range. Their filters are written already, though, so it is
// then limited to what keeps the whole store near the budget.
func (p Policy) format(runs []Run, replaced map[*Table]bool, keys base.Range, count int64) base.TableFormat {
	format := p.TableFormat
	if p.EvenFilters || p.Filter == base.NoFilter || count == 0 {
		return format
	}
	kept := func(t *Table) float64 {
		if replaced[t] || t.Props.Format.Filter == base.NoFilter {
			return 0
		}
		return float64(t.Scale(t.Props.Keys))
	}
	var beside []Run
	total, overspent := float64(count), 0.0
	for _, run := range runs {
		for _, t := range run {
			n := kept(t)
			total, overspent = total+n, overspent+n*(t.Props.Format.BitsPerKey-p.BitsPerKey)
		}
		if tables := run.Overlapping(keys); slices.ContainsFunc(tables, func(t *Table) bool { return kept(t) > 0 }) {
			beside = append(beside, tables)
		}
	}
	if len(beside) == 0 {
		return format
	}
	grid := newGrid(beside)
	lo, hi := grid.span(keys)
	sizes := []float64{float64(count)}
	for i := range beside {
		sums := grid.spread(beside[i:i+1], kept)
		sizes = append(sizes, sums[hi]-sums[lo])
	}
	slack := budgetTolerance * p.BitsPerKey * total
	room := func(bits float64) float64 {
		// If the other runs have overspent, this one gives up some bits, but never many.
		return min(max(min(slackShare*bits, bits)/float64(count), -maxRepaidShare*p.BitsPerKey), maxExtraBits)
	}
	most, least := room(slack-overspent), -room(slack+overspent)
	extra := filter.Split(p.Filter, p.BitsPerKey, sizes)[0] - p.BitsPerKey
	format.BitsPerKey = min(max(p.BitsPerKey+min(max(extra, least), most), filter.MinBitsPerKey), filter.MaxBitsPerKey)
	return format
}
