// Package sstable writes and reads tables: immutable files of records in key order.
//
// A table is cut into segments of a few thousand keys, each with its own filter block
// and index block, so that a read loads only the part that it needs and a store whose
// filters outgrow memory can page them. Data blocks are about a kilobyte, which makes
// decompressing one nearly as cheap as finding it in a cache. Every block's checksum
// is checked each time that it is read from the file.
//
// This package is a part of the engine. Only package sift, package filter and the
// disk formats are stable.
package sstable

import (
	"encoding/binary"
	"slices"

	"github.com/siftkv/sift/internal/base"
)

// A table is:
//
//	base.Header, whose field is the newest commit that the table may hold
//	data blocks
//	for each segment: its filter block, if any, its index block, and its sample block, if any
//	if it is encrypted, a header block
//	the directory block, the range-delete block, the properties block and the sizes block
//	a footer: another base.Header, whose field is the offset of the header block or else the directory
//
// Later releases may add blocks between the directory and the footer. A block:
//
//	size     field
//	4        checksum of the rest, seeded with the table's identity and this offset
//	1        BlockKind in the high four bits, codec in the low four
//	uvarint  payload length n
//	n        payload; in an encrypted table, sealed with the kind and codec as its label
//
// The payloads, little-endian:
//
//	data           for each record, a uvarint count of the bytes that its key shares
//	               with the one before, then the base.Record without them
//	filter         a filter.Block over the segment's keys and their prefixes
//	index          a fence.List of the keys that separate the segment's data blocks, each
//	               with where the block after it starts, then 4 bytes for where the last
//	               ends; both count from the start of the first. Then the segment's
//	               dictionary, if any block needs it
//	sample         some of the segment's keys, as sample.go describes
//	header         the header again, with its extension; the one payload that is never sealed
//	directory      a fence.List of the keys that separate the segments, then each one's
//	               data offset (8), filter offset (8), filter size (4) and index size (4)
//	range deletes  base.Records, sorted and disjoint
//	properties     the base.Fields of Properties
//	sizes          optional; for each segment, its keys (4) and the size of its entries with
//	               whole keys (4), or all ones if that is more. Then, optionally, the blockCounts
const (
	blockKindOffset     = 4
	directoryEntryBytes = 24
	sizesEntryBytes     = 8
)

// BlockKind says what a block holds.
type BlockKind uint8

// The kinds of block.
const (
	DataBlock BlockKind = iota + 1
	FilterBlock
	IndexBlock
	DirectoryBlock
	RangeDeleteBlock
	version1PropertiesBlock
	SizesBlock
	PropertiesBlock
	HeaderBlock

	// A reader skips a block of this kind or a later one, and refuses any other that it does not know.
	firstIgnorableBlock BlockKind = 12
	SampleBlock                   = firstIgnorableBlock
)

const (
	blockBytes = 1024 // of contents, at which a data block ends
	// Only a large record, which has a block to itself, makes a block larger than this.
	ordinaryBlockBytes = 4 * blockBytes
	// Blocks are searched from their start, so tiny records must not crowd one.
	maxBlockRecords = 32
	segmentKeys     = 4096
	// A segment of this many keys ends where they stop sharing a long prefix. Spanning two
	// such groups would leave its index's heads with nothing to tell keys apart by.
	minSegmentKeys   = 512
	prefixBreakBytes = 5
	maxSegmentBytes  = 1 << 30 // so that offsets in an index fit four bytes
	// Long keys end a segment early, since a reader holds a whole index outside the budget.
	// The minimum keeps the directory, which is always in memory, the smaller part.
	targetIndexBytes = 64 << 10
	minSegmentBlocks = 32
)

// Properties describe a whole table. Raw sizes are of records before compression.
type Properties struct {
	Format           base.TableFormat
	Commit           base.Commit // the newest that the table may hold
	Keys             int64       // tombstones included
	Tombstones       int64
	RangeDeletes     int64
	RawBytes         int64
	TombstoneBytes   int64 // raw, range deletes included
	ExpiringKeys     int64
	ExpiringBytes    int64        // raw, and the stored size of their large values
	Expiries         [9]base.Time // the first, then when each eighth of ExpiringBytes is gone
	FilterKeys       int64        // keys and prefixes
	FilterBlockBytes int64
	ValueBytes       int64 // stored, of the large values that its handles lead to
	References       References
	DataKey          base.Identity // 0 in a plain table
	SquaredBytes     int64         // the sum of the squares of the raw sizes that reach minSquaredBytes
}

