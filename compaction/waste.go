package compaction

import (
	"slices"

	"github.com/siftkv/sift/internal/base"
)

// expired drops, from the oldest run that has any, the tables in which nothing is live and
// under which there is nothing to uncover.
func (p *picker) expired() *Job {
	for i, run := range slices.Backward(p.free) {
		var steps []Step
		for _, t := range run {
			overlaps := func(older Run) bool { return len(older.Overlapping(t.Bounds)) > 0 }
			if t.Props.AllDead(p.Now) && !slices.ContainsFunc(p.free[i+1:], overlaps) && !slices.ContainsFunc(p.below, overlaps) {
				steps = append(steps, Step{Action: Drop, Keys: t.Bounds})
			}
		}
		if len(steps) > 0 {
			return &Job{Reason: Expired, Newest: run.ID(), Oldest: run.ID(), Steps: steps}
		}
	}
	return nil
}

// DeadBytes returns a function that estimates the space that merging a table down to the
// oldest run would free: what it hides, what is dead in it, and its share of the parts of
// its file that earlier merges took.
func DeadBytes(runs []Run, now base.Time) func(*Table) float64 {
	remaining := map[base.FileNum]int64{}
	for _, run := range runs {
		for _, t := range run {
			if t.Bytes < t.FileBytes {
				remaining[t.File] += t.Bytes
			}
		}
	}
	return func(t *Table) float64 {
		dead := deadRecordBytes(t, now)
		if left := remaining[t.File]; left > 0 {
			dead += float64(max(t.FileBytes-left, 0)) * float64(t.Bytes) / float64(left)
		}
		return dead
	}
}

func deadRecordBytes(t *Table, now base.Time) float64 {
	raw := t.Props.TombstoneBytes
	if t.Props.ExpiringBytes > 0 {
		raw += t.Props.ExpiredBytes(now)
	}
	return float64(t.HiddenBytes) + float64(t.Bytes)*float64(raw)/float64(max(t.Props.RawBytes, 1))
}

// deadSpace purges the key range with the most to free among those that are dead enough.
func (p *picker) deadSpace() *Job {
	// A purge holds every run and may remove none, so too many runs come first.
	if len(p.below) > 0 || len(p.Runs) >= p.shape().slowRuns {
		return nil
	}
	share, least := maxDeadShare, float64(p.TableBytes)
	if p.Idle {
		share, least = maxIdleDeadShare, 0
	}
	deadBytes := DeadBytes(p.Runs, p.Now)
	keys, ok := bestRange(p.free, deadBytes, func(dead, size float64) bool { return dead > max(share*size, least) })
	if !ok {
		return nil
	}
	return p.plan(DeadSpace, len(p.free), keys)
}

// wastedReads starts the widest merge that costs less than reads have lost for want of it.
func (p *picker) wastedReads() *Job {
	if p.Strategy == base.Tiered {
		return nil
	}
	for n := len(p.free); n > 1 && len(p.Debts) > 0; n-- {
		oldest := p.free[n-1].ID()
		debt := func(t *Table) float64 {
			if t.Run == oldest {
				return 0 // Reads would visit the merge's output instead.
			}
			return float64(t.Scale(p.Debts[t.File]))
		}
		if keys, ok := bestRange(p.free[:n], debt, func(debt, size float64) bool { return debt > size+jobOverheadBytes }); ok {
			if job := p.plan(Reads, n, keys); job != nil {
				return job
			}
		}
	}
	return nil
}

// bestRange returns the key range with the most gain among those worth merging. It tries
// the whole key space, and each table's range out to the oldest run's table boundaries.
func bestRange(runs []Run, gain func(*Table) float64, worth func(gain, size float64) bool) (best base.Range, ok bool) {
	var gainful []*Table
	var totalGain, totalSize float64
	for _, run := range runs {
		for _, t := range run {
			totalSize += float64(t.Bytes)
			if g := gain(t); g > 0 {
				gainful, totalGain = append(gainful, t), totalGain+g
			}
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

// widen extends keys to cover the tables that it overlaps.
func widen(keys base.Range, runs ...Run) base.Range {
	wide := keys
	for _, run := range runs {
		if tables := run.Overlapping(keys); len(tables) > 0 {
			wide = wide.Hull(tables[0].Bounds).Hull(tables[len(tables)-1].Bounds)
		}
	}
	return wide
}
