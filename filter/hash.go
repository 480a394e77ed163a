package filter

import (
	"math/bits"
	"unsafe"

	_ "github.com/spaolacci/murmur3" // for sum128
)

// A Hash stands for a key, so that one hashing serves any number of filters.
type Hash uint64

// Sum returns key's Hash: the first half of its 128-bit MurmurHash3 (x64, seed 0).
func Sum(key []byte) Hash {
	h, _ := sum128(key)
	return Hash(h)
}

// SumString is Sum for a string, which it does not copy.
func SumString(key string) Hash { return Sum(bytesOf(key)) }

// bytesOf returns s's own bytes, which must not be changed.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// sum128 is murmur3.Sum128, declared again so that a caller's key may stay on its stack. murmur3 keeps
// the key only in a digest on its own stack, which escape analysis cannot see. The key remains a
// pointer throughout, so the runtime updates it if the stack moves.
//
//go:linkname sum128 github.com/spaolacci/murmur3.Sum128
//go:noescape
func sum128(key []byte) (h1, h2 uint64)

// Odd constants with no pattern: the fractional bits of the square roots of 2, 3, 5 and 7.
const (
	root2 = 0x6a09e667f3bcc909
	root3 = 0xbb67ae8584caa73b
	root5 = 0x3c6ef372fe94f82b
	root7 = 0xa54ff53a5f1d36f1
)

// fold scrambles x by xoring the halves of a 128-bit product.
func fold(x, multiplier uint64) uint64 {
	hi, lo := bits.Mul64(x, multiplier)
	return hi ^ lo
}

// remix draws fresh bits from x. The xor keeps zero, the empty key's hash, from staying zero.
func remix(x uint64) uint64 { return fold(x^root2, root3) }

// scale maps x evenly onto [0, n) by its high bits.
func scale(x uint64, n int) int {
	hi, _ := bits.Mul64(x, uint64(n))
	return int(hi)
}
