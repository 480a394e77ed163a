package compaction_test

import (
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
)

// The simulated machine has two processors. In a tick, an unhindered writer fills one memtable.
const (
	tick       = 250 * time.Millisecond
	flushTicks = 0.3 // the unit of a writer's delay
	quietTicks = 12  // without a write, before the store is idle
)

type job struct {
	*compaction.Job
	waiting   []compaction.Step
	active    int
	firstFile int // of those made since it began
}

func (j *job) finished() bool { return j.active+len(j.waiting) == 0 }

type worker struct {
	job     *job // nil between steps
	action  compaction.Action
	outputs []output
	credit  int64 // input bytes merged towards the first output
	pinned  int   // the edit whose tree it reads
}

// store schedules flushes and merges as package background does, in simulated time.
type store struct {
	disk
	policy     compaction.Policy
	mergeSpeed int64   // a worker's input bytes in a tick
	reads      float64 // of absent keys, in a tick

	last            []int // each key's last write
	flushed, lapsed int   // writes that are in tables, and that have been checked for expiry
	liveBytes       int64
	progress        float64 // of the writer, in memtables

	jobs      []*job
	workers   [2]worker
	debts     map[base.FileNum]int64
	allowance int64
	pressure  int
	silence   int
	ticks     int
	stale     bool
	reopened  bool

	figures
}

// figures is what a simulation measures.
type figures struct {
	flushedBytes, mergedBytes int64
	idleBytes                 int64 // merged just because writes had stopped
	readBytes                 int64 // merged because of reads
	jobsPicked                int

	peakRuns, peakTables      int
	peakBytes, peakSpareBytes int64
	peakSpace                 float64 // files over live data, once there is much of that
	peakBitsError             float64

	samples           int
	sumRuns, sumWaste float64

	picks    int
	pickTime time.Duration
}

func newStore(tb testing.TB, strategy base.Strategy, keySpace int) *store {
	s := &store{
		disk:   disk{tb: tb, now: 1, writes: []write{{tombstone: true}}, copies: make([]int16, keySpace)},
		policy: compaction.Policy{Settings: base.DefaultSettings, TableBytes: compaction.TableBytesFor(memtableBytes)},
		last:   make([]int, keySpace), flushed: 1, mergeSpeed: 5 * flushBytes / 2, debts: map[base.FileNum]int64{},
	}
	s.policy.Strategy = strategy
	return s
}

func (s *store) put(key uint32)    { s.write(write{key: key}) }
func (s *store) delete(key uint32) { s.write(write{key: key, tombstone: true}) }

func (s *store) write(w write) {
	if s.last[w.key] >= s.lapsed && !s.writes[s.last[w.key]].tombstone {
		s.liveBytes -= valueBytes
	}
	if !w.tombstone {
		s.liveBytes += valueBytes
	}
	s.last[w.key], s.writes = len(s.writes), append(s.writes, w)
	if len(s.writes)-s.flushed == samplesPerFlush {
		s.flushMemtable()
	}
}

// flushMemtable passes the time that the writes took, and then flushes them.
func (s *store) flushMemtable() {
	if s.flushed == len(s.writes) {
		return
	}
	for s.progress < 1 || len(s.runs) >= compaction.StopRuns {
		if s.silence = 0; len(s.runs) >= compaction.StopRuns && len(s.jobs) == 0 && !s.stale {
			s.tb.Fatalf("writers are stopped at %d runs, and no merge is due", len(s.runs))
		}
		s.tick()
		s.progress = min(s.progress, 1) + 1/(1+flushTicks*float64(s.pressure))
	}
	s.progress = min(s.progress-1, 0.99)
	bytes := s.flush(s.policy, s.flushed)
	s.flushedBytes += bytes
	s.allowance += compaction.AllowancePerByte * bytes
	s.flushed, s.stale = len(s.writes), true
	s.measure()
	if s.flushed/samplesPerFlush%7 == 0 {
		s.sample()
	}
}

