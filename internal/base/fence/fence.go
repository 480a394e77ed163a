// Package fence searches a sorted list of keys in a form that needs no decoding and
// holds no pointers. Runs use it to find a table, and tables a segment and a block.
//
// The prefix that all the keys share is stored once, and the next seven bytes of
// each key become a number, so most searches compare nothing but integers.
package fence

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"sort"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cpu"
)

// An encoded list, little-endian:
//
//	size  field
//	4     number of keys n
//	4     prefix length p
//	4     tails' length t
//	p     prefix
//	12n   for each key, its head (8) and a value (4). Of what follows the prefix, a head
//	      has seven bytes, padded with zeros, as its high bytes, and min(length, 8) as
//	      its low byte.
//	4n    where each key's tail ends; only if t > 0
//	t     tails: each key's bytes after those in its head
const (
	headerBytes = 12
	entryBytes  = 12
	headBytes   = 7
)

// A binary search waits for one cache miss after another. Counting through a few entries
// lets the processor fetch them all at once, so a search counts twice: through a summary
// of evenly spaced heads, and then through the entries between two of those.
const (
	summaryHeads = 20
	maxCounted   = 32
)

// List is a sorted list of distinct keys, each with a value. The zero List is empty.
type List struct {
	entries, prefix []byte
	n, stride       int32
	summarised      int32
	summary         [summaryHeads]uint64 // the head of every stride'th entry
	tailEnds, tails []byte
}

func head(suffix []byte) uint64 {
	return base.Head(suffix)&^0xff | uint64(min(len(suffix), headBytes+1))
}

// Append appends the encoding of sorted, distinct keys. Those beyond values get zero.
func Append(dst []byte, keys [][]byte, values []uint32) []byte {
	var prefix []byte
	if len(keys) > 0 {
		prefix = keys[0][:base.SharedPrefix(keys[0], keys[len(keys)-1])]
	}
	tail := func(key []byte) []byte { return key[min(len(key), len(prefix)+headBytes):] }
	tailBytes := 0
	for _, key := range keys {
		tailBytes += len(tail(key))
	}
	dst = slices.Grow(dst, headerBytes+len(prefix)+(entryBytes+4)*len(keys)+tailBytes)
	for _, n := range [...]int{len(keys), len(prefix), tailBytes} {
		dst = binary.LittleEndian.AppendUint32(dst, uint32(n))
	}
	dst = append(dst, prefix...)
	for i, key := range keys {
		var value uint32
		if i < len(values) {
			value = values[i]
		}
		dst = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(dst, head(key[len(prefix):])), value)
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
	l.Parse(Append(nil, keys, nil))
	return l
}

// Parse points l into the list at the start of src, and returns what follows it.
func (l *List) Parse(src []byte) (rest []byte, ok bool) {
	if len(src) < headerBytes {
		return nil, false
	}
	field := func(i int) int64 { return int64(binary.LittleEndian.Uint32(src[4*i:])) }
	n, tailBytes := field(0), field(2)
	entries := headerBytes + field(1)
	tailEnds := entries + entryBytes*n
	tails := tailEnds + 4*n*min(tailBytes, 1)
	end := tails + tailBytes
	if end > int64(min(len(src), math.MaxInt32)) {
		return nil, false
	}
	l.prefix, l.entries, l.tailEnds, l.tails = src[headerBytes:entries], src[entries:tailEnds], src[tailEnds:tails], src[tails:end]
	l.n, l.stride = int32(n), int32(n/(summaryHeads+1)+1)
	l.summarised = l.n / l.stride
	for i := range l.summarised {
		l.summary[i] = l.head(int((i+1)*l.stride - 1))
	}
	return src[end:], true
}

// Len returns the number of keys.
func (l *List) Len() int { return int(l.n) }

// Value returns the i'th key's value.
func (l *List) Value(i int) uint32 { return binary.LittleEndian.Uint32(l.entries[entryBytes*i+8:]) }

// Rank returns how many of the list's keys are at or before key.
func (l *List) Rank(key []byte) int {
	if l.n == 0 {
		return 0
	}
	if p := len(l.prefix); p > 0 {
		if len(key) < p || string(key[:p]) != string(l.prefix) {
			if bytes.Compare(key, l.prefix) < 0 {
				return 0
			}
			return l.Len()
		}
		key = key[p:]
	}
	target := head(key)
	rank := l.rankOfHead(target)
	if len(key) <= headBytes || len(l.tails) == 0 || rank == 0 || l.head(rank-1) != target {
		return rank
	}
	tied := l.rankOfHead(target - 1)
	return tied + sort.Search(rank-tied, func(i int) bool { return bytes.Compare(l.tail(tied+i), key[headBytes:]) > 0 })
}

// RankBelow returns how many of the list's keys are before key.
func (l *List) RankBelow(key []byte) int {
	rank := l.Rank(key)
	suffix, ok := bytes.CutPrefix(key, l.prefix)
	if rank > 0 && ok && l.head(rank-1) == head(suffix) &&
		(len(suffix) <= headBytes || len(l.tails) > 0 && bytes.Equal(l.tail(rank-1), suffix[headBytes:])) {
		return rank - 1
	}
	return rank
}

// Span returns the ranks of the first and the last key of a non-empty range.
func (l *List) Span(keys base.Range) (first, last int) {
	if first = l.Rank(keys.Start); len(keys.End) == 0 {
		return first, l.Len()
	}
	return first, max(l.RankBelow(keys.End), first)
}

func (l *List) head(i int) uint64 { return binary.LittleEndian.Uint64(l.entries[entryBytes*i:]) }

// tail clamps its offsets, which Parse has no time to check.
func (l *List) tail(i int) []byte {
	end := min(binary.LittleEndian.Uint32(l.tailEnds[4*i:]), uint32(len(l.tails)))
	if i == 0 {
		return l.tails[:end]
	}
	return l.tails[min(binary.LittleEndian.Uint32(l.tailEnds[4*i-4:]), end):end]
}

// atMost is 1 if head <= target, and otherwise 0. It has no branch for random keys to mispredict.
func atMost(head, target uint64) int {
	_, above := bits.Sub64(target, head, 0)
	return 1 - int(above)
}

// narrow returns the entries among which the summary puts a head.
func (l *List) narrow(target uint64) (start, n int) {
	for _, head := range l.summary[:l.summarised] {
		start += atMost(head, target)
	}
	start *= int(l.stride)
	return start, min(int(l.stride)-1, l.Len()-start)
}

// Prefetch starts loading the entries that Rank will look at.
func (l *List) Prefetch(key []byte) {
	if start, n := l.narrow(head(key[min(len(l.prefix), len(key)):])); n > 0 {
		cpu.Prefetch(l.entries[entryBytes*start:][:entryBytes*min(n, maxCounted)])
	}
}

func (l *List) rankOfHead(target uint64) int {
	rank, n := l.narrow(target)
	for ; n > maxCounted; n -= n / 2 {
		rank += n / 2 * atMost(l.head(rank+n/2-1), target)
	}
	for rest := l.entries[entryBytes*rank:][:entryBytes*n]; len(rest) >= entryBytes; rest = rest[entryBytes:] {
		rank += atMost(binary.LittleEndian.Uint64(rest), target)
	}
	return rank
}
