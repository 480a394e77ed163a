package filter

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sort"
)

// A Ribbon is a filter over a fixed set of keys, about a quarter smaller than a [Bloom] of the same
// rate and slower. It never changes, so it is safe for concurrent use. The zero Ribbon is only for
// unmarshalling into, and may contain everything.
type Ribbon struct {
	// A hash's high bits pick its shard. Each is stored as a 4-byte length and then a Block.
	body   []byte
	shards []Block
}

const shardLengthBytes = 4

// NewRibbon returns a Ribbon that holds keys and accepts others at no more than falsePositiveRate.
// Neither order nor repeats make a difference.
func NewRibbon(keys [][]byte, falsePositiveRate float64) (*Ribbon, error) {
	hashes := make([]Hash, len(keys))
	for i, key := range keys {
		hashes[i] = Sum(key)
	}
	return buildRibbon(hashes, falsePositiveRate)
}

// NewRibbonFromHashes is NewRibbon for a caller that streams its keys and keeps only each one's [Sum].
func NewRibbonFromHashes(hashes []Hash, falsePositiveRate float64) (*Ribbon, error) {
	return buildRibbon(slices.Clone(hashes), falsePositiveRate)
}

// buildRibbon reorders hashes.
func buildRibbon(hashes []Hash, rate float64) (*Ribbon, error) {
	if err := checkRate(rate); err != nil {
		return nil, err
	}
	slices.Sort(hashes)
	hashes = slices.Compact(hashes)
	n := uint64(len(hashes))
	shardRate := rate - collisionRate(n)
	if shardRate < collisionRate(1) {
		return nil, rateTooLow(n, rate)
	}

	var body []byte
	var s solver
	shards := len(hashes)/blockKeys + 1
	for shard := range shards {
		size := sort.Search(len(hashes), func(i int) bool { return scale(uint64(hashes[i]), shards) > shard })
		if !s.solve(hashes[:size]) {
			return nil, fmt.Errorf("%w: no Ribbon fits these hashes", ErrInvalid)
		}
		hashes = hashes[size:]
		groups := len(s.groups)
		words := sort.Search(groups*maxColumns, func(words int) bool { return ribbonRate(words, groups) <= shardRate })
		body = binary.LittleEndian.AppendUint32(body, uint32(8*words+ribbonTrailerBytes))
		body = appendRibbon(body, &s, words)
		if err := checkSize(float64(len(body))); err != nil {
			return nil, err
		}
	}
	return parseRibbon(bitArray(body).clone()) // without the spare capacity
}

func parseRibbon(body []byte) (*Ribbon, error) {
	r := &Ribbon{body: body}
	for rest := body; len(rest) > 0; {
		if len(rest) < shardLengthBytes || uint64(binary.LittleEndian.Uint32(rest)) > uint64(len(rest)-shardLengthBytes) {
			return nil, fmt.Errorf("%w: Ribbon shard %d overruns the body", ErrCorrupt, len(r.shards))
		}
		end := shardLengthBytes + int(binary.LittleEndian.Uint32(rest))
		block, err := ParseBlock(rest[shardLengthBytes:end])
		if err != nil {
			return nil, err
		}
		r.shards, rest = append(r.shards, block), rest[end:]
	}
	return r, nil
}

// MayContain reports false only if key is not in the set.
func (r *Ribbon) MayContain(key []byte) bool { return r.MayContainHash(Sum(key)) }

// MayContainString is MayContain for a string, which it does not copy.
func (r *Ribbon) MayContainString(key string) bool { return r.MayContain(bytesOf(key)) }

// MayContainHash is MayContain for the key whose [Sum] is h.
func (r *Ribbon) MayContainHash(h Hash) bool {
	return len(r.shards) == 0 || r.shards[scale(uint64(h), len(r.shards))].MayContainHash(h)
}

// M returns the stored size in bits.
func (r *Ribbon) M() uint64 { return bitArray(r.body).bits() }

// WriteTo writes the filter in the form that [Read] reads.
func (r *Ribbon) WriteTo(w io.Writer) (int64, error) { return writeFrame(w, frameRibbon, 0, r.body) }

// MarshalBinary returns what WriteTo writes.
func (r *Ribbon) MarshalBinary() ([]byte, error) { return marshal(r, len(r.body)) }

// UnmarshalBinary replaces the filter with a copy of the Ribbon in data. On error it changes nothing.
func (r *Ribbon) UnmarshalBinary(data []byte) error { return unmarshal(r, data) }
