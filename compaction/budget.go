package compaction

import "github.com/siftkv/sift/internal/base"

// The write budget is the bytes that optional merges may still write. Only flushes add to it, so
// a store that is only read comes to rest. The merges that hold the caps do not wait for it.

const (
	// BudgetPerByte is what each flushed byte adds to the budget.
	BudgetPerByte = 3
	// minFlushBytes is what the smallest flush takes on a disk, and so counts for.
	minFlushBytes = 4 << 10
	// minSavedBytes lets a store that is written a key at a time save up to join its tiny tables.
	minSavedBytes = 64 << 10
)

// BudgetBytes returns the budget, which the store must keep for its next Open.
func (q *Queue) BudgetBytes() int64 { return q.budgetBytes }

// Earn adds to the budget for a flush of the given size.
func (q *Queue) Earn(flushedBytes int64) {
	if flushedBytes > 0 {
		q.budgetBytes += BudgetPerByte * max(flushedBytes, minFlushBytes)
	}
}

// Spend takes from the budget for a table that a task has written.
func (q *Queue) Spend(t Task, writtenBytes int64) {
	q.budgetBytes = max(q.budgetBytes-t.Job.costOf(writtenBytes), 0)
}

// costOf returns the budget's share of some of a job's bytes.
func (j *Job) costOf(bytes int64) int64 {
	return int64(float64(bytes) * float64(j.CostBytes) / float64(max(j.Bytes, 1)))
}

// availableBytes is the part of the budget that no running job will need.
func (q *Queue) availableBytes() int64 {
	return max(q.budgetBytes-sum(q.jobs, func(j *Job) int64 { return j.costOf(j.leftBytes) }), 0)
}

// forfeit gives up what the store's present runs could never need. Otherwise the remains of a
// large load would later pay for rewriting the store to absorb a few writes.
func (q *Queue) forfeit(runs []Run) {
	q.budgetBytes = min(q.budgetBytes, max(newerBytes(runs)*(1+1/idleRatio), minSavedBytes))
}

// spareBytes is the part of the budget that reads may spend. The rest is for when writes stop: to
// merge the whole store if it covers that, and otherwise the newer runs.
func (s Situation) spareBytes() int64 {
	if total := totalBytes(s.Runs); s.BudgetBytes >= total {
		return s.BudgetBytes - total
	}
	return max(s.BudgetBytes-newerBytes(s.Runs), 0)
}

func newerBytes(runs []Run) int64 { return totalBytes(runs[:max(len(runs)-1, 0)]) }

// planOptional plans a merge for a store that is not being written, if the budget covers it. One
// that will soon be done again gets only a part, so that the rest is saved for a wider one.
func (p picker) planOptional(reason Reason, keys base.Range) []*Job {
	budget := p.BudgetBytes
	if len(p.below) > 1 || len(p.below) == 1 && 2*totalBytes(p.free) > totalBytes(p.below) {
		budget /= 4
	}
	return ifWithin(budget, p.plan(reason, keys))
}

func ifWithin(budgetBytes int64, jobs []*Job) []*Job {
	if jobBytes(jobs) > budgetBytes {
		return nil
	}
	return jobs
}
