package compaction_test

import (
	"math"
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
	// Without a write for so long, the store is paused and then idle.
	pausedTicks, idleTicks = 12, 120
)

type worker struct {
	task    compaction.Task // with no Job between steps
	outputs []output
	credit  int64 // input bytes merged towards the first output
	written int64
	pinned  int // the edit whose tree it reads
}

// store drives a compaction.Queue with flushes and merge workers, in simulated time.
type store struct {
	disk
	policy     compaction.Policy
	mergeSpeed int64   // a worker's input bytes in a tick
	reads      float64 // of absent keys, in a tick

	last            []int // each key's last write
	flushed, lapsed int   // writes that are in tables, and that have been checked for expiry
	liveBytes       int64
	progress        float64 // of the writer, in memtables

	queue     *compaction.Queue
	workers   [2]worker
	debts     map[base.FileNum]compaction.Debt
	diskBytes int64 // for tables; 0 is no limit
	// A step that reads an unreadable file fails, and only then is it known to be damaged.
	unreadable, damaged map[base.FileNum]bool
	pressure            int
	silence             int
	ticks               int
	asked               bool

	figures
}

// figures is what a simulation measures.
type figures struct {
	flushedBytes, mergedBytes int64
	idleBytes                 int64 // merged just because writes had stopped
	readBytes                 int64 // merged because of reads
	steps, failures           int

	peakRuns, peakTables      int
	peakBytes, peakSpareBytes int64
	peakSpace                 float64 // files over live data, once there is much of that
	peakBits, peakFalseReads  float64
	peakFileBytes             int64

	samples                int
	sumRuns, sumFalseReads float64
}

func newStore(tb testing.TB, strategy base.Strategy, keySpace int) *store {
	s := &store{
		disk:   disk{tb: tb, now: 1, writes: []write{{tombstone: true}}, copies: make([]int16, keySpace)},
		policy: compaction.Policy{Settings: base.DefaultSettings, TableBytes: compaction.TableBytesFor(memtableBytes)},
		last:   make([]int, keySpace), flushed: 1, mergeSpeed: 5 * flushBytes / 2,
		unreadable: map[base.FileNum]bool{}, queue: new(compaction.Queue),
	}
	s.policy.Strategy = strategy
	s.restart()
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
		if s.silence = 0; len(s.runs) >= compaction.StopRuns && s.atRest() {
			s.tb.Fatalf("writers are stopped at %d runs, and no merge is due", len(s.runs))
		}
		s.tick()
		s.progress = min(s.progress, 1) + 1/(1+flushTicks*float64(s.pressure))
	}
	s.progress = min(s.progress-1, 0.99)
	bytes := s.flush(s.policy, s.situation(), s.flushed)
	s.flushedBytes += bytes
	s.queue.Earn(bytes)
	s.queue.Invalidate()
	s.flushed, s.pressure = len(s.writes), s.policy.Pressure(s.situation())
	s.measure()
	s.peakBits, s.peakFalseReads = max(s.peakBits, s.bits()), max(s.peakFalseReads, s.falseReads())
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

func (s *store) atRest() bool { return s.queue.Empty() && !s.queue.Stale() }

func (s *store) waitIdle() {
	s.flushMemtable()
	s.silence, s.asked = idleTicks, true
	defer func() { s.asked = false }()
	s.queue.Invalidate()
	for !s.atRest() {
		s.tick()
	}
}

// restart loses what is not in the manifest.
func (s *store) restart() {
	s.queue, s.workers, s.silence = compaction.NewQueue(s.policy, s.queue.BudgetBytes()), [2]worker{}, 0
	s.debts, s.damaged = map[base.FileNum]compaction.Debt{}, map[base.FileNum]bool{}
}

func (s *store) paused() bool { return s.silence >= pausedTicks }

