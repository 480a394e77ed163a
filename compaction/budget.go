package compaction

import (
	"slices"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/manifest"
)

const (
	// budgetTolerance is how far the store's mean bits a key may stray from the budget.
	budgetTolerance = 0.028
	// One run takes at most this much of the tolerance that is left, so that the smaller
	// runs after it, which gain most from a bit, can still have theirs.
	slackShare = 0.7
	// maxExtraBits stops a tiny run's filter from growing past any use.
	maxExtraBits = 14
)

// FlushFormat returns the format for a new run of count keys that spans the given range.
func (p Policy) FlushFormat(runs []manifest.Run, keys base.Range, count int64) base.TableFormat {
	return p.format(runs, nil, keys, count)
}

func (p Policy) mergeFormat(runs []manifest.Run, rewritten []cluster) base.TableFormat {
	replaced := map[*manifest.Table]bool{}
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
func (p Policy) format(runs []manifest.Run, replaced map[*manifest.Table]bool, keys base.Range, count int64) base.TableFormat {
	format := p.TableFormat
	if p.EvenFilters || p.Filter == base.NoFilter || count == 0 {
		return format
	}
	kept := func(t *manifest.Table) float64 {
		if replaced[t] || t.Props.Format.Filter == base.NoFilter {
			return 0
		}
		return float64(t.Scale(t.Props.Keys))
	}
	grid := newGrid(runs)
	lo, hi := grid.span(keys)
	sizes := []float64{float64(count)}
	total, overspent := float64(count), 0.0
	for i, run := range runs {
		for _, t := range run {
			total += kept(t)
			overspent += kept(t) * (t.Props.Format.BitsPerKey - p.BitsPerKey)
		}
		if slices.ContainsFunc(run.Overlapping(keys), func(t *manifest.Table) bool { return kept(t) > 0 }) {
			sums := grid.spread(runs[i:i+1], kept)
			sizes = append(sizes, sums[hi]-sums[lo])
		}
	}
	if len(sizes) == 1 {
		return format
	}
	slack := budgetTolerance * p.BitsPerKey * total
	most := min(max(slackShare*(slack-overspent)/float64(count), 0), maxExtraBits)
	least := min(-slackShare*(slack+overspent)/float64(count), 0)
	extra := filter.Split(p.Filter, p.BitsPerKey, sizes)[0] - p.BitsPerKey
	format.BitsPerKey = min(max(p.BitsPerKey+min(max(extra, least), most), filter.MinBitsPerKey), filter.MaxBitsPerKey)
	return format
}
