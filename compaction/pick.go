package compaction

import (
	"math"
	"slices"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/manifest"
)

// picker looks at one stretch of neighbouring runs that no job owns.
type picker struct {
	Policy
	Situation
	free  []manifest.Run
	below []manifest.Run // older than free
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

func (p *picker) pick() *Job {
	if job := p.expired(); job != nil {
		return job
	}
	if job := p.deadSpace(); job != nil {
		return job
	}
	if len(p.free) < 2 {
		return nil
	}
	ratios := sizeRatios(p.free)
	if n := widest(ratios, p.dial()); n > 0 {
		return p.plan(RunSizes, n, base.Range{})
	}
	if len(p.Runs) > MaxRuns && len(p.free) > MaxRuns/8 {
		return p.plan(RunCount, cheapest(p.free), base.Range{})
	}
	if p.Strategy == base.Tiered {
		return nil
	}
	// Settling waits for other jobs, or it would merge what it must soon merge again.
	if p.Idle && len(p.Running) == 0 {
		for n := widest(ratios, idleDial); n > 0; n = widest(ratios[:n-1], idleDial) {
			if job := p.plan(Idle, n, base.Range{}); job.Bytes <= p.Allowance {
				return job
			}
		}
	}
	return p.wastedReads()
}

// sizeRatios gives, for each run, the size of those before it over the size of its tables
// that they overlap.
func sizeRatios(runs []manifest.Run) []float64 {
	ratios := make([]float64, len(runs))
	var newer base.Ranges
	var newerBytes int64
	for i, run := range runs {
		var overlapped int64
		for _, t := range run {
			if len(newer.Overlapping(t.Bounds)) > 0 {
				overlapped += t.Bytes
			}
		}
		ratios[i] = float64(newerBytes) / max(float64(overlapped), 1e-9)
		for _, t := range run {
			newer, newerBytes = append(newer, t.Bounds), newerBytes+t.Bytes
		}
		newer = base.Union(newer)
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

// cheapest returns how many runs to merge to gain the most order for each byte written,
// which is when they are many and alike: it maximises the entropy of their sizes.
func cheapest(runs []manifest.Run) (n int) {
	var total, weighted, best float64
	for i, run := range runs {
		size := float64(max(runBytes(run), 1))
		total += size
		weighted += size * math.Log(size)
		if entropy := math.Log(total) - weighted/total; i > 0 && (n == 0 || entropy > best) {
			n, best = i+1, entropy
		}
	}
	return n
}

func runBytes(tables []*manifest.Table) (total int64) {
	for _, t := range tables {
		total += t.Bytes
	}
	return total
}

// expired drops, from the oldest run that has any, the tables in which nothing is live and
// under which there is nothing to uncover.
func (p *picker) expired() *Job {
	for i, run := range slices.Backward(p.free) {
		var steps []Step
		for _, t := range run {
			overlaps := func(older manifest.Run) bool { return len(older.Overlapping(t.Bounds)) > 0 }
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
func DeadBytes(runs []manifest.Run, now base.Time) func(*manifest.Table) float64 {
	remaining := map[base.FileNum]int64{}
	for _, run := range runs {
		for _, t := range run {
			if t.Bytes < t.FileBytes {
				remaining[t.File] += t.Bytes
			}
		}
	}
	return func(t *manifest.Table) float64 {
		share := float64(t.Props.TombstoneBytes+t.Props.ExpiredBytes(now)) / float64(max(t.Props.RawBytes, 1))
		if left := remaining[t.File]; left > 0 {
			share += float64(max(t.FileBytes-left, 0)) / float64(left)
		}
		return float64(t.HiddenBytes) + share*float64(t.Bytes)
	}
}

// deadSpace purges the key range with the most to free among those that are dead enough.
func (p *picker) deadSpace() *Job {
	if len(p.below) > 0 {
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
	for n := len(p.free); n > 1 && len(p.Debts) > 0; n-- {
		oldest := p.free[n-1].ID()
		debt := func(t *manifest.Table) float64 {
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
func bestRange(runs []manifest.Run, gain func(*manifest.Table) float64, worth func(gain, size float64) bool) (best base.Range, ok bool) {
	var gainful []*manifest.Table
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
	gains, sizes := grid.spread(runs, gain), grid.spread(runs, func(t *manifest.Table) float64 { return float64(t.Bytes) })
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
func widen(keys base.Range, runs ...manifest.Run) base.Range {
	wide := keys
	for _, run := range runs {
		if tables := run.Overlapping(keys); len(tables) > 0 {
			wide = wide.Hull(tables[0].Bounds).Hull(tables[len(tables)-1].Bounds)
		}
	}
	return wide
}
