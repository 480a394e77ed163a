package compaction_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
)

// loadedStore is 5 million keys at rest. Only even keys are stored, so the odd ones are new.
func loadedStore(t *testing.T, random *rand.Rand) (s *store, n int) {
	n = samples(5_000_000)
	s = newStore(t, base.Adaptive, 2*n)
	for _, key := range random.Perm(n) {
		s.put(uint32(2 * key))
	}
	s.waitIdle()
	s.figures = figures{}
	return s, n
}

func TestBurstsCostFewPassesWhateverTheirSizeAndPause(t *testing.T) {
	for _, pause := range quickly([]time.Duration{4 * time.Second, 20 * time.Second, 40 * time.Second}) {
		for _, percent := range quickly([]int{4, 1, 15}) {
			for odd, kind := range []string{"overwrites", "new keys"} {
				t.Run(fmt.Sprintf("%d%% of %s every %v", percent, kind, pause), func(t *testing.T) {
					random := rand.New(rand.NewPCG(1, 2))
					s, n := loadedStore(t, random)
					for i, key := range random.Perm(n) {
						if s.put(uint32(2*key + odd)); (i+1)%(n*percent/100) == 0 {
							s.pause(pause)
						}
					}
					t.Logf("%.1f passes, %d runs, %.1f bits, %.0f false reads", s.passes(), s.peakRuns, s.peakBits*s.policy.BitsPerKey, s.peakFalseReads)
					atMost(t, "false reads", s.peakFalseReads, 20)
					if pause < idleTicks*tick {
						atMost(t, "passes", s.passes(), 2.5)
					}
					atMost(t, "passes", s.passes(), compaction.BudgetPerByte+2.5)
					s.waitIdle()
					s.verify(s.last)
					atMost(t, "filter bits at rest", s.bits(), 1.03)
				})
			}
		}
	}
}

func TestFirstMinuteOfBurstsMergesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	s, n := loadedStore(t, random)
	for range 8 {
		for range samples(200_000) {
			s.put(uint32(2 * random.IntN(n)))
		}
		s.pause(4 * time.Second)
	}
	atMost(t, "bytes merged", s.mergedBytes, 0)
	atMost(t, "false reads", s.peakFalseReads, 14)
}

// An incremental backup sends each new table.
func TestLoadLeavesNoBudgetForLaterWrites(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	s, n := loadedStore(t, random)
	s.reads = 1e6
	for range 14 {
		for range n / 100 {
			s.put(uint32(2 * random.IntN(n)))
		}
		s.pause(time.Minute)
		s.restart()
	}
	t.Logf("%.1f passes, %d runs", s.passes(), len(s.runs))
	atMost(t, "passes", s.passes(), compaction.BudgetPerByte+0.5)
}
