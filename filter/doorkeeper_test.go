package filter

import "testing"

func TestDoorkeeperRemembersRecentKeysOnly(t *testing.T) {
	const n = 10_000
	for _, c := range []struct {
		age         int
		least, most float64
	}{{1, 1, 1}, {n / 2, 0.995, 1}, {n, 0.95, 1}, {4 * n, 0, 0.02}, {1 << 30, 0, 0.01}} {
		// Plain counters with a shared top byte, as a cache's shard might pass.
		const base, trials = Hash(0xab) << 56, 20 * n
		d, seen := NewDoorkeeper(n), 0
		for i := range trials {
			d.SeenHash(base + 1<<32 + Hash(i))
			if i%100 == 0 && i >= trials/2 && d.SeenHash(base+1<<32+Hash(i)-Hash(c.age)) {
				seen++
			}
		}
		if share := float64(seen) / (trials / 200); share < c.least || share > c.most {
			t.Errorf("knew %.3f of keys %d sightings old, want %v to %v", share, c.age, c.least, c.most)
		}
	}
}

func TestDoorkeeperKnowsAnImmediateRepeat(t *testing.T) {
	for _, n := range []int{-1, 0, 1, 1000} {
		d := NewDoorkeeper(n)
		for _, key := range numbered("in", 5000) {
			if d.Seen(key); !d.Seen(key) {
				t.Fatalf("size %d forgot %q at once", n, key)
			}
		}
	}
}