// pause lets time pass with no write.
func (s *store) pause(d time.Duration) {
	s.flushMemtable()
	for range d / tick {
		s.silence++
		s.tick()
	}
}

// settle is WaitIdle.
func (s *store) settle() {
	s.flushMemtable()
	s.silence, s.stale = quietTicks, true
	for picked := s.jobsPicked; s.stale || len(s.jobs) > 0; s.tick() {
		if s.jobsPicked > picked+1000 {
			s.tb.Fatal("merging does not end")
		}
	}
}

// restart loses what is not in the manifest.
func (s *store) restart() {
	s.jobs, s.workers, s.debts = nil, [2]worker{}, map[base.FileNum]int64{}
	s.allowance, s.silence, s.stale, s.reopened = s.tableBytes, 0, true, true
}

func (s *store) idle() bool { return s.silence >= quietTicks }

func (s *store) tick() {
	s.now = s.now.Add(tick)
	for ; s.lapsed < len(s.writes) && s.writes[s.lapsed].expires <= s.now; s.lapsed++ {
		if w := s.writes[s.lapsed]; w.expires == 0 && s.lapsed > 0 {
			break
		} else if s.lapsed > 0 && s.last[w.key] == s.lapsed {
			s.liveBytes -= valueBytes
		}
	}
	if s.ticks++; s.ticks%16 == 0 || s.reads > 0 {
		s.stale = true
	}
	s.runUpDebt()
	for i := range s.workers {
		s.work(&s.workers[i])
	}
}

func (s *store) runUpDebt() {
	if s.reads == 0 {
		return
	}
	for _, t := range s.tables {
		start, end := numbers(t.Bounds)
		probes := s.reads * float64(end-start) / float64(len(s.last))
		s.debts[t.File] += compaction.ReadDebt(int64(probes), int64(probes*rate(t)), 0, 0)
	}
}

func (s *store) work(w *worker) {
	for w.credit += s.mergeSpeed; w.job != nil || s.startStep(w); {
		out := w.outputs[0]
		if w.credit < out.inputBytes {
			return
		}
		w.credit, w.outputs = w.credit-out.inputBytes, w.outputs[1:]
		s.commit(w.job.Job, w.action, out)
		s.account(w, out)
		s.measure()
		if len(w.outputs) == 0 {
			if w.job.active--; w.job.finished() {
				s.jobs, s.stale = slices.DeleteFunc(s.jobs, (*job).finished), true
			}
			w.job = nil
			s.sweepUnpinned()
		}
	}
	w.credit = 0
}

func (s *store) account(w *worker, out output) {
	if out.table == nil {
		return
	}
	if s.mergedBytes += out.table.Bytes; w.job.Reason == compaction.Idle {
		s.idleBytes += out.table.Bytes
		s.allowance -= out.table.Bytes
	} else if w.job.Reason == compaction.Reads {
		s.readBytes += out.table.Bytes
	}
}

func (s *store) sweepUnpinned() {
	var pinned []int
	for _, w := range s.workers {
		if w.job != nil {
			pinned = append(pinned, w.pinned)
		}
	}
	s.sweep(pinned)
}

func (s *store) startStep(w *worker) bool {
	if s.stale {
		s.pick()
	}
	if !s.idle() && s.pressure == 0 && (s.workers[0].job != nil || s.workers[1].job != nil || w != &s.workers[0]) {
		return false // The writer has the other processor.
	}
	for _, j := range s.jobs {
		if len(j.waiting) > 0 && (w.job == nil || j.Bytes < w.job.Bytes) {
			w.job = j
		}
	}
	if w.job == nil {
		return false
	}
	step := w.job.waiting[0]
	w.job.waiting, w.job.active = w.job.waiting[1:], w.job.active+1
	w.action, w.outputs, w.pinned = step.Action, s.prepare(w.job.Job, step), s.edits
	return true
}

