package filter

import (
	"encoding/binary"
	"math/bits"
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

// An equation says that the chosen slots of three neighbouring groups xor to fingerprint.
type equation struct{ first, second, third, fingerprint uint64 }

// seeded returns the value from which h's equation is drawn.
func seeded(h Hash, seed uint8) uint64 { return remix(uint64(h) + uint64(seed)*root5) }

// bandStart returns the first slot of x's band.
func bandStart(x uint64, groups int) uint {
	starts := groups*groupSlots - bandSlots
	return uint(min(max(scale(x, starts+2*edgeSlots)-edgeSlots, 0), starts-1))
}

// equationAt returns x's equation for a band that begins at slot start.
func equationAt(x uint64, start uint) equation {
	lo, hi, shift := fold(x, root2)|1, fold(x, root5), start%groupSlots
	return equation{lo << shift, hi<<shift | lo>>1>>(63-shift), hi >> 1 >> (63 - shift), fold(x, root7)}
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
	x := seeded(h, s.seed)
	start := bandStart(x, int(s.groups))
	e, g := equationAt(x, start), int(start/groupSlots)
	first, columns := s.group(g)
	second := first + 8*columns
	third, _ := s.group(g + 2)

	wrong := uint64(0)
	for c := range columns {
		at := 8 * c
		chosen := wordAt(words, first+at)&e.first ^ wordAt(words, second+at)&e.second ^ wordAt(words, third+at)&e.third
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
