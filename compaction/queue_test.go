package compaction_test

import (
	"errors"
	"testing"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
)

// threeSteps is a store whose leveled merge rewrites 32 MiB in three steps.
const threeSteps = "a-z:8 | a-f:8 f-m:8 m-z:8"

func situation(runs string) compaction.Situation {
	return compaction.Situation{Runs: parseRuns(runs), Now: now}
}

func planned(runs string) *compaction.Queue {
	q := compaction.NewQueue(policy(base.Leveled), 0)
	q.Plan(situation(runs))
	return q
}

func next(t *testing.T, q *compaction.Queue, want compaction.Reason) compaction.Task {
	t.Helper()
	task, ok := q.Next()
	if !ok || task.Job.Reason != want {
		t.Fatalf("got a task of %+v, want one for %q", task.Job, want)
	}
	return task
}

func wantNoTask(t *testing.T, q *compaction.Queue) {
	t.Helper()
	if task, ok := q.Next(); ok {
		t.Fatalf("got a task of %+v, want none", task.Job)
	}
}

func TestQueueCompletesAMergeWithItsLastStep(t *testing.T) {
	q := planned(threeSteps)
	q.Plan(situation(threeSteps)) // starts nothing twice
	tasks := []compaction.Task{next(t, q, compaction.RunSizes), next(t, q, compaction.RunSizes), next(t, q, compaction.RunSizes)}
	wantNoTask(t, q)
	debt := int64(32 * mib)
	for i, task := range tasks {
		if q.DebtBytes() != debt || q.Stale() || q.Empty() {
			t.Errorf("before step %d: debt %d, want %d; stale %v, empty %v", i, q.DebtBytes(), debt, q.Stale(), q.Empty())
		}
		debt -= task.Step.Bytes
		if completed := q.Finish(task, mib, nil); completed != (i == 2) {
			t.Errorf("step %d: completed is %v", i, completed)
		}
	}
	if !q.Stale() || !q.Empty() || q.DebtBytes() != 0 {
		t.Errorf("at the end: stale %v, empty %v, debt %d", q.Stale(), q.Empty(), q.DebtBytes())
	}
}

func TestQueueServesTheSmallestJobFirst(t *testing.T) {
	q := planned(threeSteps)
	q.Plan(situation("m-z:4 | a-m:4 | " + threeSteps))
	if task := next(t, q, compaction.RunSizes); task.Step.Action != compaction.Move || q.Finish(task, 0, nil) {
		t.Errorf("got %+v, want a move, which does not count as a merge", task.Step)
	}
}

func TestFailureAbandonsAJobUntilTheNextPlan(t *testing.T) {
	q := planned(threeSteps)
	failed, other := next(t, q, compaction.RunSizes), next(t, q, compaction.RunSizes)
	if q.Finish(failed, 0, errors.New("disk full")) || !other.Abandoned() {
		t.Error("the job goes on")
	}
	q.Plan(situation(threeSteps))
	wantNoTask(t, q) // The other task still owns the runs.
	if q.Finish(other, 0, nil) || !q.Stale() {
		t.Error("an abandoned job completed, or left nothing to plan")
	}
	q.Plan(situation(threeSteps))
	next(t, q, compaction.RunSizes)
}

func TestRequestsWaitForRunningStepsAndForEachOther(t *testing.T) {
	q, s := planned(threeSteps), situation(threeSteps)
	running := next(t, q, compaction.RunSizes)
	first, second := q.Request(base.Prefix([]byte("g"))), q.Request(base.Range{})
	q.Plan(s)
	wantNoTask(t, q)
	if running.Abandoned() || !q.Requested() {
		t.Errorf("abandoned %v, requested %v", running.Abandoned(), q.Requested())
	}
	q.Finish(running, 0, nil)
	for range 3 { // the range, and the two ends of the table that it clips
		if q.Plan(s); first.Done {
			t.Fatal("done too soon")
		}
		q.Finish(next(t, q, compaction.Requested), 0, nil)
	}
	if !first.Done || first.Err != nil || second.Done {
		t.Errorf("got %+v and %+v, want only the first done", first, second)
	}
	if q.Plan(situation("a-z:32")); !second.Done || !q.Empty() || q.Requested() {
		t.Errorf("got %+v with nothing to merge", second)
	}
}

