package compaction

import (
	"slices"

	"github.com/siftkv/sift/internal/base"
)

// A damaged table stays where it is, and in its key range no record can pass it. So merges of
// whole runs stop at a run that has one, and merges that free space go around the table itself.

func (s Situation) hasDamage(run Run) bool {
	return len(s.Damaged) > 0 && slices.ContainsFunc(run, func(t *Table) bool { return s.Damaged[t.File] })
}

// betweenDamage applies a rule to each group of runs that have no damage, the longest first.
func betweenDamage(pick rule) rule {
	return func(p picker) []*Job {
		groups := p.split(p.hasDamage)
		slices.SortStableFunc(groups, func(a, b picker) int { return len(b.free) - len(a.free) })
		for _, group := range groups {
			if jobs := pick(group); jobs != nil {
				return jobs
			}
		}
		return nil
	}
}

// planAroundDamage plans a merge that reads no damaged table. In the range of one, the
// runs above it are merged among themselves, and so are those below.
func (p picker) planAroundDamage(reason Reason, keys base.Range) []*Job {
	for i, run := range p.free {
		for _, t := range run.Overlapping(keys) {
			if !p.Damaged[t.File] {
				continue
			}
			inside := keys.Intersect(t.Bounds)
			jobs := append(p.sub(0, i).planAroundDamage(reason, inside), p.sub(i+1, len(p.free)).planAroundDamage(reason, inside)...)
			for _, rest := range outside(keys, t.Bounds) {
				jobs = append(jobs, p.planAroundDamage(reason, rest)...)
			}
			return jobs
		}
	}
	return p.plan(reason, keys)
}

// freeable takes from an estimate of dead bytes what no merge can free: all that a damaged
// table accounts for, and what is hidden by the tables just above it, which cannot be merged past it.
func (s Situation) freeable(dead func(*Table) float64) func(*Table) float64 {
	stuck := map[*Table]float64{}
	for i, run := range s.Runs {
		for _, damaged := range run {
			if !s.Damaged[damaged.File] {
				continue
			}
			if stuck[damaged] = dead(damaged); i == 0 {
				continue
			}
			for _, t := range s.Runs[i-1].Overlapping(damaged.Bounds) {
				if damaged.Bounds.Covers(t.Bounds) {
					stuck[t] = max(stuck[t], hiddenOrDeletedBytes(t))
				}
			}
		}
	}
	return func(t *Table) float64 { return dead(t) - stuck[t] }
}
