package compaction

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
	return max(q.budgetBytes-sum(q.jobs, func(j *progress) int64 { return j.costOf(j.leftBytes) }), 0)
}

// forfeit gives up what the store's present runs could never need. Otherwise the remains of a
// large load would later pay for rewriting the store to absorb a few writes.
func (q *Queue) forfeit(runs []Run) {
	newer := totalBytes(runs[:max(len(runs)-1, 0)])
	q.budgetBytes = min(q.budgetBytes, max(newer*(1+1/idleRatio), minSavedBytes))
}

// ifAffordable returns jobs that the budget covers, or else nil.
func (s Situation) ifAffordable(jobs []*Job) []*Job {
	if jobBytes(jobs) > s.BudgetBytes {
		return nil
	}
	return jobs
}
