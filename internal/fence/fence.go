// Package fence searches a sorted list of keys in a form that needs no decoding and
// holds no pointers. Runs use it to find a table, and tables a segment and a block.
//
// The prefix that all the keys share is stored once, and the next seven bytes of
// each key become a number, so most searches compare nothing but integers.
package fence

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"sort"

	"github.com/siftkv/sift/internal/base"
)

// An encoded list, little-endian:
//
//	size  field
//	4     number of keys n
//	4     prefix length p
//	4     tails' length t
//	p     prefix
//	8n    heads: of what follows the prefix, seven bytes, padded with zeros, as the
//	      number's high bytes, and min(length, 8) as its low byte
//	4n    where each key's tail ends; only if t > 0
//	t     tails: each key's bytes after those in its head
const (
	headerBytes = 12
	headBytes   = 7
)

// List is a sorted list of distinct keys. The zero List is empty.
type List struct {
	prefix, heads, tailEnds, tails []byte
}

func head(suffix []byte) uint64 {
	return base.Head(suffix)&^0xff | uint64(min(len(suffix), headBytes+1))
}

// Append appends the encoding of sorted, distinct keys.
func Append(dst []byte, keys [][]byte) []byte {
	var prefix []byte
	if len(keys) > 0 {
		prefix = keys[0][:base.SharedPrefix(keys[0], keys[len(keys)-1])]
	}
	tail := func(key []byte) []byte { return key[min(len(key), len(prefix)+headBytes):] }
	tailBytes := 0
	for _, key := range keys {
		tailBytes += len(tail(key))
	}
	for _, n := range [...]int{len(keys), len(prefix), tailBytes} {
		dst = binary.LittleEndian.AppendUint32(dst, uint32(n))
	}
	dst = append(dst, prefix...)
	for _, key := range keys {
		dst = binary.LittleEndian.AppendUint64(dst, head(key[len(prefix):]))
	}
	if tailBytes == 0 {
		return dst
	}
	end := 0
	for _, key := range keys {
		end += len(tail(key))
		dst = binary.LittleEndian.AppendUint32(dst, uint32(end))
	}
	for _, key := range keys {
		dst = append(dst, tail(key)...)
	}
	return dst
}

// New returns a list of sorted, distinct keys.
func New(keys [][]byte) List {
	var l List
	l.Parse(Append(nil, keys))
	return l
}

// Parse points l into the list at the start of src, and returns what follows it.
func (l *List) Parse(src []byte) (rest []byte, ok bool) {
	if len(src) < headerBytes {
		return nil, false
	}
	field := func(i int) int64 { return int64(binary.LittleEndian.Uint32(src[4*i:])) }
	n, tailBytes := field(0), field(2)
	heads := headerBytes + field(1)
	tailEnds := heads + 8*n
	tails := tailEnds + 4*n*min(tailBytes, 1)
	end := tails + tailBytes
	if end > int64(len(src)) {
		return nil, false
	}
	*l = List{src[headerBytes:heads], src[heads:tailEnds], src[tailEnds:tails], src[tails:end]}
	return src[end:], true
}

// Len returns the number of keys.
func (l *List) Len() int { return len(l.heads) / 8 }

// Rank returns how many of the list's keys are at or before key.
func (l *List) Rank(key []byte) int {
	n := l.Len()
	if n == 0 {
		return 0
	}
	if p := len(l.prefix); p > 0 {
		if len(key) < p || string(key[:p]) != string(l.prefix) {
			if bytes.Compare(key, l.prefix) < 0 {
				return 0
			}
			return n
		}
		key = key[p:]
	}
	target := head(key)
	rank := l.rankOfHead(target)
	if len(key) <= headBytes || rank == 0 || l.head(rank-1) != target {
		return rank
	}
	return sort.Search(rank, func(i int) bool {
		return l.head(i) == target && bytes.Compare(l.tail(i), key[headBytes:]) > 0
	})
}

func (l *List) head(i int) uint64 { return binary.LittleEndian.Uint64(l.heads[8*i:]) }

// tail clamps its offsets, which Parse has no time to check.
func (l *List) tail(i int) []byte {
	if len(l.tails) == 0 {
		return nil
	}
	end := min(binary.LittleEndian.Uint32(l.tailEnds[4*i:]), uint32(len(l.tails)))
	if i == 0 {
		return l.tails[:end]
	}
	return l.tails[min(binary.LittleEndian.Uint32(l.tailEnds[4*i-4:]), end):end]
}

// rankOfHead is a binary search without branches, which random keys would mispredict.
func (l *List) rankOfHead(target uint64) int {
	low, n := 0, l.Len()
	for n > 1 {
		half := n / 2
		_, above := bits.Sub64(target, l.head(low+half), 0)
		low += half & (int(above) - 1)
		n -= half
	}
	_, above := bits.Sub64(target, l.head(low), 0)
	return low + 1 - int(above)
}
