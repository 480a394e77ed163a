package filter

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/siftkv/sift/internal/base/cpu"
)

// A Kind names the way a [Block] is built.
type Kind uint8

// The kinds of Block. Their values are stored.
const (
	KindBloom  Kind = 1 // the fastest: one cache line a lookup
	KindRibbon Kind = 2 // the smallest: about 3% over the information bound
)

// A block's parameters follow its body, so that aligning the block aligns its lines. Little-endian:
//
//	Bloom   size  field             Ribbon  size  field
//	        64n   lines, n >= 1             8n    solution words
//	        1     probes                    4     groups of 64 slots
//	        1     kind, 1                   1     seed
//	                                        1     kind, 2
const (
	bloomTrailerBytes  = 2
	ribbonTrailerBytes = 6

	maxGroups = math.MaxInt32/groupSlots - 1 // slot numbers fit an int everywhere
)

// A Block is a read-only filter over bytes that a [Builder] wrote. It has no checksum of its own.
// It is safe for concurrent use, and the zero Block may contain everything.
type Block struct {
	body   []byte
	ribbon solution
	probes uint8
	kind   Kind
}

// ParseBlock returns the Block in data, which it keeps and which must not change. It takes constant time.
func ParseBlock(data []byte) (Block, error) {
	if len(data) < ribbonTrailerBytes {
		return Block{}, fmt.Errorf("%w: block of %d bytes", ErrCorrupt, len(data))
	}
	switch kind := Kind(data[len(data)-1]); kind {
	case KindBloom:
		size := len(data) - bloomTrailerBytes
		probes := data[size]
		if size%lineBytes != 0 || probes < 1 || probes > maxProbes {
			return Block{}, fmt.Errorf("%w: Bloom block of %d bytes and %d probes", ErrCorrupt, size, probes)
		}
		return Block{body: data[:size], probes: probes, kind: kind}, nil
	case KindRibbon:
		size := len(data) - ribbonTrailerBytes
		groups, seed := binary.LittleEndian.Uint32(data[size:]), data[size+4]
		if size%8 != 0 || groups < minGroups || groups > maxGroups || size/8 > int(groups)*maxColumns {
			return Block{}, fmt.Errorf("%w: Ribbon block of %d bytes and %d groups", ErrCorrupt, size, groups)
		}
		return Block{body: data[:size], ribbon: newSolution(int(groups), size/8, seed), kind: kind}, nil
	default:
		return Block{}, fmt.Errorf("%w: block of unknown kind %d", ErrCorrupt, kind)
	}
}

// Prefetch starts loading the memory that MayContainHash will read, so that the caller can
// do other work meanwhile.
func (b *Block) Prefetch(h Hash) {
	switch b.kind {
	case KindBloom:
		cpu.Prefetch(lineFor(b.body, h)[:1])
	case KindRibbon:
		g := int(bandStart(seeded(h, b.ribbon.seed), int(b.ribbon.groups)) / groupSlots)
		first, _ := b.ribbon.group(g)
		third, columns := b.ribbon.group(g + 2)
		cpu.Prefetch(b.body[first : third+8*columns])
	}
}

// MayContainHash reports false only if the Block was built without h.
func (b *Block) MayContainHash(h Hash) bool {
	switch b.kind {
	case KindBloom:
		return probe(b.body, h, int(b.probes))
	case KindRibbon:
		return b.ribbon.satisfies(b.body, h)
	}
	return true
}
