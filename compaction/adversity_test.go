package compaction_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/siftkv/sift/internal/base"
)

func overwrite(s *store, flushes int, random *rand.Rand) {
	for range flushes * samplesPerFlush {
		s.put(uint32(random.IntN(len(s.last))))
	}
}

func TestOverwritesNeverFillASmallDisk(t *testing.T) {
	for _, st := range quickly(strategies) {
		for _, slowdown := range []int64{1, 5} {
			t.Run(fmt.Sprintf("%s/merges %d times as slow", st.name, slowdown), func(t *testing.T) {
				s := newStore(t, st.Strategy, 100*mib/valueBytes)
				s.diskBytes = 300 * mib // of 400, beside two logs
				s.mergeSpeed /= slowdown
				overwrite(s, 100, rand.New(rand.NewPCG(1, 2)))
				t.Logf("a peak of %d MiB, %.1f passes, %d ticks", s.peakFileBytes/mib, s.passes(), s.ticks)
				atMost(t, "bytes on disk", s.peakFileBytes, s.diskBytes-flushBytes)
				s.waitIdle()
				s.verify(s.last)
				atMost(t, "pressure at rest", s.policy.Pressure(s.situation()), 0)
			})
		}
	}
}

func TestMergesGoOnAroundDamage(t *testing.T) {
	const liveFlushes, n = 25, 25 * samplesPerFlush
	flushes := 400
	if testing.Short() {
		flushes = 80
	}
	// damageAcross makes a damaged table whose bounds are the whole store's.
	damageAcross := func(s *store) {
		s.put(0)
		s.put(n - 1)
		s.flushMemtable()
		s.unreadable[s.tables[0].File] = true
	}
	for name, c := range map[string]struct {
		prepare func(*store, *rand.Rand)
		space   float64 // at the peak, over the live data
	}{
		"one table of the oldest run": {func(s *store, random *rand.Rand) {
			uniform(s, n, random)
			s.queue.Request(base.Range{})
			s.waitIdle()
			s.unreadable[s.tables[len(s.tables)/2].File] = true
		}, 2.5},
		"across the store, below it": {func(s *store, random *rand.Rand) {
			damageAcross(s)
			uniform(s, n, random)
		}, 2.5},
		"across the store, above it": {func(s *store, random *rand.Rand) {
			uniform(s, n, random)
			damageAcross(s)
		}, 4.25},
		"a table in each of eight runs": {func(s *store, random *rand.Rand) {
			uniform(s, n, random)
			for range 8 {
				overwrite(s, 3, random)
				s.unreadable[s.runs[0][random.IntN(len(s.runs[0]))].File] = true
			}
		}, 4.75},
	} {
		for _, st := range quickly(strategies) {
			t.Run(name+"/"+st.name, func(t *testing.T) {
				t.Parallel()
				s, random := newStore(t, st.Strategy, n), rand.New(rand.NewPCG(1, 2))
				c.prepare(s, random)
				overwrite(s, flushes, random)
				s.waitIdle()
				s.verify(s.last)
				t.Logf("%d failures, %.1f passes, runs %d and %d at rest, space %.2f and %.2f at rest", s.failures, s.passes(),
					s.peakRuns, len(s.runs), s.peakSpace, float64(s.fileBytes)/(liveFlushes*flushBytes))
				if len(s.damaged) == 0 {
					t.Error("no merge met the damage")
				}
				atMost(t, "failed steps", s.failures, 2*len(s.unreadable))
				atMost(t, "runs", s.peakRuns, min(st.maxRuns+2*len(s.damaged), 63))
				atMost(t, "passes", s.passes(), st.maxPasses)
				atMost(t, "space", s.peakSpace, c.space)
				atMost(t, "pressure at rest", s.policy.Pressure(s.situation()), 0)
				steps := s.steps
				s.pause(time.Minute)
				atMost(t, "steps in a minute at rest", s.steps-steps, 0)
			})
		}
	}
}

func TestOverwritesOfASmallStorePeakAtAFewTimesItsSize(t *testing.T) {
	s := newStore(t, base.Adaptive, 4*samplesPerFlush)
	s.mergeSpeed /= 5
	overwrite(s, 100, rand.New(rand.NewPCG(1, 2)))
	atMost(t, "bytes on disk over live bytes", float64(s.peakFileBytes)/float64(s.liveBytes), 4.5)
}
