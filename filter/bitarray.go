package filter

import (
	"encoding/binary"
	"math"
	"math/bits"
	"unsafe"
)

// maxBytes bounds any one filter: 16 GiB, as in Guava, or 1 GiB where an int has 32 bits.
const maxBytes = 1 << (30 + 4*(bits.UintSize/64))

// A bitArray keeps bit i in byte i/8, lowest first.
type bitArray []byte

// newBitArray returns size zero bytes that start at a cache line.
func newBitArray(size int) bitArray {
	buf := make([]byte, size+lineBytes)
	adviseHugePages(buf)
	skip := int(-uintptr(unsafe.Pointer(&buf[0])) % lineBytes)
	return buf[skip : skip+size : skip+size]
}

func (a bitArray) clone() bitArray {
	c := newBitArray(len(a))
	copy(c, a)
	return c
}

func (a bitArray) bits() uint64 { return 8 * uint64(len(a)) }

// ones counts the set bits of an array of whole words.
func (a bitArray) ones() (n uint64) {
	for at := 0; at < len(a); at += 8 {
		n += uint64(bits.OnesCount64(wordAt(a, at)))
	}
	return n
}

// or sets every bit that is set in other, which is as long.
func (a bitArray) or(other bitArray) {
	for at := 0; at < len(a); at += 8 {
		binary.LittleEndian.PutUint64(a[at:], wordAt(a, at)|wordAt(other, at))
	}
}

// estimateKeys returns how many keys most likely filled a, if each sets bitsPerKey different bits.
// A full array counts as one bit short of full, to keep the answer finite.
func (a bitArray) estimateKeys(bitsPerKey float64) uint64 {
	if len(a) == 0 {
		return 0
	}
	size, ones := float64(a.bits()), float64(min(a.ones(), a.bits()-1))
	return uint64(math.Round(-size / bitsPerKey * math.Log1p(-ones/size)))
}
