package filter

import (
	"io"
	"math"
	"slices"

	"github.com/siftkv/sift/internal/base/cpu"
)

// A Bloom is a Bloom filter that keeps all of a key's bits in one cache line. Make one with [New];
// the zero Bloom is only for unmarshalling into, and may contain everything.
//
// Any number of goroutines may read a Bloom at once. One that changes it must be alone.
type Bloom struct{ probedArray }

// batchKeys is how many keys are hashed, and their lines requested, before the first is looked at.
const batchKeys = 128

// New returns an empty Bloom that accepts absent keys at about falsePositiveRate once it holds n keys,
// and less often before. It takes more keys, but the rate then climbs steeply.
func New(n uint64, falsePositiveRate float64) (*Bloom, error) {
	if err := checkRate(falsePositiveRate); err != nil {
		return nil, err
	}
	bitsPerKey, ok := bloomBitsPerKey(falsePositiveRate - collisionRate(min(n, 8*maxBytes)))
	if !ok {
		return nil, rateTooLow(n, falsePositiveRate)
	}
	lines := math.Ceil(float64(max(n, 1)) * bitsPerKey / lineBits)
	lines += math.Round(math.Sqrt(lines) / 4) // few lines fill unevenly: allow a standard deviation
	if err := checkSize(lines * lineBytes); err != nil {
		return nil, err
	}
	return &Bloom{probedArray{newBitArray(int(lines) * lineBytes), bestProbes(bitsPerKey)}}, nil
}

// Add adds key.
func (f *Bloom) Add(key []byte) { f.AddHash(Sum(key)) }

// AddString is Add for a string, which it does not copy.
func (f *Bloom) AddString(key string) { f.Add(bytesOf(key)) }

// AddHash adds the key whose [Sum] is h.
func (f *Bloom) AddHash(h Hash) {
	if len(f.array) > 0 {
		addAll(f.array, []Hash{h}, f.probes)
	}
}

// AddMany adds every key. In a large filter it is faster than Add, since it overlaps the keys' cache misses.
func (f *Bloom) AddMany(keys [][]byte) {
	if len(f.array) == 0 {
		return
	}
	var scratch [batchKeys]Hash
	for batch := range slices.Chunk(keys, batchKeys) {
		addAll(f.array, f.request(&scratch, batch), f.probes)
	}
}

// request returns the hashes of a batch of keys, having started to fetch their lines.
func (f *Bloom) request(scratch *[batchKeys]Hash, batch [][]byte) []Hash {
	hashes := scratch[:len(batch)]
	for i, key := range batch {
		hashes[i] = Sum(key)
		cpu.Prefetch(lineFor(f.array, hashes[i])[:1])
	}
	return hashes
}

// MayContain reports false only if key was never added.
func (f *Bloom) MayContain(key []byte) bool { return f.MayContainHash(Sum(key)) }

// MayContainString is MayContain for a string, which it does not copy.
func (f *Bloom) MayContainString(key string) bool { return f.MayContain(bytesOf(key)) }

// MayContainHash is MayContain for the key whose [Sum] is h.
func (f *Bloom) MayContainHash(h Hash) bool { return len(f.array) == 0 || probe(f.array, h, f.probes) }

// MayContainMany appends MayContain's answer for each key to dst, and returns the longer slice. It
// overlaps the keys' cache misses, so give it a hundred or more at a time.
func (f *Bloom) MayContainMany(dst []bool, keys [][]byte) []bool {
	if len(f.array) == 0 {
		return append(dst, slices.Repeat([]bool{true}, len(keys))...)
	}
	dst = slices.Grow(dst, len(keys))
	var scratch [batchKeys]Hash
	for batch := range slices.Chunk(keys, batchKeys) {
		done := len(dst)
		dst = dst[:done+len(batch)]
		probeAll(dst[done:], f.array, f.request(&scratch, batch), f.probes)
	}
	return dst
}

// TestAndAdd adds key, and returns what MayContain would have said before.
func (f *Bloom) TestAndAdd(key []byte) bool {
	h := Sum(key)
	found := f.MayContainHash(h)
	f.AddHash(h)
	return found
}

// TestAndAddString is TestAndAdd for a string, which it does not copy.
func (f *Bloom) TestAndAddString(key string) bool { return f.TestAndAdd(bytesOf(key)) }

// Union adds every key of other, which must have the same M and K.
func (f *Bloom) Union(other *Bloom) error { return f.union(&other.probedArray) }

// Clone returns an independent copy.
func (f *Bloom) Clone() *Bloom { return &Bloom{f.clone()} }

// EstimatedCount estimates the number of distinct keys added. It reads the whole filter.
func (f *Bloom) EstimatedCount() uint64 {
	return f.array.estimateKeys(lineBits * (1 - math.Pow(1-1.0/lineBits, float64(f.probes))))
}

// FalsePositiveRate returns the chance that an absent key is accepted now. It reads the whole filter.
func (f *Bloom) FalsePositiveRate() float64 {
	if len(f.array) == 0 {
		return 1
	}
	var linesWithOnes [lineBits + 1]int
	for l := range slices.Chunk(f.array, lineBytes) {
		linesWithOnes[l.ones()]++
	}
	sum := 0.0
	for ones, lines := range linesWithOnes {
		sum += float64(lines) * math.Pow(float64(ones)/lineBits, float64(f.probes))
	}
	return sum / float64(len(f.array)/lineBytes)
}

// WriteTo writes the filter in the form that [Read] reads.
func (f *Bloom) WriteTo(w io.Writer) (int64, error) {
	return writeFrame(w, frameBloom, f.probes, f.array)
}

// MarshalBinary returns what WriteTo writes.
func (f *Bloom) MarshalBinary() ([]byte, error) { return marshal(f, len(f.array)) }

// UnmarshalBinary replaces the filter with a copy of the Bloom in data. On error it changes nothing.
func (f *Bloom) UnmarshalBinary(data []byte) error { return unmarshal(f, data) }
