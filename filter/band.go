package filter

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// A Ribbon filter (Dillinger and Walzer, 2021) stores the solution of one linear equation a key over
// GF(2): the xor of some of 128 neighbouring slots is the key's fingerprint. Each fingerprint bit is a
// column of the solution, and halves the false-positive rate.
//
// Slots are stored in groups of 64, one word for each column. The last groups have one more column
// than the first, which gives fractional bits a key.
const (
	bandSlots  = 128
	groupSlots = 64
	minGroups  = bandSlots/groupSlots + 1 // an unaligned band touches this many
	maxColumns = 64

	// Bands that would start up to this far outside the slots start at the edge, which would
	// otherwise be underused.
	edgeSlots = 32
)

// An equation says that the slots chosen by the 128 bits of (lo, hi) xor to fingerprint.
type equation struct{ lo, hi, fingerprint uint64 }

// equationFor returns h's equation and the first slot of its band.
func equationFor(h Hash, seed uint8, groups int) (start int, e equation) {
	x := remix(uint64(h) + uint64(seed)*root5)
	starts := groups*groupSlots - bandSlots
	start = min(max(scale(x, starts+2*edgeSlots)-edgeSlots, 0), starts-1)
	return start, equation{fold(x, root2) | 1, fold(x, root5), fold(x, root7)}
}

// A solution is the shape of a stored Ribbon filter.
type solution struct {
	groups    int32
	firstWide int32 // groups from here on have one more column
	columns   uint8
	seed      uint8
}

func newSolution(groups, words int, seed uint8) solution {
	return solution{int32(groups), int32(groups - words%groups), uint8(words / groups), seed}
}

// group returns the byte offset of a group's words, and their number.
func (s *solution) group(g int) (offset, columns int) {
	wideBefore := g - int(s.firstWide)
	return 8 * (g*int(s.columns) + max(wideBefore, 0)), int(s.columns) + min(max(wideBefore+1, 0), 1)
}

// satisfies reports whether the stored words satisfy h's equation.
func (s *solution) satisfies(words []byte, h Hash) bool {
	start, e := equationFor(h, s.seed, int(s.groups))
	g, shift := int(uint(start)/groupSlots), uint(start)%groupSlots
	first, columns := s.group(g)
	second := first + 8*columns
	third, _ := s.group(g + 2)
	mask0 := e.lo << shift
	mask1 := e.hi<<shift | e.lo>>1>>(63-shift)
	mask2 := e.hi >> 1 >> (63 - shift)

	wrong := uint64(0)
	for c := range columns {
		at := 8 * c
		chosen := wordAt(words, first+at)&mask0 ^ wordAt(words, second+at)&mask1 ^ wordAt(words, third+at)&mask2
		wrong |= uint64(bits.OnesCount64(chosen)) ^ e.fingerprint
		e.fingerprint >>= 1
		// One column is a coin toss for the branch predictor; four are a safe bet.
		if c&3 == 3 && wrong&1 != 0 {
			return false
		}
	}
	return wrong&1 == 0
}

func wordAt(data []byte, offset int) uint64 {
	return binary.LittleEndian.Uint64(data[offset : offset+8 : offset+8])
}

// A band is a system of equations in echelon form: row i is empty or has slot i as its first.
type band struct {
	rows []equation
	seed uint8
}

// groupsFor returns how many groups usually suffice for n keys.
func groupsFor(n int) int {
	spare := n / 64 * (1 + bits.Len(uint(n)/8192)/2)
	return max((n+spare+groupSlots-1)/groupSlots, minGroups)
}

func (b *band) groups() int { return len(b.rows) / groupSlots }

// solve finds a seed and a size at which the hashes' equations agree. Each failure brings a new seed
// and every third one more slots, so only hashes chosen to defeat every seed make it give up.
func (b *band) solve(hashes []Hash) bool {
	const attempts = 64
	for attempt := range attempts {
		groups := groupsFor(len(hashes))
		groups += attempt / 3 * (1 + groups/128)
		b.rows = slices.Grow(b.rows[:0], groups*groupSlots)[:groups*groupSlots]
		clear(b.rows)
		b.seed = uint8(attempt)
		if b.eliminate(hashes) {
			return true
		}
	}
	return false
}

// eliminate adds each hash's equation by Gaussian elimination, and reports whether they all agree.
func (b *band) eliminate(hashes []Hash) bool {
	rows, groups := b.rows, b.groups()
	for _, h := range hashes {
		slot, e := equationFor(h, b.seed, groups)
		for {
			row := &rows[slot]
			if row.lo == 0 {
				*row = e
				break
			}
			e = equation{e.lo ^ row.lo, e.hi ^ row.hi, e.fingerprint ^ row.fingerprint}
			if e.lo == 0 {
				if e.hi == 0 {
					if e.fingerprint != 0 {
						return false
					}
					break // a duplicate
				}
				e.lo, e.hi = e.hi, 0
				slot += 64
			}
			skip := uint(bits.TrailingZeros64(e.lo)) & 63
			e.lo = e.lo>>skip | e.hi<<1<<(63-skip)
			e.hi >>= skip
			slot += int(skip)
		}
	}
	return true
}

// substitute fills words with the solution, from the last slot to the first.
func (b *band) substitute(words []byte) {
	s := newSolution(b.groups(), len(words)/8, b.seed)
	var windows [maxColumns]struct{ lo, hi uint64 } // each column's 128 slots from the current one on
	for g := b.groups() - 1; g >= 0; g-- {
		offset, columns := s.group(g)
		live := windows[:columns]
		for _, row := range slices.Backward(b.rows[g*groupSlots:][:groupSlots]) {
			for c := range live {
				w := &live[c]
				lo, hi := w.lo<<1, w.hi<<1|w.lo>>63
				w.lo, w.hi = lo|(uint64(bits.OnesCount64(lo&row.lo^hi&row.hi))^row.fingerprint)&1, hi
				row.fingerprint >>= 1
			}
		}
		for c, w := range live {
			binary.LittleEndian.PutUint64(words[offset+8*c:], w.lo)
		}
	}
}
