package filter

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// A solver builds Ribbon solutions by Gaussian elimination, and keeps its scratch between them.
type solver struct {
	groups []rowGroup
	seed   uint8
	sorted []uint64 // the seeded hashes, roughly in order
}

// A rowGroup holds, for each of 64 slots, the equation whose first chosen slot it is, or zeros.
type rowGroup struct{ first, second, third, fingerprint [groupSlots]uint64 }

// groupsFor returns how many groups usually suffice for n keys.
func groupsFor(n int) int {
	spare := n / 64 * (1 + bits.Len(uint(n)/(2*blockKeys))/2)
	return max((n+spare+groupSlots-1)/groupSlots, minGroups)
}

// solve finds a seed and a size at which the hashes' equations agree. Each failure brings a new seed
// and every third one more slots, so only hashes chosen to defeat every seed make it give up.
func (s *solver) solve(hashes []Hash) bool {
	const attempts = 64
	for attempt := range attempts {
		groups := groupsFor(len(hashes))
		groups += attempt / 3 * (1 + groups/128)
		s.groups = slices.Grow(s.groups[:0], groups)[:groups]
		clear(s.groups)
		s.seed = uint8(attempt)
		s.sort(hashes)
		if s.eliminate() {
			return true
		}
	}
	return false
}

// sort orders the seeded hashes by their top byte, so that elimination sweeps the rows once and stays
// in the nearest cache. The solution does not depend on the order.
func (s *solver) sort(hashes []Hash) {
	var next [256]int
	for _, h := range hashes {
		next[seeded(h, s.seed)>>56]++
	}
	total := 0
	for i, count := range next {
		next[i], total = total, total+count
	}
	s.sorted = slices.Grow(s.sorted[:0], total)[:total]
	for _, h := range hashes {
		x := seeded(h, s.seed)
		s.sorted[next[x>>56]] = x
		next[x>>56]++
	}
}

// eliminate adds every equation, and reports whether they all agree.
func (s *solver) eliminate() bool {
	for _, x := range s.sorted {
		start := bandStart(x, len(s.groups))
		if !insert(s.groups[start/groupSlots:], equationAt(x, start)) {
			return false
		}
	}
	return true
}

// insert reduces e by the rows in its way until it finds an empty one. An equation that reduces to
// nothing is a duplicate, or else a contradiction, for which insert reports false.
func insert(groups []rowGroup, e equation) bool {
	for g := 0; e.first|e.second|e.third != 0; g++ {
		rows := &groups[g]
		for e.first != 0 {
			i := bits.TrailingZeros64(e.first) & 63
			if rows.first[i] == 0 {
				rows.first[i], rows.second[i], rows.third[i], rows.fingerprint[i] = e.first, e.second, e.third, e.fingerprint
				return true
			}
			e.first ^= rows.first[i]
			e.second ^= rows.second[i]
			e.third ^= rows.third[i]
			e.fingerprint ^= rows.fingerprint[i]
		}
		e.first, e.second, e.third = e.second, e.third, 0
	}
	return e.fingerprint == 0
}

// substitute fills words with the solution, from the last slot to the first.
func (s *solver) substitute(words []byte) {
	shape := newSolution(len(s.groups), len(words)/8, s.seed)
	var solved [maxColumns]struct{ first, second, third uint64 }
	for g := len(s.groups) - 1; g >= 0; g-- {
		offset, columns := shape.group(g)
		rows, live := &s.groups[g], solved[:columns]
		for i := groupSlots - 1; i >= 0; i-- {
			e := equation{rows.first[i], rows.second[i], rows.third[i], rows.fingerprint[i]}
			for c := range live {
				w := &live[c]
				parity := uint64(bits.OnesCount64(w.first&e.first ^ w.second&e.second ^ w.third&e.third))
				w.first |= (parity ^ e.fingerprint) & 1 << i
				e.fingerprint >>= 1
			}
		}
		for c := range live {
			w := &live[c]
			binary.LittleEndian.PutUint64(words[offset+8*c:], w.first)
			w.first, w.second, w.third = 0, w.first, w.second
		}
	}
}
