package compaction

import (
	"bytes"
	"math"
	"slices"

	"github.com/siftkv/sift/internal/base"
)

// cluster is tables that are chained together by overlaps.
type cluster struct {
	keys   base.Range
	tables []*Table
}

func (c *cluster) absorb(o cluster) {
	c.keys, c.tables = c.keys.Hull(o.keys), append(c.tables, o.tables...)
}

func clusters(runs []Run, keys base.Range) (all []cluster) {
	var tables []*Table
	for _, run := range runs {
		tables = append(tables, run.Overlapping(keys)...)
	}
	slices.SortFunc(tables, func(a, b *Table) int { return bytes.Compare(a.Bounds.Start, b.Bounds.Start) })
	for _, t := range tables {
		next := cluster{t.Bounds.Intersect(keys), []*Table{t}}
		if last := len(all) - 1; last >= 0 && all[last].keys.Overlaps(next.keys) {
			all[last].absorb(next)
		} else {
			all = append(all, next)
		}
	}
	return all
}

// plan returns the job that merges what the free runs hold in keys, or nil if there is nothing to do.
func (p picker) plan(reason Reason, keys base.Range) []*Job {
	if len(p.free) == 0 {
		return nil
	}
	job := &Job{Reason: reason, Newest: p.free[0].ID(), Oldest: p.free[len(p.free)-1].ID(), Evicts: p.eviction.files}
	const tablesPerRun = 64
	total := totalBytes(p.free)
	tableBytes, fullBytes := p.tableBytes(total, tablesPerRun), p.TableBytes
	if reason == Requested {
		fullBytes = p.tableBytes(total, math.MaxInt64)
	}
	groups, joinedBytes := p.join(job, keys, min(fullBytes, p.maxTableBytes())/2)
	if reason != Requested && joinedBytes > p.BudgetBytes {
		groups, joinedBytes = p.join(job, keys, 0)
	}
	var rewritten []cluster
	for _, c := range groups {
		previous := len(job.Steps) - 1
		switch {
		case !p.reusable(c, job):
			job.Steps = p.appendRewrites(job.Steps, c, tableBytes)
			rewritten, job.Bytes = append(rewritten, c), job.Bytes+runBytes(c.tables)
		case c.tables[0].Run == job.Oldest:
		case previous >= 0 && job.Steps[previous].Action == Move:
			job.Steps[previous].Keys.End = c.keys.End
		default:
			job.Steps = append(job.Steps, Step{Action: Move, Keys: c.keys})
		}
	}
	if len(job.Steps) == 0 {
		return nil
	}
	if len(rewritten) > 0 {
		job.Format = p.mergeFormat(rewritten)
	}
	switch {
	case reason == Requested:
	case reason == Resumed || reason == Reads || reason == Idle || p.Idle:
		job.CostBytes = job.Bytes
	default:
		job.CostBytes = joinedBytes
	}
	return []*Job{job}
}

// join groups the neighbouring clusters that need rewriting or are too small to stand alone. It
// also returns the size of those that are rewritten only for being small.
func (p picker) join(job *Job, keys base.Range, smallBytes int64) (groups []cluster, joinedBytes int64) {
	var neededBytes, groupedBytes int64
	joinable := false
	for _, c := range clusters(p.free, keys) {
		reusable := p.reusable(c, job)
		if !reusable {
			neededBytes += runBytes(c.tables)
		}
		joins := !reusable || c.tables[0].Bytes < smallBytes
		if joins && joinable {
			groups[len(groups)-1].absorb(c)
		} else {
			groups = append(groups, c)
		}
		joinable = joins
	}
	for _, c := range groups {
		if !p.reusable(c, job) {
			groupedBytes += runBytes(c.tables)
		}
	}
	return groups, groupedBytes - neededBytes
}

// planWhole plans the merge of all that the free runs hold.
func (p picker) planWhole(reason Reason) []*Job { return p.plan(reason, reach(p.free)) }

// rewriteEach returns the job that rewrites clusters of the one free run, each into as few
// tables as it can, or nil if there are none.
func (p picker) rewriteEach(reason Reason, clusters []cluster) []*Job {
	if len(clusters) == 0 {
		return nil
	}
	job := &Job{Reason: reason, Newest: p.free[0].ID(), Oldest: p.free[0].ID(), Format: p.mergeFormat(clusters), Evicts: p.eviction.files}
	for _, c := range clusters {
		job.Steps = append(job.Steps, Step{Keys: c.keys, Bytes: runBytes(c.tables), TableBytes: maxTableBytes})
		job.Bytes += runBytes(c.tables)
	}
	return []*Job{job}
}