func (s *store) situation() compaction.Situation {
	situation := compaction.Situation{Runs: s.runs, Debts: s.debts, Now: s.now, Idle: s.idle(), Reopened: s.reopened, Allowance: s.allowance}
	for _, j := range s.jobs {
		situation.Running = append(situation.Running, j.Job)
	}
	return situation
}

func (s *store) pick() {
	s.pressure = s.policy.Pressure(s.runs, s.now)
	for _, j := range s.jobs {
		if s.policy.Superseded(s.situation(), j.Job) {
			j.waiting = nil
		}
	}
	s.jobs = slices.DeleteFunc(s.jobs, (*job).finished)
	for s.stale {
		start := time.Now()
		planned := s.policy.Pick(s.situation())
		s.picks, s.pickTime = s.picks+1, s.pickTime+time.Since(start)
		if s.stale = planned != nil; s.stale {
			s.jobs, s.jobsPicked = append(s.jobs, &job{Job: planned, waiting: planned.Steps, firstFile: len(s.files)}), s.jobsPicked+1
		}
	}
	s.reopened = false
}

func (s *store) measure() {
	files := s.fileBytes
	for _, w := range s.workers {
		if len(w.outputs) > 0 && w.outputs[0].table != nil {
			files += w.outputs[0].table.Bytes
		}
	}
	s.peakRuns, s.peakTables = max(s.peakRuns, len(s.runs)), max(s.peakTables, len(s.tables))
	s.peakBytes, s.peakSpareBytes = max(s.peakBytes, s.tableBytes), max(s.peakSpareBytes, files-s.tableBytes)
	if s.liveBytes >= 24*flushBytes {
		s.peakSpace = max(s.peakSpace, float64(files)/float64(s.liveBytes))
	}
}

func (s *store) sample() {
	s.samples++
	s.sumRuns += float64(len(s.runs))
	s.sumWaste += s.wastedReads()
	s.peakBitsError = max(s.peakBitsError, s.bitsError())
}

// bitsError is how far the stored bits a key are from the budget, as a fraction of it.
func (s *store) bitsError() float64 {
	var keys, excess float64
	for _, t := range s.tables {
		count := float64(t.Scale(t.Props.Keys))
		keys, excess = keys+count, excess+count*(t.Props.Format.BitsPerKey/s.policy.BitsPerKey-1)
	}
	return math.Abs(excess) / max(keys, 1)
}

// wastedReads is the blocks read for 1,000 absent keys among the stored ones.
func (s *store) wastedReads() float64 {
	var sum float64
	first, last := uint32(math.MaxUint32), uint32(0)
	for _, t := range s.tables {
		start, end := numbers(t.Bounds)
		sum, first, last = sum+float64(end-start)*rate(t), min(first, start), max(last, end)
	}
	return 1000 * sum / float64(last-first)
}

const rateStepsPerBit = 16

var rates = sync.OnceValue(func() (rates [filter.MaxBitsPerKey*rateStepsPerBit + 1]float64) {
	for i := range rates {
		rates[i] = filter.Rate(filter.KindBloom, float64(i)/rateStepsPerBit)
	}
	return rates
})()

func rate(t *compaction.Table) float64 {
	return rates[int(t.Props.Format.BitsPerKey*rateStepsPerBit+0.5)]
}

// passes is how many times merges rewrote each flushed byte.
func (s *store) passes() float64 { return float64(s.mergedBytes) / float64(s.flushedBytes) }

// spare is the most disk that merges needed, as a share of the store at its largest.
func (s *store) spare() float64 { return float64(s.peakSpareBytes) / float64(s.peakBytes) }

// dominance is the largest run's share of the store.
func (s *store) dominance() float64 {
	var largest int64
	for _, run := range s.runs {
		var bytes int64
		for _, t := range run {
			bytes += t.Bytes
		}
		largest = max(largest, bytes)
	}
	return float64(largest) / float64(s.tableBytes)
}
