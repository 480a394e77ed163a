package compaction

import (
	"bytes"
	"slices"

	"github.com/siftkv/sift/internal/base"
)

// Purge returns the jobs that leave one run and no dead data in keys. After them no table,
// bound or range delete holds a key that was deleted there. No other job may be running.
func (p Policy) Purge(s Situation, keys base.Range) []*Job {
	if keys.Empty() {
		return nil
	}
	keys = enclose(s.Runs, keys)
	all := picker{Policy: p, Situation: s, free: s.Runs}
	jobs := all.plan(Requested, keys)
	// A clipped table's file still holds what lies outside its bounds, which may be any key.
	for i, run := range s.Runs {
		var rests []cluster
		for _, t := range run {
			if !t.clipped() && !t.Bounds.Overlaps(keys) {
				continue
			}
			for _, rest := range outside(t.Bounds, keys) {
				rests = append(rests, cluster{rest, []*Table{t}})
			}
		}
		jobs = append(jobs, all.sub(i, i+1).rewriteEach(Requested, rests)...)
	}
	return jobs
}

// enclose extends keys to the nearest table bounds that lie strictly outside it. A range
// delete keeps the key at which it is cut, and one at the very edge may be a deleted key.
func enclose(runs []Run, keys base.Range) (wide base.Range) {
	for _, t := range slices.Concat(runs...) {
		for _, bound := range [...][]byte{t.Bounds.Start, t.Bounds.End} {
			if bytes.Compare(bound, keys.Start) < 0 {
				wide = wide.Intersect(base.Range{Start: bound})
			} else if len(keys.End) > 0 && bytes.Compare(bound, keys.End) > 0 {
				wide = wide.Intersect(base.Range{End: bound})
			}
		}
	}
	return wide
}
