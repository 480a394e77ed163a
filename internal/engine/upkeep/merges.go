package upkeep

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
)

// merges has workers carry out the steps that a compaction.Queue hands out.
type merges struct {
	*Config
	group     *workerGroup
	procs     int
	freeBytes atomic.Int64 // as in compaction.Situation

	monitor
	queue      *compaction.Queue
	workers    int
	sinceWrite time.Duration
	settling   int // callers of settle
	flushing   bool
	held       bool
	damaged    map[base.FileNum]damage
	counts     Counts // of flushes and ingests too
}

// damage is why a merge could not read a table. Merges go round the table until it is tried again.
type damage struct {
	err     error
	backoff time.Duration
	retryAt time.Time
}

// maxDamageBackoff is long, since each try may throw away most of a table's worth of merging.
const maxDamageBackoff = time.Minute

var (
	errAbandoned   = errors.New("merge abandoned")
	errTooManyRuns = errors.New("no merge can make room for another run")
)

func newMerges(c *Config, group *workerGroup) *merges {
	m := &merges{Config: c, group: group, procs: runtime.GOMAXPROCS(0), damaged: map[base.FileNum]damage{}}
	m.queue = compaction.NewQueue(c.Policy, c.Catalog.State().BudgetBytes)
	m.init(m.startWorker)
	return m
}

// update changes what the workers go by, and has them look again.
func (m *merges) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	m.announce()
}

// count changes the store's counts.
func (m *merges) count(change func(*Counts)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.counts)
}

func (m *merges) flushBegan() { m.update(func() { m.flushing = true }) }

// flushEnded notes a new run. Every worker may be in a long step, so it sets the pressure itself.
func (m *merges) flushEnded() {
	m.update(func() {
		m.flushing = false
		m.queue.Invalidate()
		m.Throttle.SetPressure(m.Policy.Pressure(m.fullSituation()))
	})
	m.Tables.Bell.Ring()
}

// account changes the write budget, and records the result in an edit.
func (m *merges) account(edit *manifest.Edit, change func(*compaction.Queue)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(m.queue)
	edit.BudgetBytes = m.queue.BudgetBytes()
}

// replan has the picker look again, at a later time and with more reads done. It tells retryIn how
// soon each damaged table may be tried again.
func (m *merges) replan(sinceWrite time.Duration, retryIn func(time.Duration)) {
	m.update(func() {
		m.sinceWrite = sinceWrite
		m.queue.Invalidate()
		m.plan()
		for _, d := range m.damaged {
			if wait := time.Until(d.retryAt); wait > 0 {
				retryIn(wait)
			}
		}
	})
}

// hold waits for the steps in progress, and lets no other start until resume is called.
func (m *merges) hold() (resume func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.held = true
	for m.announce(); len(m.busy) > 0; {
		m.changed.Wait()
	}
	before := m.Catalog.Tree()
	return func() {
		m.update(func() {
			if m.held = false; m.Catalog.Tree() != before {
				m.queue.Invalidate()
				m.retryNow()
			}
		})
	}
}

// failure returns why a merge is being retried, if one is.
func (m *merges) failure() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for num, d := range m.damaged {
		if m.err == nil && m.Catalog.Tree().Has(num) {
			return d.err
		}
	}
	return m.err
}

// awaitRoomForRuns returns when the store may have so many more runs, or with the reason why merges
// cannot make room.
func (m *merges) awaitRoomForRuns(ctx context.Context, more int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	room := func() bool { return len(m.Catalog.Tree().Runs)+more <= compaction.StopRuns }
	if room() {
		return nil
	}
	m.queue.Invalidate()
	m.announce()
	// Damaged tables may leave no merge to try.
	if err := m.wait(ctx, func() bool { return room() || m.backingOff() || m.settled() }); err != nil || room() {
		return err
	}
	return cmp.Or(m.lastErr, errTooManyRuns)
}

// throttleRun is the throttle for a write of a whole run. While merges are behind, it waits for one to end.
func (m *merges) throttleRun(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.counts.Merges
	return m.wait(ctx, func() bool { return !m.Throttle.Pressed() || m.counts.Merges > before || m.backingOff() || m.settled() })
}

// compact leaves one run and no dead data in keys.
func (m *merges) compact(ctx context.Context, keys base.Range) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	request := m.queue.Request(keys)
	m.retryNow()
	if err := m.wait(ctx, func() bool { return request.Done }); err != nil {
		m.queue.Cancel(request)
		m.announce()
		return err
	}
	return request.Err
}

// settle does at once the merges that wait for writes to stop.
func (m *merges) settle(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.settling++
	defer func() { m.settling-- }()
	m.queue.Invalidate()
	return m.await(ctx, m.settled)
}

func (m *merges) settled() bool { return !m.queue.Stale() && m.queue.Empty() }

func (m *merges) idle() bool { return m.sinceWrite >= idleAfter || m.settling > 0 }

func (m *merges) paused() bool { return m.sinceWrite >= pausedAfter }

// urgent reports whether merges may take every processor, or should leave some to writers.
func (m *merges) urgent() bool {
	return m.paused() || m.idle() || m.held || m.Throttle.Pressed() || m.queue.Requested()
}

// startWorker starts a worker if there may be a step for it, and no other is about to look.
func (m *merges) startWorker() {
	due := m.queue.Stale() || m.queue.Waiting() && m.hasProcessor()
	if due && m.mayStart() && m.workers == len(m.busy) && m.workers < max(Workers(), 2) && m.group.start(m.work) {
		m.workers++
	}
}

func (m *merges) mayStart() bool { return !m.backingOff() && !m.held }

func (m *merges) hasProcessor() bool { return m.urgent() || len(m.busy) < max(m.procs/2, 1) }

