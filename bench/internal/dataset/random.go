package dataset

import (
	"math"
	"math/bits"
)

const golden = 0x9e3779b97f4a7c15

// mix is SplitMix64's output function, a bijection.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Rand is a generator small enough to be inlined into a timed loop.
type Rand struct{ state uint64 }

// NewRand returns the generator for a seed.
func NewRand(seed uint64) Rand { return Rand{mix(seed + golden)} }

// Uint64 returns 64 random bits.
func (r *Rand) Uint64() uint64 {
	r.state += golden
	return mix(r.state)
}

// Below returns a number in [0, n).
func (r *Rand) Below(n int) int {
	high, _ := bits.Mul64(r.Uint64(), uint64(n))
	return int(high)
}

// Shuffle returns the i-th number of a seeded permutation of [0, n).
func Shuffle(i, n int, seed uint64) int {
	width := uint(bits.Len(uint(n - 1)))
	mask, shift := uint64(1)<<width-1, width/2+1
	// Each step permutes the next power of two, so repeating them returns to [0, n).
	for x := uint64(i); ; {
		x = (x + seed*golden + 1) * 0xbf58476d1ce4e5b9 & mask
		x = (x ^ x>>shift) * 0x94d049bb133111eb & mask
		x = (x ^ x>>shift) * golden & mask
		x ^= x >> shift
		if x < uint64(n) {
			return int(x)
		}
	}
}

// Zipf draws from [0, n) with YCSB's skew: item k has weight (k+1)^-0.99. It
// interpolates in a table of quantiles, as math.Pow costs as much as a fast read.
type Zipf struct {
	quantiles [zipfSteps + 1]float64
	last      int
}

const (
	zipfBits  = 10
	zipfSteps = 1 << zipfBits
)

// NewZipf returns the distribution over n items.
func NewZipf(n int) *Zipf {
	const power = 1 - 0.99
	// Item k takes the area under x^-0.99 from k+0.5 to k+1.5. That is too much for
	// the first, which therefore starts where its area is 1.
	low, high := math.Pow(1.5, power)-power, math.Pow(float64(n)+0.5, power)
	z := &Zipf{last: n - 1}
	for i := range z.quantiles {
		z.quantiles[i] = math.Pow(low+(high-low)*float64(i)/zipfSteps, 1/power) - 0.5
	}
	return z
}

// Draw returns an item; 0 is the most popular.
func (z *Zipf) Draw(r *Rand) int {
	u := r.Uint64()
	step, fraction := u>>(64-zipfBits), float64(uint32(u))/(1<<32)
	from, to := z.quantiles[step], z.quantiles[step+1]
	return min(int(from+(to-from)*fraction), z.last)
}
