package compaction

import (
	"cmp"
	"context"
	"slices"

	"github.com/siftkv/sift/internal/base"
)

const (
	// maxClosingBytes is what merges may write during Close: about a tenth of a second's worth.
	maxClosingBytes = 32 << 20
	// droppedPerByte is how many dead bytes count there as one that is written.
	droppedPerByte = 8
)

// Queue holds a store's jobs, and hands out their steps. One lock must guard it, its tasks
// and its requests. A worker's loop is: Plan if Stale, Next, do the task unlocked, Finish.
type Queue struct {
	policy        Policy
	jobs          []*Job
	requests      []*Request // not yet begun
	budgetBytes   int64
	maxTableBytes int64 // for the free disk at the last Plan
	stale         bool
	reopened      bool // Plan has not yet run
	closing       bool
	closingBytes  int64 // what Close still has time for
}

// Task is a step for a worker to carry out.
type Task struct {
	Job  *Job
	Step Step
}

// Abandoned reports whether the task's result is no longer wanted, so that it may stop early.
func (t Task) Abandoned() bool { return t.Job.abandoned }

// Request is a call of Compact. Both Plan and Finish may set Done.
type Request struct {
	Done bool
	Err  error // why it ended unfinished
	keys base.Range
	// The tables go first, since only that shows which values are dead.
	valuesNext bool
}

// NewQueue returns the queue of a store that has just been opened, with the write budget that it kept.
func NewQueue(p Policy, budgetBytes int64) *Queue {
	return &Queue{policy: p, budgetBytes: budgetBytes, stale: true, reopened: true}
}

// Stale reports whether something has changed since the last Plan.
func (q *Queue) Stale() bool { return q.stale }

// Invalidate notes a change that the queue cannot see, such as in the time or in reads.
func (q *Queue) Invalidate() { q.stale = true }

// Empty reports whether no job or request is left. Unless the queue is stale, none is due.
func (q *Queue) Empty() bool { return len(q.jobs)+len(q.requests) == 0 }

// Requested reports whether a request is waiting or being served.
func (q *Queue) Requested() bool { return len(q.requests) > 0 || q.serving() }

func (q *Queue) serving() bool {
	return slices.ContainsFunc(q.jobs, func(j *Job) bool { return j.request != nil })
}

// DebtBytes returns what the jobs have yet to rewrite.
func (q *Queue) DebtBytes() int64 { return sum(q.jobs, func(j *Job) int64 { return j.leftBytes }) }

// Closing limits the queue to a moment's work, for stores whose every user is short-lived or
// read-only. It does the merges that idleness would start, if they are quick, and frees dead
// space for as long as there is time.
func (q *Queue) Closing() {
	q.closingBytes, q.closing, q.stale = maxClosingBytes, true, true
	q.abandon(base.ErrClosed, func(j *Job) bool { return j.request != nil || !q.hasTimeFor(j.Reason, j.leftBytes) })
}

func (q *Queue) hasTimeFor(reason Reason, bytes int64) bool {
	return !q.closing || bytes <= q.closingBytes || reason == DeadSpace && q.closingBytes > 0
}

// Request asks for one run and no trace of dead data in keys. It goes before all other work.
func (q *Queue) Request(keys base.Range) *Request {
	r := &Request{keys: keys}
	q.requests, q.stale = append(q.requests, r), true
	return r
}

// Cancel withdraws a request. What it has merged so far stays merged.
func (q *Queue) Cancel(r *Request) {
	q.requests = slices.DeleteFunc(q.requests, func(queued *Request) bool { return queued == r })
	q.abandon(context.Canceled, func(j *Job) bool { return j.request == r })
	q.stale = true
}

