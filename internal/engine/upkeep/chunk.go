package upkeep

import (
	"bytes"
	"cmp"
	"math/bits"
	"slices"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/base/cpu"
)

// chunk is a part of a load's input, which is sorted in memory and written on its own. As a
// merge.Source it can be walked once, forward, from the start, and has each key's last record.
type chunk struct {
	batch.Batch
	keys    base.Range
	inOrder bool // as is all the input before it

	writer       RunWriter
	chargedBytes int

	index, rest []indexEntry
	unread      []byte // of Data, if that needs no index
	records     [64]base.Record
}

// indexEntry is where a record lies, with the first bytes in which its key may differ from the others.
type indexEntry struct {
	head   uint64
	offset int
}

const indexEntryBytes = 16

func (c *chunk) bytes() int { return len(c.Data) + indexEntryBytes*c.Count }

func (c *chunk) recordAt(e indexEntry) (r base.Record) {
	r.Parse(c.Data[e.offset:])
	return r
}

// noteKey must come before each record is added. It reports whether the key is after all the others.
func (c *chunk) noteKey(key []byte) (last bool) {
	if last = c.Count == 0 || bytes.Compare(key, c.keys.End) >= 0; last {
		c.keys.End = append(append(c.keys.End[:0], key...), 0)
	}
	if c.Count == 0 || !last && bytes.Compare(key, c.keys.Start) < 0 {
		c.keys.Start = append(c.keys.Start[:0], key...)
	}
	return last
}

// Seek implements merge.Source. It does the sorting.
func (c *chunk) Seek(base.Range, bool) {
	if c.rest, c.unread = nil, c.Data; c.inOrder {
		return
	}
	shared := base.SharedPrefix(c.keys.Start, c.keys.End[:len(c.keys.End)-1])
	c.index = slices.Grow(c.index[:0], c.Count)
	for r, offset := (batch.Reader{Rest: c.Data}), 0; r.Next(); offset = len(c.Data) - len(r.Rest) {
		c.index = append(c.index, indexEntry{base.Head(r.Record.Key[shared:]), offset})
	}
	c.sort(c.index)
	c.rest = slices.CompactFunc(c.index, func(a, b indexEntry) bool {
		return a.head == b.head && bytes.Equal(c.recordAt(a).Key, c.recordAt(b).Key)
	})
}

// compare orders entries by key, and a key's newest first.
func (c *chunk) compare(a, b indexEntry) int {
	if a.head != b.head {
		return cmp.Compare(a.head, b.head)
	}
	return cmp.Or(bytes.Compare(c.recordAt(a).Key, c.recordAt(b).Key), b.offset-a.offset)
}

// sort is a radix sort in place, by the first eight bits in which the heads differ. Comparing
// random keys would spend most of its time on mispredicted branches.
func (c *chunk) sort(index []indexEntry) {
	const fewEntries = 24
	var differing uint64
	for _, e := range index {
		differing |= e.head ^ index[0].head
	}
	if len(index) <= fewEntries || differing == 0 {
		slices.SortFunc(index, c.compare)
		return
	}
	shift := max(bits.Len64(differing)-8, 0)
	var next, ends [256]int // of each digit's entries
	for _, e := range index {
		ends[byte(e.head>>shift)]++
	}
	for digit := 1; digit < len(ends); digit++ {
		next[digit] = ends[digit-1]
		ends[digit] += ends[digit-1]
	}
	start := 0
	for digit, end := range ends {
		for i := next[digit]; i < end; i = next[digit] {
			home := &next[byte(index[i].head>>shift)]
			index[i], index[*home] = index[*home], index[i]
			*home++
		}
		if end-start > 1 {
			c.sort(index[start:end])
		}
		start = end
	}
}

// Next implements merge.Source.
func (c *chunk) Next() ([]base.Record, error) {
	if c.inOrder {
		n := 0
		for ; n < len(c.records) && len(c.unread) > 0; n++ {
			c.unread = c.unread[c.records[n].Parse(c.unread):]
		}
		return c.records[:n], nil
	}
	records := c.records[:min(len(c.records), len(c.rest))]
	// The records lie all over the chunk, so their misses should overlap.
	const startBytes = 128
	for _, e := range c.rest[:len(records)] {
		cpu.Prefetch(c.Data[e.offset:min(e.offset+startBytes, len(c.Data))])
	}
	for i := range records {
		records[i].Parse(c.Data[c.rest[i].offset:])
	}
	c.rest = c.rest[len(records):]
	return records, nil
}

// HasRangeDeletes implements merge.Source.
func (c *chunk) HasRangeDeletes() bool { return false }

// Deleted implements merge.Source.
func (c *chunk) Deleted([]byte) (base.Range, bool, error) { return base.Range{}, false, nil }
