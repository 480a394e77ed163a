package upkeep

import (
	"context"
	"errors"
	"runtime"
	"slices"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
)

// job is a compaction.Job in progress.
type job struct {
	*compaction.Job
	waiting   []compaction.Step
	active    int
	owed      int64 // bytes
	abandoned bool
	request   *request // that it serves, if any
}

// abandon drops the steps that have not finished. The picker will find what is still due.
func (j *job) abandon() { j.abandoned, j.waiting = true, nil }

func (j *job) finished() bool { return j.active+len(j.waiting) == 0 }

func (s *Scheduler) forgetFinished() { s.jobs = slices.DeleteFunc(s.jobs, (*job).finished) }

var errAbandoned = errors.New("merge abandoned")

// request is a call of Compact.
type request struct {
	keys base.Range
	job  *job
	done bool
	err  error
}

// Compact flushes, and then leaves one run and no dead data in keys.
func (s *Scheduler) Compact(ctx context.Context, keys base.Range) error {
	if err := s.Flush(ctx); err != nil {
		return err
	}
	return s.purge(ctx, &request{keys: keys})
}

func (s *Scheduler) purge(ctx context.Context, r *request) error {
	r.keys = r.keys.Storable() // Tables may be clipped at its bounds.
	defer s.config.Catalog.Tables.Sweep()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests, s.stale = append(s.requests, r), true
	if err := s.await(ctx, func() bool { return r.done }); err != nil {
		s.requests = slices.DeleteFunc(s.requests, func(queued *request) bool { return queued == r })
		if r.job != nil {
			r.job.abandon()
		}
		s.stale = true
		s.changed.Broadcast()
		return err
	}
	return r.err
}

func (s *Scheduler) idle() bool { return s.quiet || s.settling > 0 }

// hurried reports whether merges may take every processor, or should leave some to writers.
func (s *Scheduler) hurried() bool {
	return s.idle() || s.throttle.pressure.Load() > 0 || slices.ContainsFunc(s.jobs, func(j *job) bool { return j.request != nil })
}

func (s *Scheduler) mergeLoop() {
	var current *job
	merger := &Merger{Files: s.config.Catalog, Yield: func() error { return s.yield(current) }}
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.stopped {
		if current = s.nextJob(); current == nil {
			merger.Trim()
			s.changed.Wait()
			continue
		}
		step := current.waiting[0]
		current.waiting = current.waiting[1:]
		current.active++
		s.steps++
		s.mu.Unlock()
		done, err := s.carryOut(merger, current.Job, step)
		if err != nil && !errors.Is(err, errAbandoned) {
			s.config.Logger.Warn("sift: merge failed", "reason", current.Reason, "error", err)
		}
		s.config.Catalog.Tables.Sweep()
		s.mu.Lock()
		s.finishStep(current, step, done, err)
	}
}

// yield lets a flush have the spare processor, if there is only one.
func (s *Scheduler) yield(j *job) error {
	runtime.Gosched()
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.procs <= 2 && s.flushRunning && !s.hurried() && !s.stopped {
		s.changed.Wait()
	}
	if s.stopped || j.abandoned {
		return errAbandoned
	}
	return nil
}

// nextJob returns the smallest job with a step to start, so that large ones never hold
// up the merges that keep the run count down.
func (s *Scheduler) nextJob() (next *job) {
	if s.mergeFailure.backingOff() || s.config.Catalog.Err() != nil {
		return nil
	}
	if s.stale {
		s.stale = false
		s.pick()
		s.changed.Broadcast()
	}
	if !s.hurried() && s.steps >= max(s.procs/2, 1) {
		return nil
	}
	for _, j := range s.jobs {
		if len(j.waiting) > 0 && (next == nil || j.Bytes < next.Bytes) {
			next = j
		}
	}
	return next
}

// pick starts every job that is due.
func (s *Scheduler) pick() {
	situation := s.situation()
	s.updatePressure()
	for _, j := range s.jobs {
		if s.config.Policy.Superseded(situation, j.Job) {
			j.waiting = nil
		}
	}
	s.forgetFinished()
	for len(s.requests) > 0 && !slices.ContainsFunc(s.jobs, func(j *job) bool { return j.request != nil }) {
		// A request needs every run, so the others stop after their current steps.
		for _, j := range s.jobs {
			j.waiting = nil
		}
		if s.forgetFinished(); len(s.jobs) > 0 {
			return
		}
		r := s.requests[0]
		s.requests = s.requests[1:]
		planned := s.config.Policy.Purge(situation, r.keys)
		if r.done = planned == nil; !r.done {
			r.job = s.begin(planned[0])
			r.job.request = r
		}
	}
	for {
		situation.Running = situation.Running[:0]
		for _, j := range s.jobs {
			situation.Running = append(situation.Running, j.Job)
		}
		planned := s.config.Policy.Pick(situation)
		if planned == nil || s.parting && planned[0].Bytes > s.allowance {
			break
		}
		s.begin(planned[0])
	}
	if s.reopened = false; len(s.jobs) == 0 {
		s.mergeFailure.clear()
	}
}

func (s *Scheduler) situation() compaction.Situation {
	views := s.config.Catalog.Views
	tree := views.Current().Tree
	situation := compaction.Situation{
		Runs: compaction.Runs(tree.Tables), Now: views.Clock.Now(), Idle: s.idle(), Reopened: s.reopened, BudgetBytes: s.allowance,
	}
	if len(tree.Runs) > 1 {
		situation.Debts = map[base.FileNum]compaction.Debt{}
		for i, file := range tree.Files {
			reads := file.Reads()
			situation.Debts[tree.Tables[i].File] = compaction.Debt{
				Negatives: reads.Negatives, FalsePositives: reads.FalsePositives, Seeks: reads.Seeks, BlocksScanned: reads.BlocksScanned,
			}
		}
	}
	return situation
}

func (s *Scheduler) begin(planned *compaction.Job) *job {
	j := &job{Job: planned, waiting: planned.Steps, owed: planned.Bytes}
	s.jobs = append(s.jobs, j)
	return j
}

func (s *Scheduler) finishStep(j *job, step compaction.Step, done Counts, err error) {
	s.steps--
	j.active--
	j.owed = max(j.owed-step.Bytes, 0)
	s.counts.MergeBytes += done.MergeBytes
	s.counts.TablesMoved += done.TablesMoved
	s.counts.TablesDropped += done.TablesDropped
	if j.Reason == compaction.Idle || s.parting {
		s.allowance -= done.MergeBytes
	}
	switch {
	case err == nil && !s.mergeFailure.backingOff():
		s.mergeFailure.clear()
	case err != nil && !errors.Is(err, errAbandoned):
		s.fail(&s.mergeFailure, "merge", err)
		if j.abandon(); j.request != nil {
			j.request.err = s.mergeFailure.err
		}
	}
	if j.finished() {
		s.forgetFinished()
		s.stale = true
		if j.Bytes > 0 && !j.abandoned {
			s.counts.Merges++
		}
		if j.request != nil {
			j.request.done = true
		}
	}
	s.changed.Broadcast()
}
