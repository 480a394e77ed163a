package base

import (
	"bytes"
	"cmp"
	"math/bits"
	"testing"
)

var sortedKeys = []string{"", "\x00", "a", "a\x00", "a\xff", "a\xff\xff", "b", "\xff", "\xff\xff"}

// set has a bit for each of sortedKeys that is in r.
func set(r Range) (s uint) {
	for i, key := range sortedKeys {
		if key >= string(r.Start) && (len(r.End) == 0 || key < string(r.End)) {
			s |= 1 << i
		}
	}
	return s
}

func TestRangesBehaveAsSetsOfKeys(t *testing.T) {
	var all []Range
	for _, start := range sortedKeys {
		for _, end := range sortedKeys {
			if r := (Range{[]byte(start), []byte(end)}); r.Empty() != (set(r) == 0) {
				t.Fatalf("%q: Empty is wrong", r)
			} else if !r.Empty() {
				all = append(all, r)
			}
		}
	}
	part := func(r Range, ok bool) uint {
		if !ok {
			return 0
		}
		return set(r)
	}
	for _, a := range all {
		for _, b := range all {
			x, y, union := set(a), set(b), Union([]Range{a, b})
			hull := uint(1)<<bits.Len(x|y) - 1<<bits.TrailingZeros(x|y)
			_, found := Ranges{a}.Find(b.Start)
			for name, right := range map[string]bool{
				"Overlaps":    a.Overlaps(b) == (x&y != 0),
				"Overlapping": (len(Ranges{a}.Overlapping(b)) > 0) == (x&y != 0),
				"Touches":     a.Touches(b) == (hull == x|y),
				"Covers":      a.Covers(b) == (y&^x == 0),
				"Intersect":   set(a.Intersect(b)) == x&y,
				"Hull":        set(a.Hull(b)) == hull,
				"Below":       part(a.Below(b.Start)) == x&(y&-y-1),
				"Beyond":      part(a.Beyond(b)) == x>>bits.Len(y)<<bits.Len(y),
				"Find":        found == (x&y&-y != 0),
				"Union":       set(union[0])|set(union[len(union)-1]) == x|y && (len(union) == 1) == (hull == x|y),
			} {
				if !right {
					t.Fatalf("%s is wrong for %q and %q", name, a, b)
				}
			}
		}
	}
}

func TestPrefixesAndHeadsFollowKeyOrder(t *testing.T) {
	for _, first := range sortedKeys {
		for _, second := range sortedKeys {
			a, b := []byte(first), []byte(second)
			if Prefix(a).Contains(b) != bytes.HasPrefix(b, a) {
				t.Errorf("Prefix(%q) is wrong about %q", a, b)
			}
			if order := cmp.Compare(Head(a), Head(b)); order != 0 && order != bytes.Compare(a, b) {
				t.Errorf("the heads of %q and %q are out of order", a, b)
			}
			if got := SharedPrefix([]byte(second+"12345678x"+first), []byte(second+"12345678y1234567")); got != len(second)+8 {
				t.Errorf("SharedPrefix after %q is %d", second, got)
			}
		}
	}
}