func (s *store) tick() {
	s.now = s.now.Add(tick)
	for ; s.lapsed < len(s.writes) && s.writes[s.lapsed].expires <= s.now; s.lapsed++ {
		if w := s.writes[s.lapsed]; w.expires == 0 && s.lapsed > 0 {
			break
		} else if s.lapsed > 0 && s.last[w.key] == s.lapsed {
			s.liveBytes -= valueBytes
		}
	}
	if s.ticks++; s.ticks%16 == 0 || s.silence == pausedTicks || s.reads > 0 {
		s.queue.Invalidate()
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
		debt := s.debts[t.File]
		debt.Negatives += int64(probes)
		debt.FalsePositives += int64(probes * rate(t))
		s.debts[t.File] = debt
	}
}

func (w *worker) busy() bool { return w.task.Job != nil }

func (s *store) work(w *worker) {
	for w.credit += s.mergeSpeed; w.busy() || s.startStep(w); {
		if err := s.readError(w.task); err != nil {
			s.finishStep(w, err)
			continue
		}
		out := w.outputs[0]
		if w.credit < out.inputBytes {
			return
		}
		w.credit, w.outputs = w.credit-out.inputBytes, w.outputs[1:]
		s.commit(w.task.Job, w.task.Step.Action, out)
		if out.table != nil {
			w.written += out.table.Bytes
			s.queue.Spend(w.task, out.table.Bytes)
		}
		if s.measure(); len(w.outputs) == 0 {
			s.finishStep(w, nil)
		}
	}
	w.credit = 0
}

func (s *store) readError(task compaction.Task) error {
	if len(s.unreadable) == 0 || task.Step.Action != compaction.Rewrite {
		return nil
	}
	for _, t := range s.tables {
		if s.unreadable[t.File] && task.Job.Owns(t.Run) && t.Bounds.Overlaps(task.Step.Keys) {
			s.damaged[t.File] = true
			s.failures++
			return base.ErrCorrupt
		}
	}
	return nil
}

func (s *store) finishStep(w *worker, err error) {
	s.queue.Finish(w.task, w.written, err)
	if s.mergedBytes += w.written; w.task.Job.Reason == compaction.Idle {
		s.idleBytes += w.written
	} else if w.task.Job.Reason == compaction.Reads {
		s.readBytes += w.written
	}
	*w = worker{credit: w.credit}
	var pinned []int
	for _, other := range s.workers {
		if other.busy() {
			pinned = append(pinned, other.pinned)
		}
	}
	s.sweep(pinned)
}

func (s *store) startStep(w *worker) bool {
	if s.queue.Stale() {
		s.pressure = s.policy.Pressure(s.situation())
		s.queue.Plan(s.situation())
	}
	if !s.paused() && s.pressure == 0 && (s.workers[1].busy() || w != &s.workers[0]) {
		return false // The writer has the other processor.
	}
	task, ok := s.queue.Next()
	if !ok {
		return false
	}
	if s.steps++; s.steps > 100*len(s.writes)/samplesPerFlush+5000 {
		s.tb.Fatalf("merging does not end: %+v", task.Job)
	}
	w.task, w.outputs, w.pinned = task, s.prepare(task.Job, task.Step), s.edits
	return true
}

func (s *store) situation() compaction.Situation {
	situation := compaction.Situation{Runs: s.runs, Debts: s.debts, Damaged: s.damaged, Now: s.now, Paused: s.paused()}
	situation.Idle, situation.Asked = s.silence >= idleTicks, s.asked
	if s.diskBytes > 0 {
		situation.FreeBytes = max(s.diskBytes-s.fileBytes, 1)
	}
	return situation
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
	s.peakFileBytes = max(s.peakFileBytes, files)
	if s.liveBytes >= 24*flushBytes {
		s.peakSpace = max(s.peakSpace, float64(files)/float64(s.liveBytes))
	}
}

func (s *store) sample() {
	s.samples++
	s.sumRuns += float64(len(s.runs))
	s.sumFalseReads += s.falseReads()
}

// bits is the stored bits a key, as a multiple of BitsPerKey.
func (s *store) bits() float64 {
	var keys, excess float64
	for _, t := range s.tables {
		count := float64(t.Scale(t.Props.Keys))
		keys, excess = keys+count, excess+count*(t.Props.Format.BitsPerKey/s.policy.BitsPerKey-1)
	}
	return 1 + excess/max(keys, 1)
}

// falseReads is the blocks read for 1,000 absent keys among the stored ones.
func (s *store) falseReads() float64 {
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
