package compaction

import (
	"cmp"
	"math"
	"slices"

	"github.com/siftkv/sift/internal/base"
)

// picker looks at some neighbouring runs that no job owns.
type picker struct {
	Policy
	Situation
	free     []Run
	below    []Run // all that are older
	eviction eviction
}

// sub returns the picker for free[first:end].
func (p picker) sub(first, end int) picker {
	p.free, p.below = p.free[first:end], p.Runs[len(p.Runs)-len(p.below)-len(p.free)+end:]
	return p
}

// split returns a picker for each group of runs between the excluded ones.
func (p picker) split(excluded func(Run) bool) (groups []picker) {
	for first, i := 0, 0; i <= len(p.free); i++ {
		if i == len(p.free) || excluded(p.free[i]) {
			if i > first {
				groups = append(groups, p.sub(first, i))
			}
			first = i + 1
		}
	}
	return groups
}

// A rule returns the jobs that are due for one reason, or nil.
type rule func(picker) []*Job

var rules = [...]rule{
	picker.expired, betweenDamage(picker.unfinished), picker.deadSpace,
	betweenDamage(picker.wholeRuns), betweenDamage(picker.readDebt),
	betweenDamage(picker.extraBits), betweenDamage(picker.smallTables),
}

// Pick returns the most urgent merge among the runs that no running job owns, or nil. It is
// one job, unless it has to go around a damaged table.
func (p Policy) Pick(s Situation) []*Job {
	owned := func(run Run) bool {
		return slices.ContainsFunc(s.Running, func(j *Job) bool { return j.Owns(run.ID()) })
	}
	for _, group := range (picker{p, s, s.Runs, nil, s.evict()}).split(owned) {
		for _, pick := range rules {
			if jobs := pick(group); jobs != nil {
				return jobs
			}
		}
	}
	return nil
}

// Superseded reports whether a running job should start no more steps, because writes have
// stopped and the merge of the whole store would write its output again.
func (p Policy) Superseded(s Situation, job *Job) bool {
	if job.Reason != RunSizes && job.Reason != RunCount || len(s.Runs) == 0 || !p.wantsOneRun(s) || slices.ContainsFunc(s.Runs, s.hasDamage) {
		return false
	}
	oldest := len(s.Runs) - 1
	for oldest > 0 && job.Owns(s.Runs[oldest].ID()) && job.Owns(s.Runs[oldest-1].ID()) {
		oldest--
	}
	newer, older := totalBytes(s.Runs[:oldest]), totalBytes(s.Runs[oldest:])
	return float64(newer) >= s.quietRatio()*float64(older) && newer+older <= s.BudgetBytes
}

// wantsOneRun reports whether it is time to merge towards one run. A merge costs by the byte and
// saves by the key, so a few runs of large records are left until reads show a need.
func (p Policy) wantsOneRun(s Situation) bool {
	const largeRecordBytes, fewRuns = 2 << 10, 8
	if !s.Idle && !s.Paused || p.Strategy == base.Tiered {
		return false
	}
	keys := sum(slices.Concat(s.Runs...), func(t *Table) float64 { return float64(t.Scale(t.Props.Keys)) })
	return len(s.Runs) > fewRuns || float64(totalBytes(s.Runs)) < largeRecordBytes*keys
}

// quietRatio is the size ratio from which a store that is not being written merges into one run.
// A pause may be only the gap between two bursts.
func (s Situation) quietRatio() float64 {
	if s.Idle {
		return idleRatio
	}
	return doublingRatio
}

// towardsOneRun returns the widest merge that suits a store that is not being written, and that the
// budget covers.
func (p picker) towardsOneRun(ratios []float64) []*Job {
	for n := widest(ratios, p.quietRatio()); n > 0 && (p.Idle || n == len(p.Runs)); n = widest(ratios[:n-1], idleRatio) {
		if jobs := p.sub(0, n).planOptional(Idle, reach(p.free[:n])); jobs != nil {
			return jobs
		}
	}
	return nil
}

