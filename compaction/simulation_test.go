package compaction_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
)

var simulatedKeys = flag.Int("keys", 50_000_000, "how many writes TestSimulation makes in each workload")

func samples(keys int) int { return keys / keysPerSample }

// A workload makes n sampled writes to keys below n.
type workload func(s *store, n int, random *rand.Rand)

func uniform(s *store, n int, random *rand.Rand) {
	for _, key := range random.Perm(n) {
		s.put(uint32(key))
	}
}

func sequential(s *store, n int, _ *rand.Rand) {
	for key := range n {
		s.put(uint32(key))
	}
}

func overwriting(s *store, n int, random *rand.Rand) {
	for range n {
		s.put(uint32(random.IntN(n / 4)))
	}
}

func deleting(s *store, n int, random *rand.Rand) {
	uniform(s, n/2, random)
	for _, key := range random.Perm(n / 2)[:n/2*9/10] {
		s.delete(uint32(key))
	}
}

func expiring(s *store, n int, random *rand.Rand) {
	ttl := time.Duration(n/4/samplesPerFlush) * tick
	for _, key := range random.Perm(n) {
		s.write(write{key: uint32(key), expires: s.now.Add(ttl)})
	}
}

func skewed(s *store, n int, random *rand.Rand) {
	for range n {
		s.put(uint32(math.Pow(random.Float64(), 8) * float64(n/2)))
	}
}

func bursts(s *store, n int, random *rand.Rand) {
	for _, key := range random.Perm(n) {
		if s.put(uint32(key)); random.IntN(5*samplesPerFlush) == 0 {
			s.pause(time.Duration(random.IntN(20)) * time.Second)
		}
	}
}

func reading(s *store, n int, random *rand.Rand) {
	// Nine reads to a write, which leaves merges more time for each flush.
	s.reads, s.mergeSpeed = 9*keysPerFlush, 4*s.mergeSpeed
	uniform(s, n, random)
	s.reads = 0
}

type namedWorkload struct {
	name string
	load workload
}

var workloads = []namedWorkload{
	{"uniform", uniform}, {"sequential", sequential}, {"overwriting", overwriting}, {"deleting", deleting},
	{"expiring", expiring}, {"skewed", skewed}, {"bursts", bursts}, {"reading", reading},
}

// strategy is a strategy with the bounds that it must keep, up to a billion keys.
type strategy struct {
	base.Strategy
	name      string
	maxRuns   int
	maxPasses float64 // apart from merges that idleness or reads pay for
}

var strategies = []strategy{{base.Adaptive, "adaptive", 60, 5}, {base.Leveled, "leveled", 26, 17}, {base.Tiered, "tiered", 44, 6.5}}

// quickly leaves only the first case under -short.
func quickly[T any](cases []T) []T {
	if testing.Short() {
		return cases[:1]
	}
	return cases
}

func simulate(tb testing.TB, st base.Strategy, keys int, load workload) *store {
	s := newStore(tb, st, samples(keys))
	load(s, samples(keys), rand.New(rand.NewPCG(1, uint64(keys))))
	return s
}

func atMost[T int | int64 | float64](t *testing.T, what string, got, limit T) {
	t.Helper()
	if got > limit || math.IsNaN(float64(got)) {
		t.Errorf("%s: got %v, want at most %v", what, got, limit)
	}
}

// checkBounds runs one workload to rest, and logs a row from which docs/compaction.md takes its table:
//
//	workload and strategy
//	table bytes written for each byte flushed
//	runs: the mean and the peak during the load, and the number at rest
//	blocks read for 1,000 absent keys: the mean, the peak, and at rest
//	filter bits a key, at the peak
//	table files over live data: the peak once 24 flushes are live, and at rest
//	the most spare disk that merges needed, as a share of the store at its largest
//	the peak number of tables
func checkBounds(t *testing.T, st strategy, w namedWorkload, keys int) {
	s := simulate(t, st.Strategy, keys, w.load)
	s.waitIdle()
	s.verify(s.last)
	spaceAtRest := float64(s.fileBytes) / float64(s.liveBytes)
	t.Logf("| %s | %s | %.1f | %.0f, %d, %d | %.0f, %.0f, %.0f | %.1f | %.2f, %.2f | %.0f%% | %d |", w.name, st.name, 1+s.passes(),
		s.sumRuns/float64(s.samples), s.peakRuns, len(s.runs), s.sumFalseReads/float64(s.samples), s.peakFalseReads, s.falseReads(), s.peakBits*s.policy.BitsPerKey,
		s.peakSpace, spaceAtRest, 100*s.spare(), s.peakTables)

	atMost(t, "runs", s.peakRuns, st.maxRuns)
	atMost(t, "passes", float64(s.mergedBytes-s.idleBytes-s.readBytes)/float64(s.flushedBytes), st.maxPasses)
	atMost(t, "bytes merged for idleness and reads", s.idleBytes+s.readBytes, compaction.BudgetPerByte*s.flushedBytes)
	atMost(t, "space at the peak", s.peakSpace, 3.25)
	atMost(t, "space at rest", spaceAtRest, 1.5)
	atMost(t, "tables", s.peakTables, 1600)
	atMost(t, "filter bits' distance from BitsPerKey at rest", math.Abs(s.bits()-1), 0.03)
	atMost(t, "filter bits over BitsPerKey", s.peakBits, 2)
	if st.Strategy != base.Tiered {
		atMost(t, "false reads at any flush", s.peakFalseReads, 20)
	}
	if w.name == "uniform" || w.name == "sequential" {
		atMost(t, "spare disk", s.spare(), 0.25)
		if st.Strategy != base.Tiered {
			atMost(t, "share outside the largest run", 1-s.dominance(), 1.0/16)
		}
	}
	if w.name == "sequential" {
		// Only to keep the tables to a thousand, which hold at least 750 flushes.
		atMost(t, "bytes rewritten", s.mergedBytes, max(s.flushedBytes-750*flushBytes, 0)*5/4)
		atMost(t, "tables of a load in order", s.peakTables, 1010)
	}

	if w.name == "expiring" {
		s.now = s.now.Add(24 * time.Hour)
		merged := s.mergedBytes
		s.waitIdle()
		atMost(t, "bytes left when all has expired", s.fileBytes, 0)
		atMost(t, "bytes merged to drop them", s.mergedBytes-merged, 0)
	}
	steps := s.steps
	s.pause(time.Minute)
	atMost(t, "steps in a minute at rest", s.steps-steps, 0)
}

