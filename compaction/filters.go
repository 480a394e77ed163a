package compaction

import (
	"slices"
	"sort"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
)

const (
	// bitsTolerance is how far the store's mean bits a key may stray from BitsPerKey at rest.
	bitsTolerance = 0.025
	// bitsRounding allows for filters being made of whole lines.
	bitsRounding = 0.005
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
	switch {
	case p.Strategy == base.Tiered:
		return p.restingFormat(runs, nil, keys, count)
	case overlaps(runs, keys):
		return p.waitingFormat()
	}
	return p.TableFormat
}

func (p picker) mergeFormat(rewritten []cluster) base.TableFormat {
	keys := rewritten[0].keys.Hull(rewritten[len(rewritten)-1].keys)
	switch {
	case p.Strategy == base.Tiered: // Its runs await no merge.
	case !overlaps(p.below, keys):
		return p.TableFormat
	case !p.Idle || len(p.below) > 1 && !p.Asked: // More than two runs hold the rate only with extra bits.
		return p.waitingFormat()
	}
	replaced := map[*Table]bool{}
	var count int64
	for _, c := range rewritten {
		for _, t := range c.tables {
			replaced[t] = true
			count += t.Scale(t.Props.Keys)
		}
	}
	return p.restingFormat(p.Runs, replaced, keys, count)
}

// waitingFormat is for a run that awaits a merge. All the runs that can gather before writers are
// slowed then waste about as many reads together as the oldest does alone.
func (p Policy) waitingFormat() base.TableFormat {
	format := p.TableFormat
	if p.EvenFilters || p.Filter == base.NoFilter {
		return format
	}
	const stepsPerBit = 4
	rate := filter.Rate(p.Filter, p.BitsPerKey) / float64(p.limits(Situation{}).slowRuns)
	most := min(2*p.BitsPerKey*(1-bitsRounding), filter.MaxBitsPerKey)
	steps := sort.Search(int((most-p.BitsPerKey)*stepsPerBit)+1, func(steps int) bool {
		return filter.Rate(p.Filter, p.BitsPerKey+float64(steps)/stepsPerBit) <= rate
	})
	format.BitsPerKey = min(p.BitsPerKey+float64(steps)/stepsPerBit, most)
	return format
}

// extraBits rewrites the newest runs of an idle store, if they have kept the bits that they got
// for waiting. Unless the user asks, it waits for the budget to cover all runs but the oldest.
func (p picker) extraBits() []*Job {
	if !p.Idle || len(p.Running) > 0 || p.Strategy == base.Tiered || p.Filter == base.NoFilter {
		return nil
	}
	var bits, extra float64
	for _, t := range slices.Concat(p.Runs...) {
		bits, extra = bits+filteredKeys(t)*p.BitsPerKey, extra+p.extraBitsOf(t)
	}
	if extra <= (bitsTolerance+bitsRounding/2)*bits {
		return nil
	}
	for n, run := range p.free {
		if extra -= sum(run, p.extraBitsOf); extra > bitsTolerance*bits {
			continue
		}
		// The oldest run has extra bits mainly if the user has lowered BitsPerKey.
		if merge := p.sub(0, n+1); p.Asked && len(merge.below) > 0 {
			return merge.plan(FilterBits, base.Range{})
		}
		if merge := p.sub(0, max(n+1, len(p.free)-1)); len(merge.below) <= 1 {
			return merge.planOptional(FilterBits, base.Range{})
		}
		break
	}
	return nil
}

func (p Policy) extraBitsOf(t *Table) float64 {
	return filteredKeys(t) * (t.Props.Format.BitsPerKey - p.BitsPerKey)
}

func filteredKeys(t *Table) float64 {
	if t.Props.Format.Filter == base.NoFilter {
		return 0
	}
	return float64(t.Scale(t.Props.Keys))
}

// restingFormat gives a run that may stay its share of the filter budget. The ideal comes from its size
// beside the other runs in its range. Their filters are written already, though, so it is
// then limited to what keeps the whole store near the budget.
func (p Policy) restingFormat(runs []Run, replaced map[*Table]bool, keys base.Range, count int64) base.TableFormat {
	format := p.TableFormat
	if p.EvenFilters || p.Filter == base.NoFilter || count == 0 {
		return format
	}
	kept := func(t *Table) float64 {
		if replaced[t] {
			return 0
		}
		return filteredKeys(t)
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
	slack := bitsTolerance * p.BitsPerKey * total
	room := func(bits float64) float64 {
		// If the other runs have overspent, this one gives up some bits, but never many.
		return min(max(min(slackShare*bits, bits)/float64(count), -maxRepaidShare*p.BitsPerKey), maxExtraBits)
	}
	most, least := room(slack-overspent), -room(slack+overspent)
	extra := filter.Split(p.Filter, p.BitsPerKey, sizes)[0] - p.BitsPerKey
	format.BitsPerKey = min(max(p.BitsPerKey+min(max(extra, least), most), filter.MinBitsPerKey), filter.MaxBitsPerKey)
	return format
}