const minSquaredBytes = 256

// TypicalShare returns the share of the table's size that is in the record of a byte picked at random.
// A few large records among many small ones make it far more than the mean record's.
func (p *Properties) TypicalShare() float64 {
	raw := float64(max(p.RawBytes, 1))
	return max(float64(p.SquaredBytes)/raw/raw, 1/float64(max(p.Keys+p.RangeDeletes, 1)))
}

// count adds a value or tombstone of the given raw size.
func (p *Properties) count(kind base.Kind, size int64) {
	p.Keys++
	if p.RawBytes += size; size >= minSquaredBytes {
		p.SquaredBytes += size * size
	}
	switch kind {
	case base.KindTombstone:
		p.Tombstones++
		p.TombstoneBytes += size
	case base.KindExpiring:
		p.ExpiringKeys++
		p.ExpiringBytes += size
	}
}

// Fields lists the fields on disk.
func (p *Properties) Fields(f *base.Fields) {
	f.Struct(1, "a table format", p.Format.Fields)
	base.IntField(f, 2, &p.Commit)
	base.IntField(f, 3, &p.Keys)
	base.IntField(f, 4, &p.Tombstones)
	base.IntField(f, 5, &p.RangeDeletes)
	base.IntField(f, 6, &p.RawBytes)
	base.IntField(f, 7, &p.TombstoneBytes)
	base.IntField(f, 8, &p.ExpiringKeys)
	base.IntField(f, 9, &p.ExpiringBytes)
	for i := range p.Expiries {
		base.IntField(f, 10+base.Tag(i), &p.Expiries[i])
	}
	base.IntField(f, 19, &p.FilterKeys)
	base.IntField(f, 20, &p.FilterBlockBytes)
	base.IntField(f, 21, &p.ValueBytes)
	references := []byte(p.References)
	if f.Bytes(22, &references); string(references) != string(p.References) {
		p.References = References(references)
	}
	base.IntField(f, 23, &p.DataKey)
	base.IntField(f, base.Ignorable, &p.SquaredBytes)
}

func (p *Properties) parse(b block) error {
	if b.kind == version1PropertiesBlock {
		b.payload = base.UpgradeProperties(b.payload)
	}
	err := base.ParseFields(b.payload, "a table's properties", p.Fields)
	if err == nil && !p.Format.Valid() {
		return base.ErrMalformed
	}
	return err
}

func appendBlock(dst []byte, id base.Identity, cipher *base.Cipher, offset int64, kind BlockKind, codec byte, payload []byte) []byte {
	start := len(dst)
	dst = append(dst, 0, 0, 0, 0, byte(kind)<<4|codec)
	dst = binary.AppendUvarint(dst, uint64(len(payload)+cipher.Overhead()))
	dst = cipher.Seal(dst, offset, dst[start+blockKindOffset:][:1], payload)
	binary.LittleEndian.PutUint32(dst[start:], id.Checksum(offset, dst[start+blockKindOffset:]))
	return dst
}

type block struct {
	kind    BlockKind
	codec   byte
	payload []byte
	size    int // on disk
}

// frameBlock finds the block at the start of src, and does not check it.
func frameBlock(src []byte) (b block, ok bool) {
	const lengthOffset = blockKindOffset + 1
	if len(src) <= lengthOffset {
		return b, false
	}
	length, n := binary.Uvarint(src[lengthOffset:])
	if n <= 0 || length > uint64(len(src)-lengthOffset-n) {
		return b, false
	}
	size := lengthOffset + n + int(length)
	return block{BlockKind(src[blockKindOffset] >> 4), src[blockKindOffset] & 0xf, src[lengthOffset+n : size], size}, true
}

// parseBlock checks the block at the start of src, which is from the given offset.
func parseBlock(src []byte, id base.Identity, offset int64) (b block, ok bool) {
	b, ok = frameBlock(src)
	return b, ok && binary.LittleEndian.Uint32(src) == id.Checksum(offset, src[blockKindOffset:b.size])
}

// decrypt replaces the payload of a block whose checksum has passed, where it lies.
func (b *block) decrypt(cipher *base.Cipher, offset int64) (ok bool) {
	b.payload, ok = cipher.Open(b.payload, offset, []byte{byte(b.kind)<<4 | b.codec}, b.payload)
	return ok
}

func resize(buffer *[]byte, n int) []byte {
	if cap(*buffer) < n {
		*buffer = slices.Grow([]byte(nil), max(n, ordinaryBlockBytes))
	}
	return (*buffer)[:n]
}