// work carries out steps until none is left for it.
func (m *merges) work(ctx context.Context) {
	var task compaction.Task
	writer := &RunWriter{Files: m.Dir, Yield: func() error { return m.yield(ctx, task) }}
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.plan(); ctx.Err() == nil && m.queue.Waiting(); m.plan() {
		m.mu.Unlock()
		leave := m.Limits.merges.take(ctx)
		m.mu.Lock()
		ok := false
		if m.plan(); ctx.Err() == nil && m.mayStart() && m.hasProcessor() {
			if task, ok = m.queue.Next(); ok {
				m.step(writer, task)
			}
		}
		if leave(); !ok {
			break
		}
	}
	m.workers--
}

// step carries out a task, releasing the lock for the work, and hands it back to the queue.
func (m *merges) step(writer *RunWriter, task compaction.Task) {
	var writtenBytes int64
	var err error
	m.unlocked(func() {
		writtenBytes, err = m.carryOut(writer, task)
		if err != nil && !errors.Is(err, errAbandoned) {
			m.Logger.Warn("sift: merge failed", "reason", task.Job.Reason, "error", err)
			_ = m.Catalog.CheckFiles() // The store's health has the result.
		}
		m.sweep()
	})
	switch {
	case err == nil && !m.backingOff():
		m.succeed()
	case err != nil && !errors.Is(err, errAbandoned):
		m.fail("merge", err)
		if num, ok := unreadableTable(err); ok {
			backoff := min(max(4*m.damaged[num].backoff, time.Second), maxDamageBackoff)
			m.damaged[num] = damage{m.err, backoff, time.Now().Add(backoff)}
			m.succeed() // Other merges can go on.
			m.retryNow()
		}
		err = m.lastErr
	}
	if m.queue.Finish(task, writtenBytes, err) {
		m.counts.Merges++
	}
	m.counts.MergeBytes += writtenBytes
	m.Tables.Bell.Ring()
	m.announce()
}

// yield lets a flush have the spare processor, if there is only one.
func (m *merges) yield(ctx context.Context, task compaction.Task) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.wait(ctx, func() bool { return m.procs > 2 || !m.flushing || m.urgent() }) != nil || task.Abandoned() {
		return errAbandoned
	}
	return nil
}

// plan starts the jobs that are due, if anything has changed.
func (m *merges) plan() {
	if !m.mayStart() || !m.queue.Stale() {
		return
	}
	situation := m.fullSituation()
	m.Throttle.SetPressure(m.Policy.Pressure(situation))
	if m.queue.Plan(situation); m.queue.Empty() {
		m.succeed()
	}
	m.changed.Broadcast()
}

// situation is what a flush needs to know. It takes no lock.
func (m *merges) situation(tree *files.Tree) compaction.Situation {
	return compaction.Situation{
		Runs: compaction.Runs(tree.Tables), Values: tree.ValueFiles, Now: m.Views.Clock.Confirmed(),
		FreeBytes: m.freeBytes.Load(), DataKey: m.Dir.Keys.Current(),
	}
}

func (m *merges) fullSituation() compaction.Situation {
	tree := m.Catalog.Tree()
	s := m.situation(tree)
	s.Paused, s.Idle, s.Asked = m.paused(), m.idle(), m.settling > 0
	s.Debts, s.Damaged = map[base.FileNum]compaction.Debt{}, map[base.FileNum]bool{}
	for i, t := range tree.Tables {
		if debt := tree.Files[i].Reads(); debt != (compaction.Debt{}) {
			s.Debts[t.File] = debt
		}
	}
	for num, d := range m.damaged {
		if !tree.Has(num) {
			delete(m.damaged, num)
		} else if time.Now().Before(d.retryAt) {
			s.Damaged[num] = true
		}
	}
	return s
}

// unreadableTable returns the table or value file that an error lays the fault on, if it does.
func unreadableTable(err error) (base.FileNum, bool) {
	var path string
	if corrupt, ok := errors.AsType[*base.CorruptError](err); ok {
		path = corrupt.File
	} else if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Op == "read" {
		path = failed.Path
	}
	kind, num, ok := base.ParseFileName(filepath.Base(path))
	return num, ok && kind != base.ManifestFile && kind != base.PartialFile
}

// carryOut does one step, without the lock.
func (m *merges) carryOut(writer *RunWriter, task compaction.Task) (writtenBytes int64, err error) {
	action := task.Step.Action
	commit := func(keys base.Range, output *compaction.Table) error {
		var cut int64
		err := m.Catalog.Install(output != nil, func(edit *manifest.Edit, tree *files.Tree) error {
			if output != nil {
				edit.Added = append(edit.Added, output)
				m.account(edit, func(q *compaction.Queue) { q.Spend(task, output.WrittenBytes()) })
			}
			task.Job.Cut(&edit.Change, compaction.Runs(tree.Tables), keys, action == compaction.Move,
				func(run, table int, part base.Range) (int64, error) { return tree.Runs[run].Share(table, part) })
			cut = int64(len(edit.Removed))
			return nil
		}, m.Views.SetTree)
		switch {
		case err != nil:
		case action == compaction.Move:
			m.count(func(c *Counts) { c.TablesMoved += cut })
		case action == compaction.Drop:
			m.count(func(c *Counts) { c.TablesDropped += cut })
		case output != nil:
			writtenBytes += output.WrittenBytes()
		}
		return err
	}
	if action != compaction.Rewrite {
		return 0, commit(task.Step.Keys, nil)
	}
	tree := m.Catalog.RetainTree()
	defer tree.Release()
	err = writer.rewrite(task.Job, task.Step, tree, m.Views.Clock.Confirmed(), commit)
	return writtenBytes, err
}
