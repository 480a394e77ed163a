package filter

import (
	"math"
	"slices"
	"testing"
)

func TestSplitSpendsTheBudget(t *testing.T) {
	rng := newRand()
	for range 300 {
		keys, budget := make([]float64, 1+rng.IntN(12)), min(1+rng.Float64()*70, 64)
		for i := range keys {
			keys[i] = math.Exp(rng.Float64() * 25)
		}
		slices.Sort(keys)
		for name, kind := range kinds {
			bits := Split(kind, budget, keys)
			var spent, total float64
			for i, b := range bits {
				spent, total = spent+b*keys[i], total+keys[i]
				if b < MinBitsPerKey || b > MaxBitsPerKey || i > 0 && b > bits[i-1] {
					t.Fatalf("%s: %v keys got %v bits", name, keys, bits)
				}
			}
			if math.Abs(spent/total-budget) > 1e-6 {
				t.Fatalf("%s: spent %v of %v bits a key on %v", name, spent/total, budget, keys)
			}
		}
	}
}

func TestNoTradeBeatsTheSplit(t *testing.T) {
	keys := []float64{1e4, 1e5, 1e6, 1e7}
	for name, kind := range kinds {
		waste := func(bits []float64) (sum float64) {
			for _, b := range bits {
				sum += Rate(kind, b)
			}
			return sum
		}
		best := Split(kind, 10, keys)
		if ratio := waste(best) / Rate(kind, 10); ratio > 1.55 {
			t.Errorf("%s: four levels waste %.2f times what one run does", name, ratio)
		}
		for from := range keys {
			for to := range keys {
				traded, moved := slices.Clone(best), min(keys[from], keys[to])
				traded[from] -= moved / keys[from]
				traded[to] += moved / keys[to]
				if waste(traded) < 0.99*waste(best) {
					t.Errorf("%s: %v beats %v", name, traded, best)
				}
			}
		}
	}
}

func TestSplitIgnoresEmptyRuns(t *testing.T) {
	if bits := Split(KindBloom, 10, nil); len(bits) != 0 {
		t.Errorf("no runs got %v", bits)
	}
	bits := Split(KindBloom, 10, []float64{0, -1, math.NaN(), 5})
	if !slices.Equal(bits[:3], []float64{64, 64, 64}) || math.Abs(bits[3]-10) > 1e-6 {
		t.Errorf("got %v", bits)
	}
}
