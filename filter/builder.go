package filter

import (
	"encoding/binary"
	"math"
	"slices"
)

// The range of bits a key that [Builder], [Rate] and [Split] work in. They clamp anything outside it.
const (
	MinBitsPerKey = 1
	MaxBitsPerKey = 64
)

const (
	// With fewer keys, the smallest Ribbon is too empty to beat a Bloom filter of its size.
	minRibbonKeys = 128

	// Bounds what one block can take from the next, so that a run of tiny blocks starves none.
	maxCarryBits = lineBits + 8*bloomTrailerBytes
)

// A Builder writes [Block]s to a budget of bits. The zero Builder is ready, and belongs to one goroutine.
type Builder struct {
	solver    solver
	carryBits int64 // budget that earlier blocks left unspent; negative if they overspent
}

// Append appends to dst a block that contains hashes, which may repeat. Sizes are rounded, and the
// difference is carried to the next call, so stored bits average bitsPerKey, trailers included.
// Fewer than 128 hashes make a Bloom block whatever the kind, and that takes at least 66 bytes.
func (b *Builder) Append(dst []byte, kind Kind, hashes []Hash, bitsPerKey float64) []byte {
	budget := int64(math.Round(clampBits(bitsPerKey)*float64(len(hashes)))) + b.carryBits
	before := len(dst)
	if kind == KindRibbon && len(hashes) >= minRibbonKeys && b.solver.solve(hashes) {
		dst = appendRibbon(dst, &b.solver, nearestUnits(budget-8*ribbonTrailerBytes, 64))
	} else {
		dst = appendBloom(dst, hashes, nearestUnits(budget-8*bloomTrailerBytes, lineBits))
	}
	b.carryBits = min(max(budget-8*int64(len(dst)-before), -maxCarryBits), maxCarryBits)
	return dst
}

func clampBits(bitsPerKey float64) float64 {
	if math.IsNaN(bitsPerKey) {
		return MinBitsPerKey
	}
	return min(max(bitsPerKey, MinBitsPerKey), MaxBitsPerKey)
}

// nearestUnits rounds bits to a whole number of units, at least one.
func nearestUnits(bits, unitBits int64) int { return int(max((bits+unitBits/2)/unitBits, 1)) }

func appendBloom(dst []byte, hashes []Hash, lineCount int) []byte {
	probes := bestProbes(float64(lineCount) * lineBits / float64(max(len(hashes), 1)))
	dst, lines := extend(dst, lineCount*lineBytes)
	addAll(lines, hashes, probes)
	return append(dst, byte(probes), byte(KindBloom))
}

func appendRibbon(dst []byte, solved *solver, words int) []byte {
	dst, body := extend(dst, 8*min(words, len(solved.groups)*maxColumns))
	solved.substitute(body)
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(solved.groups)))
	return append(dst, solved.seed, byte(KindRibbon))
}

// extend returns dst with size zeros added, and those zeros. It leaves room for a trailer.
func extend(dst []byte, size int) (whole, added []byte) {
	whole = slices.Grow(dst, size+ribbonTrailerBytes)[:len(dst)+size]
	clear(whole[len(dst):])
	return whole, whole[len(dst):]
}
