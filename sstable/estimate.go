package sstable

import (
	"encoding/binary"
	"sort"

	"github.com/siftkv/sift/internal/base"
)

// blockCounts tells how many records lie between two data blocks, which may each hold from one
// to maxBlockRecords. On disk:
//
//	size  field
//	4     for each segment, the number of data blocks up to its end
//	1     for each kind of record that the table has, in the order of Counts, and within that
//	      for every blocksPerCount data blocks: their records of that kind
//	12    for each data block that has handles: its number (4), and the stored size of the large
//	      values up to its end (8)
type blockCounts struct {
	segmentEnds []byte
	columns     [len(Counts{})][]byte
	large       []byte
}

const (
	blocksPerCount  = 3 // A bound within a group may be out by half of its records.
	largeEntryBytes = 12
)

// Counts is a number of records of each kind.
type Counts [3]float64

// The indexes of Counts.
const (
	Lasting = iota
	Expiring
	Tombstones
)

// Counts returns the whole table's records.
func (p *Properties) Counts() Counts {
	return Counts{float64(p.Keys - p.ExpiringKeys - p.Tombstones), float64(p.ExpiringKeys), float64(p.Tombstones)}
}

// KindIndex returns the index of a value's or tombstone's kind in Counts.
func KindIndex(r *base.Record) int { return int(r.Kind - base.KindValue) }

type blockCounter struct {
	blockCounts
	blocks     uint32
	counted    Counts
	valueBytes int64
}

// endBlock takes the properties so far.
func (c *blockCounter) endBlock(p *Properties) {
	for kind, total := range p.Counts() {
		if c.blocks%blocksPerCount == 0 {
			c.columns[kind] = append(c.columns[kind], 0)
		}
		c.columns[kind][c.blocks/blocksPerCount] += byte(total - c.counted[kind])
		c.counted[kind] = total
	}
	if p.ValueBytes > c.valueBytes {
		c.valueBytes = p.ValueBytes
		c.large = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint32(c.large, c.blocks), uint64(c.valueBytes))
	}
	c.blocks++
}

func (c *blockCounter) endSegment() {
	c.segmentEnds = binary.LittleEndian.AppendUint32(c.segmentEnds, c.blocks)
}

func (c *blockCounter) append(dst []byte) []byte {
	dst = append(dst, c.segmentEnds...)
	for kind, column := range c.columns {
		if c.counted[kind] > 0 {
			dst = append(dst, column...)
		}
	}
	return append(dst, c.large...)
}

// parseBlockCounts returns none if src is too short, as it is in format 1.
func parseBlockCounts(src []byte, segments int, counts Counts) (c blockCounts) {
	if len(src) < 4*segments {
		return blockCounts{}
	}
	c.segmentEnds, src = src[:4*segments], src[4*segments:]
	columnBytes := (c.blocksBefore(segments) + blocksPerCount - 1) / blocksPerCount
	for kind, count := range counts {
		if count > 0 && int64(len(src)) < columnBytes {
			return blockCounts{}
		} else if count > 0 {
			c.columns[kind], src = src[:columnBytes], src[columnBytes:]
		}
	}
	c.large = src
	return c
}

// blocksBefore returns how many data blocks come before a segment.
func (c *blockCounts) blocksBefore(segment int) int64 {
	if segment == 0 || len(c.segmentEnds) < 4*segment {
		return 0
	}
	return int64(binary.LittleEndian.Uint32(c.segmentEnds[4*(segment-1):]))
}

// number returns a data block's number within the table.
func (c *blockCounts) number(p place) int64 { return c.blocksBefore(p.segment) + int64(p.block) }

// valueBytesIn returns the stored size of the large values from one block to another, both included.
func (c *blockCounts) valueBytesIn(first, last place) int64 {
	before := func(block int64) int64 {
		n := sort.Search(len(c.large)/largeEntryBytes, func(i int) bool {
			return int64(binary.LittleEndian.Uint32(c.large[i*largeEntryBytes:])) >= block
		})
		if n == 0 {
			return 0
		}
		return int64(binary.LittleEndian.Uint64(c.large[n*largeEntryBytes-8:]))
	}
	return before(c.number(last)+1) - before(c.number(first))
}

// sumBetween adds up a column from one block to another, spreading each byte evenly over its blocks.
func sumBetween(column []byte, from, to, blocks float64) float64 {
	if to = min(to, blocks); to <= from {
		return 0
	}
	first, last, sum := int(from/blocksPerCount), min(int(to/blocksPerCount), len(column)-1), 0
	for _, n := range column[first:last] {
		sum += int(n)
	}
	before := func(i int, block float64) float64 {
		start := float64(i) * blocksPerCount
		return float64(column[i]) * (block - start) / min(blocksPerCount, blocks-start)
	}
	return float64(sum) - before(first, from) + before(last, to)
}

// place is a data block, which is one of so many blocks of a segment.
type place struct {
	segment, block, blocks int
	extent
}

func (x *index) place(segment, block int) place {
	return place{segment, block, x.blocks(), x.extent(block, block)}
}

// span finds the first and the last data block that may have records in keys.
func (r *Reader) span(d *directory, keys base.Range, b *Buffers) (ends [2]place, err error) {
	var segments, blocks [2]int
	segments[0], segments[1] = d.fences.Span(keys)
	for end, i := range segments {
		x, err := r.index(&d.segments[i], b)
		if err != nil {
			return ends, err
		}
		blocks[0], blocks[1] = x.fences.Span(keys)
		ends[end] = x.place(i, blocks[end])
	}
	return ends, nil
}

// Part is what lies in a range of a table.
type Part struct {
	Counts     Counts
	Share      float64 // of the table's data, to the nearest block
	ValueBytes int64   // stored, of its large values
}

// Estimate returns about what lies in keys. It reads no data block.
// The counts of neighbouring ranges add up to those of their union.
func (r *Reader) Estimate(keys base.Range, b *Buffers) (Part, error) {
	d, err := r.directory()
	if err != nil || len(d.segments) == 0 {
		return Part{Share: 1}, err
	}
	ends, err := r.span(d, keys, b)
	if err != nil {
		return Part{Share: 1}, err
	}
	first, last, c := ends[0], ends[1], &d.counts
	dataBytes := d.filterOffset(0) - d.segments[0].dataOffset
	share := min(max(float64(last.offset+last.size-first.offset)/float64(max(dataBytes, 1)), 0), 1)
	// A bound cuts its block in half, for all that an index can tell.
	from, to := float64(c.number(first)), float64(c.number(last)+1)
	if len(keys.Start) > 0 {
		from += 0.5
	}
	if len(keys.End) > 0 {
		to -= 0.5
	}
	counts := d.props.Counts()
	for kind, column := range c.columns {
		if counts[kind] *= share; len(column) > 0 {
			counts[kind] = sumBetween(column, from, to, float64(c.blocksBefore(len(d.segments))))
		}
	}
	return Part{counts, share, c.valueBytesIn(first, last)}, nil
}