func TestRequestEndsWithItsFirstErrorOrWhenCancelled(t *testing.T) {
	q, cause := planned(threeSteps), errors.New("disk full")
	r := q.Request(base.Prefix([]byte("g")))
	q.Plan(situation(threeSteps))
	failed, other := next(t, q, compaction.Requested), next(t, q, compaction.Requested)
	q.Finish(failed, 0, cause)
	wantNoTask(t, q)
	if q.Finish(other, 0, errors.New("abandoned")); !r.Done || !errors.Is(r.Err, cause) {
		t.Errorf("got %+v, want the first error", r)
	}

	begun, queued := q.Request(base.Range{}), q.Request(base.Range{})
	q.Plan(situation(threeSteps))
	task := next(t, q, compaction.Requested)
	q.Cancel(queued)
	q.Cancel(begun)
	if q.Finish(task, 0, nil); !task.Abandoned() || !q.Empty() {
		t.Errorf("after Cancel: abandoned %v, empty %v", task.Abandoned(), q.Empty())
	}
}

func TestOptionalMergesSpendWhatFlushesEarn(t *testing.T) {
	for reason, s := range map[compaction.Reason]compaction.Situation{compaction.Idle: {Idle: true}, compaction.Reads: seeks(200, 90*mib)} {
		q := compaction.NewQueue(policy(base.Adaptive), 0)
		s.Runs = parseRuns(alike(2))
		q.Plan(s)
		wantNoTask(t, q)
		q.Earn(18 * mib / compaction.BudgetPerByte)
		q.Plan(s)
		task := next(t, q, reason)
		q.Spend(task, 8*mib)
		q.Finish(task, 8*mib, nil)
		if q.BudgetBytes() != 10*mib {
			t.Errorf("%s: %d bytes are left", reason, q.BudgetBytes())
		}
	}
}

func TestStoreAtRestKeepsOnlyTheBudgetThatItsRunsCouldUse(t *testing.T) {
	q, s := compaction.NewQueue(policy(base.Adaptive), 900*mib), situation("a-z:1 | a-z:90")
	if q.Plan(s); q.BudgetBytes() != 17*mib {
		t.Errorf("%d bytes are left at Open", q.BudgetBytes())
	}
	q.Earn(90 * mib)
	s.Idle = true
	if q.Plan(s); q.BudgetBytes() != 17*mib {
		t.Errorf("%d bytes are left at rest", q.BudgetBytes())
	}
}

func TestClosingDoesOnlyQuickMerges(t *testing.T) {
	const large = "a-z:20 | a-z:20"
	q := planned(large)
	task := next(t, q, compaction.RunSizes)
	q.Earn(900 * mib)
	if q.Closing(); !task.Abandoned() {
		t.Error("a merge of 40 MiB goes on")
	}
	q.Finish(task, 0, nil)
	q.Plan(situation(large))
	wantNoTask(t, q)
	q.Plan(situation("a-z:2 | a-z:20"))
	next(t, q, compaction.Idle)

	q = compaction.NewQueue(policy(base.Adaptive), 0)
	r := q.Request(base.Range{})
	q.Plan(situation(large))
	if q.Closing(); !r.Done || !errors.Is(r.Err, base.ErrClosed) {
		t.Errorf("a request that Closing cut short is %+v", r)
	}
	q.Plan(situation(alike(2)))
	wantNoTask(t, q)
}

func TestClosingFreesDeadSpaceForAWhile(t *testing.T) {
	q, s := compaction.NewQueue(policy(base.Adaptive), 0), situation("a-z:9:hides | a-f:70 f-m:70 m-z:70")
	q.Closing()
	q.Plan(s)
	for range 2 {
		q.Finish(next(t, q, compaction.DeadSpace), 20*mib, nil)
	}
	q.Plan(s)
	wantNoTask(t, q)
}