func checkAll(t *testing.T, strategies []strategy, workloads []namedWorkload, keys int) {
	for _, w := range workloads {
		for _, st := range strategies {
			t.Run(w.name+"/"+st.name, func(t *testing.T) {
				t.Parallel()
				checkBounds(t, st, w, keys)
			})
		}
	}
}

func TestSimulation(t *testing.T) {
	checkAll(t, quickly(strategies), quickly(workloads), *simulatedKeys)
}

func TestFillsTakeFewPassesWhateverTheNumberOfFlushes(t *testing.T) {
	for _, c := range []struct {
		from, to, step int
		passes         float64
	}{{2, 34, 1, 1}, {35, 320, 19, 2}} {
		if testing.Short() {
			c.to, c.step = min(c.to, 35), 16
		}
		for flushes := c.from; flushes <= c.to; flushes += c.step {
			t.Run(fmt.Sprint(flushes), func(t *testing.T) {
				s := simulate(t, base.Adaptive, flushes*keysPerFlush+keysPerFlush/7, uniform)
				s.waitIdle()
				atMost(t, "passes", s.passes(), c.passes)
				atMost(t, "share outside the largest run", 1-s.dominance(), 1.0/16)
			})
		}
	}
}

func TestCapsHoldWhenMergesAreFarSlowerThanWriters(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a second or two")
	}
	for _, st := range strategies {
		t.Run(st.name, func(t *testing.T) {
			n := samples(50_000_000)
			s := newStore(t, st.Strategy, n)
			s.mergeSpeed /= 5
			overwriting(s, n, rand.New(rand.NewPCG(1, 2)))
			overwriting(s, n, rand.New(rand.NewPCG(3, 4)))
			atMost(t, "runs", s.peakRuns, compaction.StopRuns)
			atMost(t, "space", s.peakSpace, 3.75)
		})
	}
}

func TestInterruptedMergeResumesWithoutRedoingWork(t *testing.T) {
	for _, st := range strategies {
		t.Run(st.name, func(t *testing.T) {
			n := samples(50_000_000)
			s := newStore(t, st.Strategy, n)
			// Stop in the middle of a large merge, with newer runs on top of it.
			var cut *compaction.Job
			firstFile := map[*compaction.Job]int{} // of those made since a job began
			for _, key := range rand.New(rand.NewPCG(1, 2)).Perm(n) {
				s.put(uint32(key))
				j := s.workers[0].task.Job
				if j == nil || j.Bytes <= 12*flushBytes {
					continue
				}
				if firstFile[j] == 0 {
					firstFile[j] = len(s.files)
				}
				if 2*s.queue.DebtBytes() <= j.Bytes+j.Steps[0].Bytes && !j.Owns(s.runs[0].ID()) {
					cut = j
					break
				}
			}
			if cut == nil {
				t.Fatal("no large merge")
			}
			s.restart()
			var left int64
			for _, table := range s.tables {
				if cut.Owns(table.Run) && int(table.File) < firstFile[cut] {
					left += table.Bytes
				}
			}
			situation := s.situation()
			situation.Reopened, situation.BudgetBytes = true, s.queue.BudgetBytes()
			resumed := s.policy.Pick(situation)[0]
			if resumed.Reason != compaction.Resumed || resumed.Oldest != cut.Oldest || resumed.Newest != cut.Newest {
				t.Fatalf("picked %+v after a restart", resumed)
			}
			atMost(t, "bytes to rewrite", resumed.Bytes, left)
			s.waitIdle()
			s.verify(s.last)
		})
	}
}

func BenchmarkPick(b *testing.B) {
	for _, keys := range []int{5_000_000, 1_000_000_000} {
		for _, w := range []namedWorkload{workloads[0], workloads[1], workloads[7]} {
			b.Run(fmt.Sprintf("%s/%d", w.name, keys), func(b *testing.B) {
				s := simulate(b, base.Adaptive, keys, w.load)
				situation := s.situation()
				for b.Loop() {
					s.policy.Pick(situation)
				}
			})
		}
	}
}
