package compaction

import (
	"cmp"
	"math"
	"slices"

	"github.com/siftkv/sift/internal/base"
)

// picker looks at one stretch of neighbouring runs that no job owns.
type picker struct {
	Policy
	Situation
	free  []Run
	below []Run // older than free
}

// Pick returns the most urgent job among the runs that no running job owns, or nil.
func (p Policy) Pick(s Situation) *Job {
	for start, i := 0, 0; i <= len(s.Runs); i++ {
		if i < len(s.Runs) && !slices.ContainsFunc(s.Running, func(j *Job) bool { return j.Owns(s.Runs[i].ID()) }) {
			continue
		}
		if i > start {
			if job := (&picker{p, s, s.Runs[start:i], s.Runs[i:]}).pick(); job != nil {
				return job
			}
		}
		start = i + 1
	}
	return nil
}

// Purge returns the job that leaves one run and no dead data in keys, or nil if that is
// so already. No other job may be running. With wholeTables it goes on to the ends of
// the tables that it touches, so that their files are deleted.
func (p Policy) Purge(s Situation, keys base.Range, wholeTables bool) *Job {
	if wholeTables {
		keys = widen(keys, s.Runs...)
	}
	return (&picker{p, s, s.Runs, nil}).plan(Requested, len(s.Runs), keys)
}

// Superseded reports whether a running job should start no more steps, because writes have
// stopped and the merge of the whole store would write its output again.
func (p Policy) Superseded(s Situation, job *Job) bool {
	if !p.settles(s) || job.Reason != RunSizes && job.Reason != RunCount || len(s.Runs) == 0 {
		return false
	}
	oldest := len(s.Runs) - 1
	for oldest > 0 && job.Owns(s.Runs[oldest].ID()) && job.Owns(s.Runs[oldest-1].ID()) {
		oldest--
	}
	newer, older := totalBytes(s.Runs[:oldest]), totalBytes(s.Runs[oldest:])
	return float64(newer) >= idleDial*float64(older) && newer+older <= s.Allowance
}

// settles reports whether it is time to merge towards one run. A merge costs by the byte and
// saves by the key, so a few runs of large records are left until reads show a need.
func (p Policy) settles(s Situation) bool {
	const largeRecordBytes, fewRuns = 2 << 10, 8
	if !s.Idle || p.Strategy == base.Tiered {
		return false
	}
	var keys int64
	for _, run := range s.Runs {
		for _, t := range run {
			keys += t.Scale(t.Props.Keys)
		}
	}
	return len(s.Runs) > fewRuns || totalBytes(s.Runs) < largeRecordBytes*keys
}

func (p *picker) pick() *Job {
	for _, rule := range [...]func() *Job{p.expired, p.unfinished, p.deadSpace, p.reshape, p.wastedReads} {
		if job := rule(); job != nil {
			return job
		}
	}
	return nil
}

// unfinished takes up a merge that was cut short, which shows as an older run that has
// commits of newer ones. Runs flushed since are left out: they overlap the finished part.
func (p *picker) unfinished() *Job {
	dial := idleDial / 2
	if p.Strategy == base.Tiered {
		dial = p.shape().dial / 2
	}
	for last := len(p.free) - 1; last > 0 && p.Reopened; last-- {
		newest := slices.MaxFunc(p.free[last], func(a, b *Table) int { return cmp.Compare(a.Props.Commit, b.Props.Commit) })
		first := slices.IndexFunc(p.free, func(run Run) bool { return run.ID() <= RunID(newest.Props.Commit) })
		// A merge of just one key range looks the same, so the rest must be worth merging.
		if first >= 0 && first < last && sizeRatios(p.free[first : last+1])[last-first] >= dial {
			return p.planRuns(Resumed, first, last+1)
		}
	}
	return nil
}

// reshape merges whole runs for their sizes or their number.
func (p *picker) reshape() *Job {
	if len(p.free) < 2 {
		return nil
	}
	shape, ratios := p.shape(), sizeRatios(p.free)
	crowded := len(p.Runs) > shape.maxRuns
	if len(p.Running) > 0 {
		// Small jobs go first, so eager ones would starve a large one. Beside it, merge as
		// little as keeps writers going.
		const leastRuns = 4
		shape.dial, crowded = lazyDial, len(p.Runs) >= shape.slowRuns-1 && len(p.free) >= leastRuns
	} else if p.settles(p.Situation) {
		for n := widest(ratios, idleDial); n > 0; n = widest(ratios[:n-1], idleDial) {
			if job := p.plan(Idle, n, base.Range{}); job.Bytes <= p.Allowance {
				return job
			}
		}
	}
	if n := widest(ratios, shape.dial); n > 0 {
		return p.plan(RunSizes, n, base.Range{})
	}
	if crowded {
		first, end := cheapest(p.free)
		return p.planRuns(RunCount, first, end)
	}
	return nil
}

// sizeRatios gives, for each run, the size of those before it over the size of its tables
// that they overlap.
func sizeRatios(runs []Run) []float64 {
	ratios := make([]float64, len(runs))
	var newer base.Ranges
	var newerBytes int64
	for i := 1; i < len(runs); i++ {
		for _, t := range runs[i-1] {
			newer, newerBytes = append(newer, t.Bounds), newerBytes+t.Bytes
		}
		newer = base.Union(newer)
		var overlapped int64
		rest := runs[i]
		for _, keys := range newer {
			lo, hi := rest.Span(keys)
			overlapped, rest = overlapped+runBytes(rest[lo:hi]), rest[hi:]
		}
		ratios[i] = float64(newerBytes) / max(float64(overlapped), 1e-9)
	}
	return ratios
}

// widest returns how many runs to merge so that the oldest whose ratio reaches the dial
// absorbs the others, or 0.
func widest(ratios []float64, dial float64) int {
	for i := len(ratios) - 1; i > 0; i-- {
		if ratios[i] >= dial {
			return i + 1
		}
	}
	return 0
}

// cheapest returns the neighbouring runs whose merge gains the most order for each byte
// written, which is when they are many and alike: it maximises the entropy of their sizes.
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

func runBytes(tables []*Table) (total int64) {
	for _, t := range tables {
		total += t.Bytes
	}
	return total
}

func totalBytes(runs []Run) (total int64) {
	for _, run := range runs {
		total += runBytes(run)
	}
	return total
}
