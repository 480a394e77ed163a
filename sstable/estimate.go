package sstable

import (
	"encoding/binary"
	"sort"

	"github.com/siftkv/sift/internal/base"
)

// A census tells how many records lie between two data blocks, which may each hold from one
// to maxBlockRecords. On disk:
//
//	size  field
//	4     for each segment, the number of data blocks up to its end
//	1     for each kind of record that the table has, in the order of Counts, and within that
//	      for every censusBlocks data blocks: their records of that kind
//	12    for each data block that has handles: its number (4), and the stored size of the large
//	      values up to its end (8)
const (
	censusBlocks    = 255 / maxBlockRecords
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

type censusWriter struct {
	blocks      uint32
	segmentEnds []byte
	columns     [len(Counts{})][]byte
	counted     Counts
	large       []byte
	valueBytes  int64
}

func (c *censusWriter) reset() {
	c.blocks, c.segmentEnds, c.counted = 0, c.segmentEnds[:0], Counts{}
	c.large, c.valueBytes = c.large[:0], 0
	for kind := range c.columns {
		c.columns[kind] = c.columns[kind][:0]
	}
}

// endBlock takes the properties so far.
func (c *censusWriter) endBlock(p *Properties) {
	for kind, total := range p.Counts() {
		if c.blocks%censusBlocks == 0 {
			c.columns[kind] = append(c.columns[kind], 0)
		}
		c.columns[kind][c.blocks/censusBlocks] += byte(total - c.counted[kind])
		c.counted[kind] = total
	}
	if p.ValueBytes > c.valueBytes {
		c.valueBytes = p.ValueBytes
		c.large = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint32(c.large, c.blocks), uint64(c.valueBytes))
	}
	c.blocks++
}

func (c *censusWriter) endSegment() {
	c.segmentEnds = binary.LittleEndian.AppendUint32(c.segmentEnds, c.blocks)
}

func (c *censusWriter) append(dst []byte) []byte {
	dst = append(dst, c.segmentEnds...)
	for kind, column := range c.columns {
		if c.counted[kind] > 0 {
			dst = append(dst, column...)
		}
	}
	return append(dst, c.large...)
}

// place is the data block that a range starts or ends in.
type place struct {
	segment, block int
	extent
}

// span finds the first and the last data block that may have records in keys.
func (r *Reader) span(d *directory, keys base.Range, b *Buffers) (first, last place, err error) {
	first.segment, last.segment = d.fences.Rank(keys.Start), len(d.segments)-1
	x, err := r.index(&d.segments[first.segment], b)
	if err != nil {
		return first, last, err
	}
	first.block = x.fences.Rank(keys.Start)
	first.extent = d.segments[first.segment].extent(x, first.block)
	if len(keys.End) > 0 {
		last.segment = d.fences.RankBelow(keys.End)
	}
	if x, err = r.index(&d.segments[last.segment], b); err != nil {
		return first, last, err
	}
	if last.block = x.fences.Len(); len(keys.End) > 0 {
		last.block = x.fences.RankBelow(keys.End)
	}
	last.extent = d.segments[last.segment].extent(x, last.block)
	return first, last, nil
}

// share returns the fraction of the table's data from one block to another, both included.
func (d *directory) share(first, last place) float64 {
	dataBytes := d.segments[0].filterOffset - d.segments[0].dataOffset
	return min(max(float64(last.offset+last.size-first.offset)/float64(max(dataBytes, 1)), 0), 1)
}

// Share estimates what fraction of the table's data lies in keys, to the nearest block.
func (r *Reader) Share(keys base.Range) (float64, error) {
	part, err := r.Estimate(keys, &Buffers{Uncached: true})
	return part.Share, err
}

// Part is what lies in a range of a table.
type Part struct {
	Counts     Counts
	Share      float64
	ValueBytes int64 // stored, of its large values
}

// Estimate returns about what lies in keys. It reads no data block.
// The counts of neighbouring ranges add up to those of their union.
func (r *Reader) Estimate(keys base.Range, b *Buffers) (Part, error) {
	d, err := r.directory()
	if err != nil || len(d.segments) == 0 {
		return Part{Share: 1}, err
	}
	first, last, err := r.span(d, keys, b)
	if err != nil {
		return Part{Share: 1}, err
	}
	counts, share := d.props.Counts(), d.share(first, last)
	// A bound cuts its block in half, for all that an index can tell.
	from, to := d.blocksBefore(first.segment)+float64(first.block), d.blocksBefore(last.segment)+float64(last.block+1)
	firstBlock, endBlock := uint32(from), uint32(to)
	if len(keys.Start) > 0 {
		from += 0.5
	}
	if len(keys.End) > 0 {
		to -= 0.5
	}
	blocks := d.blocksBefore(len(d.segments))
	columns, columnBytes := d.census[min(4*len(d.segments), len(d.census)):], (int64(blocks)+censusBlocks-1)/censusBlocks
	for kind, total := range counts {
		if total == 0 || blocks == 0 || int64(len(columns)) < columnBytes {
			counts[kind] *= share // A table of format 1 has no census.
			continue
		}
		counts[kind] = sumBetween(columns[:columnBytes], from, min(to, blocks), blocks)
		columns = columns[columnBytes:]
	}
	return Part{counts, share, valueBytesBefore(columns, endBlock) - valueBytesBefore(columns, firstBlock)}, nil
}

func valueBytesBefore(entries []byte, block uint32) int64 {
	n := sort.Search(len(entries)/largeEntryBytes, func(i int) bool { return binary.LittleEndian.Uint32(entries[i*largeEntryBytes:]) >= block })
	if n == 0 {
		return 0
	}
	return int64(binary.LittleEndian.Uint64(entries[n*largeEntryBytes-8:]))
}

// blocksBefore returns how many data blocks come before a segment, or 0 without a census.
func (d *directory) blocksBefore(segment int) float64 {
	if segment == 0 || len(d.census) < 4*segment {
		return 0
	}
	return float64(binary.LittleEndian.Uint32(d.census[4*(segment-1):]))
}

// sumBetween adds up a column from one block to another, spreading each byte evenly over its blocks.
func sumBetween(column []byte, from, to, blocks float64) float64 {
	if to <= from {
		return 0
	}
	first, last, sum := int(from/censusBlocks), min(int(to/censusBlocks), len(column)-1), 0
	for _, n := range column[first:last] {
		sum += int(n)
	}
	before := func(i int, block float64) float64 {
		start := float64(i) * censusBlocks
		return float64(column[i]) * (block - start) / min(censusBlocks, blocks-start)
	}
	return float64(sum) - before(first, from) + before(last, to)
}