// unfinished takes up a merge that was cut short, which shows as an older run that has
// commits of newer ones. Runs flushed since are left out: they overlap the finished part.
func (p picker) unfinished() []*Job {
	ratio := idleRatio / 2
	if p.Strategy == base.Tiered {
		ratio = p.limits(p.Situation).sizeRatio / 2
	}
	for last := len(p.free) - 1; last > 0 && p.Reopened; last-- {
		newest := slices.MaxFunc(p.free[last], func(a, b *Table) int { return cmp.Compare(a.Props.Commit, b.Props.Commit) })
		first := slices.IndexFunc(p.free, func(run Run) bool { return run.ID() <= RunID(newest.Props.Commit) })
		// A merge of just one key range looks the same, so the rest must be worth merging.
		if first >= 0 && first < last && sizeRatios(p.free[first : last+1])[last-first] >= ratio {
			return ifWithin(p.BudgetBytes, p.sub(first, last+1).planWhole(Resumed))
		}
	}
	return nil
}

// wholeRuns merges runs for their sizes or their number.
func (p picker) wholeRuns() []*Job {
	if len(p.free) < 2 {
		return nil
	}
	limits, ratios := p.limits(p.Situation), sizeRatios(p.free)
	tooMany := len(p.Runs) > limits.maxRuns
	if len(p.Running) > 0 {
		// Small jobs go first, so eager ones would starve a large one. Beside it, merge as
		// little as keeps writers going.
		const leastRuns = 4
		limits.sizeRatio, tooMany = lazyRatio, len(p.Runs) >= limits.slowRuns-1 && len(p.free) >= leastRuns
	} else if p.wantsOneRun(p.Situation) {
		if jobs := p.towardsOneRun(ratios); jobs != nil {
			return jobs
		}
	}
	if n := widest(ratios, limits.sizeRatio); n > 0 {
		return p.sub(0, n).planWhole(RunSizes)
	}
	if tooMany {
		return p.sub(cheapest(p.free)).planWhole(RunCount)
	}
	return nil
}

// smallTables joins the smallest neighbours in a run that has too many tables, as a load in
// key order leaves: no other merge rewrites them.
func (p picker) smallTables() []*Job {
	const (
		fewTables, manyTables = 96, 1000
		meanBytes             = 4 << 20 // allowed between the two
		joined                = 8
	)
	for i, run := range p.free {
		if int64(len(run)) <= min(max(runBytes(run)/meanBytes, fewTables), manyTables) {
			continue
		}
		least := run[:joined]
		for end := joined; end <= len(run); end++ {
			if runBytes(run[end-joined:end]) < runBytes(least) {
				least = run[end-joined : end]
			}
		}
		if runBytes(least) <= joined/2*p.maxTableBytes() {
			return p.sub(i, i+1).rewriteEach(TableCount, []cluster{{least[0].Bounds.Hull(least[joined-1].Bounds), least}})
		}
	}
	return nil
}

// sizeRatios gives, for each run, the size of those before it over the size of its tables
// that they overlap.
func sizeRatios(runs []Run) []float64 {
	ratios := make([]float64, len(runs))
	var newer base.Ranges
	var bytes int64
	for i := 1; i < len(runs); i++ {
		for _, t := range runs[i-1] {
			newer, bytes = append(newer, t.Bounds), bytes+t.Bytes
		}
		newer = base.Union(newer)
		var overlapped int64
		rest := runs[i]
		for _, keys := range newer {
			lo, hi := rest.Span(keys)
			overlapped, rest = overlapped+runBytes(rest[lo:hi]), rest[hi:]
		}
		ratios[i] = float64(bytes) / max(float64(overlapped), 1e-9)
	}
	return ratios
}

// widest returns how many runs to merge so that the oldest whose ratio reaches least
// absorbs the others, or 0.
func widest(ratios []float64, least float64) int {
	for i := len(ratios) - 1; i > 0; i-- {
		if ratios[i] >= least {
			return i + 1
		}
	}
	return 0
}

// cheapest returns the neighbouring runs whose merge does the most good for each byte written,
// which is when they are many and of like size: it maximises the entropy of their sizes.
func cheapest(runs []Run) (first, end int) {
	var total, weighted, best float64
	for i, run := range runs {
		size := float64(max(runBytes(run), 1))
		total += size
		weighted += size * math.Log(size)
		if entropy := math.Log(total) - weighted/total; i > 0 && (end == 0 || entropy > best) {
			end, best = i+1, entropy
		}
	}
	// Far smaller runs would count against the cap for as long as the large ones take.
	small := totalBytes(runs[:end]) / int64(4*end)
	for first < end-2 && runBytes(runs[first]) < small {
		first++
	}
	return first, end
}
