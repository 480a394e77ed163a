package filter

import "encoding/binary"

// A Bloom filter is an array of lines, and all of a key's probes fall in one of them. The hash's high
// bits pick the line. Each remix of the hash then gives seven 9-bit positions, lowest bits first.
const (
	lineBytes     = 64
	lineBits      = 8 * lineBytes
	probesPerDraw = 7
	maxProbes     = 32
)

type line [lineBytes]byte

// lineFor returns h's line among lines, which holds at least one.
func lineFor(lines []byte, h Hash) *line {
	return (*line)(lines[scale(uint64(h), int(uint(len(lines))/lineBytes))*lineBytes:])
}

// bit returns a word whose lowest bit is the line's bit at position mod 512.
func (l *line) bit(position uint64) uint64 {
	return binary.LittleEndian.Uint64(l[position>>3&56:]) >> (position & 63)
}

// set sets the line's bit at position mod 512.
func (l *line) set(position uint64) {
	l[position>>3&63] |= 1 << (position & 7)
}

// has reports whether all of h's bits are set. Within a draw it never branches on the line's
// contents, so the processor can run on while the line is fetched.
func (l *line) has(h Hash, probes int) bool {
	x := remix(uint64(h))
	for ; probes >= probesPerDraw; probes -= probesPerDraw {
		all := l.bit(x) & l.bit(x>>9) & l.bit(x>>18) & l.bit(x>>27) & l.bit(x>>36) & l.bit(x>>45) & l.bit(x>>54)
		if probes == probesPerDraw || all&1 == 0 {
			return all&1 != 0
		}
		x = remix(x)
	}
	all := uint64(1)
	for range probes {
		all &= l.bit(x)
		x >>= 9
	}
	return all != 0
}

// add sets h's bits.
func (l *line) add(h Hash, probes int) {
	x := remix(uint64(h))
	for ; probes >= probesPerDraw; probes -= probesPerDraw {
		l.set(x)
		l.set(x >> 9)
		l.set(x >> 18)
		l.set(x >> 27)
		l.set(x >> 36)
		l.set(x >> 45)
		l.set(x >> 54)
		x = remix(x)
	}
	for range probes {
		l.set(x)
		x >>= 9
	}
}

// The portable versions of the loops that have vector versions.

func probePortable(lines []byte, h Hash, probes int) bool { return lineFor(lines, h).has(h, probes) }

func probeAllPortable(found []bool, lines []byte, hashes []Hash, probes int) {
	for i, h := range hashes {
		found[i] = probePortable(lines, h, probes)
	}
}

func addAllPortable(lines []byte, hashes []Hash, probes int) {
	for _, h := range hashes {
		lineFor(lines, h).add(h, probes)
	}
}
