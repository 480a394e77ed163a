package base

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"sort"
)

// Range is the keys from Start up to but excluding End. An empty End is open.
type Range struct{ Start, End []byte }

// Prefix returns the range of the keys that start with p. It shares no memory with p.
func Prefix(p []byte) Range {
	r := Range{Start: bytes.Clone(p)}
	for i := len(p) - 1; i >= 0; i-- {
		if p[i] != 0xff {
			r.End = append(p[:i:i], p[i]+1)
			break
		}
	}
	return r
}

// Successor returns a new key that sorts immediately after key.
func Successor(key []byte) []byte { return append(slices.Clip(key), 0) }

// EndsAfter reports whether key sorts before the range's end.
func (r Range) EndsAfter(key []byte) bool { return len(r.End) == 0 || bytes.Compare(key, r.End) < 0 }

// Contains reports whether key is in the range.
func (r Range) Contains(key []byte) bool { return bytes.Compare(r.Start, key) <= 0 && r.EndsAfter(key) }

// Empty reports whether no key is in the range.
func (r Range) Empty() bool { return !r.EndsAfter(r.Start) }

// Overlaps reports whether two non-empty ranges share a key.
func (r Range) Overlaps(o Range) bool { return r.EndsAfter(o.Start) && o.EndsAfter(r.Start) }

// Touches reports whether two non-empty ranges overlap or leave no gap.
func (r Range) Touches(o Range) bool {
	return r.Overlaps(o) || bytes.Equal(r.End, o.Start) && len(r.End) > 0 || bytes.Equal(o.End, r.Start) && len(o.End) > 0
}

// Covers reports whether every key of o is in r.
func (r Range) Covers(o Range) bool { return bytes.Compare(r.Start, o.Start) <= 0 && !o.outlasts(r) }

func (r Range) outlasts(o Range) bool { return len(o.End) > 0 && r.EndsAfter(o.End) }

// Intersect returns the keys in both ranges, which may be none.
func (r Range) Intersect(o Range) Range {
	if bytes.Compare(o.Start, r.Start) > 0 {
		r.Start = o.Start
	}
	if r.outlasts(o) {
		r.End = o.End
	}
	return r
}

// Hull returns the smallest range that covers both.
func (r Range) Hull(o Range) Range {
	if bytes.Compare(o.Start, r.Start) < 0 {
		r.Start = o.Start
	}
	if o.outlasts(r) {
		r.End = o.End
	}
	return r
}

// Below returns the part of r that sorts before key, if there is any.
func (r Range) Below(key []byte) (Range, bool) {
	r = r.Intersect(Range{End: key})
	return r, len(key) > 0 && !r.Empty()
}

// Beyond returns the part of r from o's end on, if there is any.
func (r Range) Beyond(o Range) (Range, bool) {
	r = r.Intersect(Range{Start: o.End})
	return r, len(o.End) > 0 && !r.Empty()
}

// Clone returns a copy that shares no memory with r.
func (r Range) Clone() Range {
	both, n := slices.Concat(r.Start, r.End), len(r.Start)
	var clone Range // An open bound stays nil.
	if n > 0 {
		clone.Start = both[:n:n]
	}
	if len(r.End) > 0 {
		clone.End = slices.Clip(both[n:])
	}
	return clone
}

// Overlapping returns the interval [lo, hi) of those among n sorted, disjoint
// ranges that overlap r.
func Overlapping(n int, at func(int) Range, r Range) (lo, hi int) {
	if r.Empty() {
		return 0, 0
	}
	lo = sort.Search(n, func(i int) bool { return at(i).EndsAfter(r.Start) })
	return lo, lo + sort.Search(n-lo, func(i int) bool { return !r.EndsAfter(at(lo + i).Start) })
}

// Ranges is a sorted list of disjoint, non-empty ranges.
type Ranges []Range

// Union sorts and joins non-empty ranges, in place.
func Union(ranges []Range) Ranges {
	slices.SortFunc(ranges, func(a, b Range) int { return bytes.Compare(a.Start, b.Start) })
	joined := ranges[:0]
	for _, r := range ranges {
		if last := len(joined) - 1; last >= 0 && joined[last].Touches(r) {
			joined[last] = joined[last].Hull(r)
		} else {
			joined = append(joined, r)
		}
	}
	return joined
}

// Find returns the range that holds key, or else false and the gap that does.
func (rs Ranges) Find(key []byte) (Range, bool) {
	i := sort.Search(len(rs), func(i int) bool { return rs[i].EndsAfter(key) })
	var gap Range
	if i < len(rs) {
		if rs[i].Contains(key) {
			return rs[i], true
		}
		gap.End = rs[i].Start
	}
	if i > 0 {
		gap.Start = rs[i-1].End
	}
	return gap, false
}

// Overlapping returns the ranges that share a key with r.
func (rs Ranges) Overlapping(r Range) Ranges {
	lo, hi := Overlapping(len(rs), func(i int) Range { return rs[i] }, r)
	return rs[lo:hi]
}

// AppendClipped appends the parts of the ranges that lie within r.
func (rs Ranges) AppendClipped(dst []Range, r Range) []Range {
	for _, each := range rs.Overlapping(r) {
		dst = append(dst, each.Intersect(r))
	}
	return dst
}

// SharedPrefix returns how many leading bytes a and b have in common.
func SharedPrefix(a, b []byte) int {
	n, i := min(len(a), len(b)), 0
	for ; i+8 <= n; i += 8 {
		if diff := binary.LittleEndian.Uint64(a[i:]) ^ binary.LittleEndian.Uint64(b[i:]); diff != 0 {
			return i + bits.TrailingZeros64(diff)/8
		}
	}
	for i < n && a[i] == b[i] {
		i++
	}
	return i
}

// Head returns a key's first eight bytes as a number. Keys with different heads
// sort as their heads do.
func Head(key []byte) uint64 {
	if len(key) >= 8 {
		return binary.BigEndian.Uint64(key)
	}
	var head uint64
	for i, b := range key {
		head |= uint64(b) << (56 - 8*i)
	}
	return head
}
