// Package dataset makes the benchmarks' keys and values from their numbers, so that
// any answer can be checked in a few nanoseconds and without a copy of the data.
//
// Keys sort as their IDs do. The key space has one equal slice for each loaded key,
// which falls at a random place within it; absent and inserted keys fall at others.
// A key's rank is the number of its slice, and so its place in a scan.
package dataset

import (
	"fmt"
	"math"
	"math/bits"
)

// Spec describes a data set.
type Spec struct {
	Keys       int
	KeyShape   KeyShape
	ValueBytes int
	ValueKind  ValueKind
	Sequential bool // loaded in key order, not at random
}

// String names the data set in reports and in directory names.
func (s Spec) String() string {
	count := fmt.Sprint(s.Keys)
	switch {
	case s.Keys%1e6 == 0:
		count = fmt.Sprint(s.Keys/1e6, "M")
	case s.Keys%1e3 == 0:
		count = fmt.Sprint(s.Keys/1e3, "k")
	}
	name := fmt.Sprintf("%s %s keys, %d B %s values", count, s.KeyShape, s.ValueBytes, s.ValueKind)
	if s.Sequential {
		name += ", in order"
	}
	return name
}

// MinKeys returns the fewest keys that the workloads can use.
func (s Spec) MinKeys() int {
	if s.ValueBytes >= 1<<20 {
		return 16
	}
	return 100
}

// ID names a key: its rank, then one of 256 places in the rank's slice.
type ID uint64

const (
	placeBits = 8
	places    = 1 << placeBits
	// InsertRounds is how many keys can be inserted into each slice. The places
	// beyond them are always absent.
	InsertRounds = 63
)

// Set is a data set. It is safe for concurrent use.
type Set struct {
	Spec
	layout layout
	stride uint64 // the distance between neighbouring IDs in the 64-bit key space
	values valuePool
}

// New builds the data set that spec describes.
func New(spec Spec) (*Set, error) {
	if spec.Keys < spec.MinKeys() || spec.ValueBytes < 0 {
		return nil, fmt.Errorf("a data set needs at least %d keys and no negative value size: %v", spec.MinKeys(), spec)
	}
	layout, ok := layouts[spec.KeyShape]
	if !ok {
		return nil, fmt.Errorf("unknown key shape %q", spec.KeyShape)
	}
	values, err := newValuePool(spec.ValueKind, spec.ValueBytes)
	if err != nil {
		return nil, err
	}
	s := &Set{Spec: spec, layout: layout, values: values, stride: 1}
	if spec.KeyShape != Integer {
		s.stride = math.MaxUint64 / (uint64(spec.Keys) * places)
	}
	return s, nil
}

// Loaded returns the loaded key of a rank.
func (s *Set) Loaded(rank int) ID { return place(rank, 0) }

// Inserted returns the key that a round, from 0, inserts beside a loaded one.
func (s *Set) Inserted(rank, round int) ID { return place(rank, 1+uint64(round)) }

// Absent returns a key that is never written, within the loaded range.
func (s *Set) Absent(r *Rand) ID {
	return place(1+r.Below(s.Keys-2), uint64(1+InsertRounds+r.Below(places-1-InsertRounds)))
}

func place(rank int, offset uint64) ID {
	return ID(uint64(rank)<<placeBits | (mix(uint64(rank))+offset)%places)
}

// LoadOrder returns the rank of the i-th key to be loaded.
func (s *Set) LoadOrder(i int) int {
	if s.Sequential {
		return i
	}
	return Shuffle(i, s.Keys, 0)
}

// position places a key in the 64-bit key space, and returns spare random bits.
func (s *Set) position(id ID) (position, noise uint64) {
	noise = mix(uint64(id))
	// Half a stride keeps neighbours apart in shapes that drop the low bits.
	jitter, _ := bits.Mul64(noise*golden, s.stride/2)
	return uint64(id)*s.stride + jitter, noise
}

// PrefixGroup returns the length of the prefix that prefix scans use, and the ranks
// [from, to) of the loaded keys that share it with the given one.
func (s *Set) PrefixGroup(rank int) (prefixBytes, from, to int) {
	position, _ := s.position(s.Loaded(rank))
	within := uint64(1)<<s.layout.bitsBelowPrefix - 1
	to = s.Keys
	if last := position | within; last != math.MaxUint64 {
		to = s.firstRankFrom(last + 1)
	}
	return s.layout.prefixBytes, s.firstRankFrom(position &^ within), to
}

func (s *Set) firstRankFrom(position uint64) int {
	rank := int(position / s.stride >> placeBits)
	if at, _ := s.position(s.Loaded(rank)); at < position {
		rank++
	}
	return min(rank, s.Keys)
}