// Plan starts every job that is due. s must show the result of every finished task.
func (q *Queue) Plan(s Situation) {
	if q.reopened {
		q.forfeit(s.Runs)
	}
	s.Idle, s.Asked = s.Idle || q.closing, s.Asked && !q.closing
	s.Reopened, s.BudgetBytes = q.reopened, q.budgetBytes
	// A request needs every run, so the other jobs stop after their current steps.
	yield := len(q.requests) > 0 && !q.serving()
	for _, j := range q.jobs {
		if yield || q.policy.Superseded(s, j) {
			j.waiting = nil
		}
	}
	q.forgetFinished()
	q.stale, q.maxTableBytes = false, s.maxTableBytes()
	if yield && len(q.jobs) > 0 {
		return
	}
	for len(q.jobs) == 0 && len(q.requests) > 0 {
		r := q.requests[0]
		q.requests = q.requests[1:]
		if !r.valuesNext {
			q.begin(q.policy.Purge(s, r.keys), r)
		}
		if r.valuesNext = len(q.jobs) > 0 && len(s.Values) > 0; len(q.jobs) == 0 {
			q.begin(q.policy.PurgeValues(s, r.keys), r)
		}
		r.Done = len(q.jobs) == 0
	}
	for {
		s.Running, s.BudgetBytes = q.jobs, q.availableBytes()
		jobs := q.policy.Pick(s)
		if len(jobs) == 0 || !q.hasTimeFor(jobs[0].Reason, jobBytes(jobs)) {
			break
		}
		q.begin(jobs, nil)
	}
	if q.reopened = false; s.Idle && q.Empty() {
		q.forfeit(s.Runs)
	}
}

func (q *Queue) begin(jobs []*Job, r *Request) {
	for _, j := range jobs {
		j.waiting, j.leftBytes, j.request = j.Steps, j.Bytes, r
	}
	q.jobs = append(q.jobs, jobs...)
}

// Waiting reports whether Next has a step to return.
func (q *Queue) Waiting() bool {
	return slices.ContainsFunc(q.jobs, func(j *Job) bool { return len(j.waiting) > 0 })
}

// Next returns a step of the smallest job that has one waiting, so that large jobs never hold
// up the merges that keep the run count down. The caller must Finish it.
func (q *Queue) Next() (Task, bool) {
	var next *Job
	for _, j := range q.jobs {
		if len(j.waiting) > 0 && (next == nil || j.Bytes < next.Bytes) {
			next = j
		}
	}
	if next == nil {
		return Task{}, false
	}
	task := Task{next, next.waiting[0]}
	// The limit applies to each step, since a job that starts on a full disk soon has room for large tables.
	task.Step.TableBytes = min(task.Step.TableBytes, q.maxTableBytes*9/8)
	next.waiting, next.active = next.waiting[1:], next.active+1
	return task, true
}

// Finish takes a task back, and reports whether that completed a job that rewrote tables.
// An error abandons the job and fails its request. A later Plan finds what is still due.
func (q *Queue) Finish(t Task, writtenBytes int64, err error) (completedMerge bool) {
	j := t.Job
	j.active, j.leftBytes = j.active-1, max(j.leftBytes-t.Step.Bytes, 0)
	if q.closingBytes -= max(writtenBytes, t.Step.Bytes/droppedPerByte); j.Reason == DeadSpace && !q.hasTimeFor(j.Reason, j.leftBytes) {
		j.waiting = nil
	}
	if err != nil {
		q.abandon(err, func(other *Job) bool { return other == j || j.request != nil && other.request == j.request })
	}
	q.forgetFinished()
	return j.finished() && j.Bytes > 0 && !j.abandoned
}

func (j *Job) finished() bool { return j.active+len(j.waiting) == 0 }

func (q *Queue) abandon(cause error, matches func(*Job) bool) {
	for _, j := range q.jobs {
		if !matches(j) {
			continue
		}
		if j.abandoned, j.waiting = true, nil; j.request != nil {
			j.request.Err = cmp.Or(j.request.Err, cause)
		}
	}
	q.forgetFinished()
}

func (q *Queue) forgetFinished() {
	var served *Request // There is one at a time.
	for _, j := range q.jobs {
		if q.stale = q.stale || j.finished(); j.request != nil {
			served = j.request
		}
	}
	if q.jobs = slices.DeleteFunc(q.jobs, (*Job).finished); served != nil && !q.serving() {
		if served.Done = !served.valuesNext || served.Err != nil; !served.Done {
			q.requests = slices.Insert(q.requests, 0, served)
		}
	}
}

func jobBytes(jobs []*Job) int64 { return sum(jobs, func(j *Job) int64 { return j.Bytes }) }