// reach returns the keys that a merge into the last of the runs can affect: those of the
// others, out to a neighbour on each side, which may be small enough to join.
func reach(runs []Run) base.Range {
	keys, oldest := runs[0][0].Bounds, runs[len(runs)-1]
	for _, run := range runs[:len(runs)-1] {
		keys = keys.Hull(run[0].Bounds).Hull(run[len(run)-1].Bounds)
	}
	lo, hi := oldest.Span(keys)
	return keys.Hull(oldest[max(lo-1, 0)].Bounds).Hull(oldest[min(hi, len(oldest)-1)].Bounds)
}

// reusable reports whether a cluster is one table that the job need not rewrite.
func (p picker) reusable(c cluster, job *Job) bool {
	t, last := c.tables[0], len(p.below) == 0
	switch {
	case len(c.tables) > 1:
		return false
	case job.Reason == Requested:
		return p.clean(t) && c.keys.Covers(t.Bounds) && p.suits(t.Props.Format, bitsTolerance) && t.Props.DataKey == p.DataKey
	case job.Reason == DeadSpace:
		return p.clean(t) && p.eviction.deadBytes(t) == 0
	case job.Reason == FilterBits && t.Props.Format.BitsPerKey > p.BitsPerKey*(1+bitsTolerance):
		return false
	case job.Reason == Reads && last && p.Debts[t.File].Skipped > 0 && !p.clean(t):
		return false
	case t.Run == job.Oldest:
		return true
	case last:
		return p.suits(t.Props.Format, 0.25)
	default:
		return p.suits(t.Props.Format, math.Inf(1))
	}
}

func (p picker) clean(t *Table) bool {
	return !t.Props.AnyDead(p.Now) && t.HiddenBytes == 0 && !t.clipped()
}

// suits reports whether a table's format is the store's, with bits a key within a
// fraction of the budget.
func (p Policy) suits(format base.TableFormat, tolerance float64) bool {
	if format.Filter == base.NoFilter {
		return p.Filter == base.NoFilter && format.Snappy == p.Snappy
	}
	off := math.Abs(format.BitsPerKey/p.BitsPerKey - 1)
	format.BitsPerKey = p.BitsPerKey
	return format == p.TableFormat && off <= tolerance
}

// appendRewrites cuts a cluster into steps of at least a table each. It cuts between the
// tables of the run that has the most, the guide, taking the other runs to be spread as that one is.
func (p picker) appendRewrites(steps []Step, c cluster, tableBytes int64) []Step {
	byRun := map[RunID]Run{}
	var guide []*Table
	for _, t := range c.tables {
		if byRun[t.Run] = append(byRun[t.Run], t); len(byRun[t.Run]) > len(guide) {
			guide = byRun[t.Run]
		}
	}
	delete(byRun, guide[0].Run)
	scale := float64(runBytes(c.tables)) / float64(max(runBytes(guide), 1))
	stepBytes := min(tableBytes, p.maxTableBytes()) // A step keeps its input files until it ends.
	step, left := Step{Keys: c.keys}, runBytes(c.tables)
	for i, t := range guide {
		size := int64(float64(t.Bytes) * scale)
		step.Bytes, left = step.Bytes+size, left-size
		if i+1 < len(guide) {
			if step.Bytes < stepBytes || left < stepBytes/2 {
				continue
			}
			step.Keys.End = guide[i+1].Bounds.Start
		}
		// Equal tables, with a little slack so that no sliver is left over.
		step.TableBytes = max(step.Bytes, tableBytes) / max(step.Bytes/tableBytes, 1) * 9 / 8
		if inner := within(byRun, step.Keys); runBytes(inner.tables) > 2*max(step.Bytes, stepBytes) {
			// The guide has a gap here, as after a merge that was cut short.
			steps = p.appendRewrites(steps, inner, tableBytes)
		} else {
			steps = append(steps, step)
		}
		step = Step{Keys: base.Range{Start: step.Keys.End, End: c.keys.End}}
	}
	return steps
}

// within returns the tables that lie wholly in keys.
func within(runs map[RunID]Run, keys base.Range) cluster {
	c := cluster{keys: keys}
	for _, run := range runs {
		for _, t := range run.Overlapping(keys) {
			if keys.Covers(t.Bounds) {
				c.tables = append(c.tables, t)
			}
		}
	}
	slices.SortFunc(c.tables, Order)
	return c
}
