package filter

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

// A Bloom filter is an array of lines, and all of a key's probes fall in one of them. The hash's high
// bits pick the line. Each remix of the hash then gives seven 9-bit positions, lowest bits first.
const (
	lineBytes     = 64
	lineBits      = 8 * lineBytes
	probesPerDraw = 7
	maxProbes     = 32
)

// maxBytes bounds any one filter: 64 GiB, or 1 GiB where an int has 32 bits.
const maxBytes = 1 << (30 + 6*(bits.UintSize/64))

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
	word := l[position>>3&56:]
	binary.LittleEndian.PutUint64(word, binary.LittleEndian.Uint64(word)|1<<(position&63))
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

// alignedLines returns n empty lines that each fill exactly one cache line.
func alignedLines(n int) []byte {
	size := n * lineBytes
	buf := make([]byte, size+lineBytes-1)
	skip := int(-uintptr(unsafe.Pointer(&buf[0])) % lineBytes)
	return buf[skip : skip+size : skip+size]
}
