package filter

import (
	"fmt"
	"io"
	"math"
)

// A Classic is the textbook Bloom filter: a key sets K bits anywhere among M. It is slower than
// [Bloom], smaller at low rates, and bit for bit the same as Guava's. Make one with [NewClassic] or
// [NewClassicMK]; the zero Classic is only for unmarshalling into, and may contain everything.
//
// Any number of goroutines may read a Classic at once. One that changes it must be alone.
type Classic struct{ probedArray }

const maxClassicProbes = math.MaxUint8

// NewClassic returns an empty Classic with the M and K that Guava 31 chooses for n keys at
// falsePositiveRate.
func NewClassic(n uint64, falsePositiveRate float64) (*Classic, error) {
	if err := checkRate(falsePositiveRate); err != nil {
		return nil, err
	}
	keys, ln2 := float64(max(n, 1)), float64(math.Ln2) // a variable, so that its square rounds as Java's does
	m := max(math.Trunc(-keys*math.Log(falsePositiveRate)/(ln2*ln2)), 1)
	if err := checkSize(m / 8); err != nil {
		return nil, err
	}
	return NewClassicMK(uint64(m), int(max(math.Round(m/keys*ln2), 1)))
}

// NewClassicMK returns an empty Classic of m bits, rounded up to a multiple of 64, and k hashes, 1 to 255.
func NewClassicMK(m uint64, k int) (*Classic, error) {
	if m == 0 || k < 1 || k > maxClassicProbes {
		return nil, fmt.Errorf("%w: %d bits and %d hashes; want some bits and 1 to %d hashes", ErrInvalid, m, k, maxClassicProbes)
	}
	if err := checkSize(float64(m) / 8); err != nil {
		return nil, err
	}
	return &Classic{probedArray{newBitArray(int((m + 63) / 64 * 8)), k}}, nil
}

// Bit reports whether bit i is set. It is false from M on.
func (c *Classic) Bit(i uint64) bool { return i < c.M() && c.array[i/8]>>(i%8)&1 != 0 }

// Locations returns the K bits that stand for key, in the order in which they are probed.
func (c *Classic) Locations(key []byte) []uint64 {
	h1, h2 := sum128(key)
	locations := make([]uint64, c.probes)
	for i := range locations {
		locations[i] = c.location(h1, h2, i)
	}
	return locations
}

func (c *Classic) location(h1, h2 uint64, i int) uint64 {
	return (h1 + uint64(i)*h2) & math.MaxInt64 % c.M()
}

// Add adds key.
func (c *Classic) Add(key []byte) { c.TestAndAdd(key) }

// AddString is Add for a string, which it does not copy.
func (c *Classic) AddString(key string) { c.Add(bytesOf(key)) }

// MayContain reports false only if key was never added.
func (c *Classic) MayContain(key []byte) bool {
	h1, h2 := sum128(key)
	for i := range c.probes {
		if !c.Bit(c.location(h1, h2, i)) {
			return false
		}
	}
	return true
}

// MayContainString is MayContain for a string, which it does not copy.
func (c *Classic) MayContainString(key string) bool { return c.MayContain(bytesOf(key)) }

// TestAndAdd adds key, and returns what MayContain would have said before.
func (c *Classic) TestAndAdd(key []byte) bool {
	h1, h2 := sum128(key)
	var newBits byte
	for i := range c.probes {
		at := c.location(h1, h2, i)
		newBits |= 1 << (at % 8) &^ c.array[at/8]
		c.array[at/8] |= 1 << (at % 8)
	}
	return newBits == 0
}

// TestAndAddString is TestAndAdd for a string, which it does not copy.
func (c *Classic) TestAndAddString(key string) bool { return c.TestAndAdd(bytesOf(key)) }

// Union adds every key of other, which must have the same M and K.
func (c *Classic) Union(other *Classic) error { return c.union(&other.probedArray) }

// Clone returns an independent copy.
func (c *Classic) Clone() *Classic { return &Classic{c.clone()} }

// EstimatedCount estimates the number of distinct keys added. It reads the whole filter.
func (c *Classic) EstimatedCount() uint64 { return c.array.estimateKeys(float64(c.probes)) }

// FalsePositiveRate returns the chance that an absent key is accepted now. It reads the whole filter.
func (c *Classic) FalsePositiveRate() float64 {
	return math.Pow(float64(c.array.ones())/float64(c.M()), float64(c.probes))
}

// WriteTo writes the filter in the form that [Read] reads.
func (c *Classic) WriteTo(w io.Writer) (int64, error) {
	return writeFrame(w, frameClassic, c.probes, c.array)
}

// MarshalBinary returns what WriteTo writes.
func (c *Classic) MarshalBinary() ([]byte, error) { return marshal(c, len(c.array)) }

// UnmarshalBinary replaces the filter with a copy of the Classic in data. On error it changes nothing.
func (c *Classic) UnmarshalBinary(data []byte) error { return unmarshal(c, data) }
