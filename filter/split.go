package filter

import (
	"math"
	"sort"
	"sync"
)

// Split shares a budget among sorted runs that hold the given numbers of keys, so that a lookup which
// probes them all meets the fewest false positives (Monkey: Dayan, Athanassoulis and Idreos, 2017).
// It returns each run's bits a key: small runs get more, and the mean over all keys is bitsPerKey.
// A run with no keys gets [MaxBitsPerKey].
func Split(kind Kind, bitsPerKey float64, keys []float64) []float64 {
	bitsPerKey = clampBits(bitsPerKey)
	gains := bloomGains
	if kind == KindRibbon {
		gains = ribbonGains
	}
	curve := gains()
	total := 0.0
	for _, n := range keys {
		if n > 0 {
			total += n
		}
	}

	// At the best split, one more stored bit buys the same drop in rate in every run. Search for that price.
	bits := make([]float64, len(keys))
	low, high := -200.0, 200.0
	for range 48 {
		price, spent := (low+high)/2, 0.0
		for i, n := range keys {
			bits[i] = MaxBitsPerKey
			if n > 0 {
				bits[i] = curve.bitsAt(price + math.Log(n/total))
				spent += bits[i] * n / total
			}
		}
		if spent > bitsPerKey {
			low = price
		} else {
			high = price
		}
	}
	return bits
}

// A gainCurve holds, for each whole number of bits a key from MinBitsPerKey on, the logarithm of how
// fast the rate falls there. It decreases.
type gainCurve [MaxBitsPerKey - MinBitsPerKey + 1]float64

var (
	bloomGains = newGains(bestBloomRate)
	// Smooth, where the true rate bends at each whole column, so that a split moves gently with the sizes.
	ribbonGains = newGains(func(bits float64) float64 { return math.Exp2(-bits / slotsPerKey) })
)

func newGains(rate func(bitsPerKey float64) float64) func() *gainCurve {
	return sync.OnceValue(func() *gainCurve {
		var curve gainCurve
		before := rate(MinBitsPerKey - 0.5)
		for i := range curve {
			after := rate(MinBitsPerKey + float64(i) + 0.5)
			curve[i], before = math.Log(before-after), after
		}
		return &curve
	})
}

// bitsAt returns the bits a key at which the curve has fallen to gain.
func (c *gainCurve) bitsAt(gain float64) float64 {
	switch i := sort.Search(len(c), func(i int) bool { return c[i] < gain }); i {
	case 0:
		return MinBitsPerKey
	case len(c):
		return MaxBitsPerKey
	default:
		return MinBitsPerKey + float64(i) - (gain-c[i])/(c[i-1]-c[i])
	}
}
