package sstable

import (
	"encoding/binary"

	"github.com/golang/snappy"

	"github.com/siftkv/sift/internal/base"
)

// Small blocks are quick to read, but records that resemble each other, as JSON does, compress
// badly in them. Such a block is compressed as if it followed its segment's dictionary, which is
// the start of the segment's first block. Its payload is then:
//
//	size     field
//	uvarint  how far before this block the segment's first one starts
//	uvarint  length of the contents
//	         the Snappy elements that follow those of the dictionary
const (
	codecNone       = 0
	codecSnappy     = 1
	codecDictionary = 2

	minDictionaryBytes = 256
	maxDictionaryBytes = 1024

	// Snappy's densest element is three bytes that stand for 64.
	maxSnappyRatio = 22
	maxDataBytes   = blockBytes + 3 + base.MaxRecordHeaderBytes + base.MaxKeyBytes + base.MaxValueBytes
)

// dictionaryOf returns the dictionary of the segment whose first block has these contents: about
// one record, since every block pays for compressing it again.
func dictionaryOf(contents []byte) []byte {
	if len(contents) == 0 {
		return nil
	}
	_, size := parseEntry(contents, new(base.Record))
	return contents[:min(max(size, minDictionaryBytes), maxDictionaryBytes, len(contents))]
}

// compressor compresses a segment's data blocks, with its dictionary while trials show that it pays.
type compressor struct {
	joined          []byte // the dictionary, then a block
	dictionaryBytes int
	used            bool // the dictionary, by any block
	blocks          int
	with, without   int // compressed sizes in recent trials

	encoded, payload []byte
}

const (
	firstTrials = 3
	trialEvery  = 64
)

// compress returns a block's payload. distance is 0 for the first block of a segment.
func (c *compressor) compress(contents []byte, distance uint32) (codec byte, payload []byte) {
	if c.blocks++; distance == 0 {
		c.joined = append(c.joined[:0], dictionaryOf(contents)...)
		c.dictionaryBytes, c.used, c.blocks, c.with, c.without = len(c.joined), false, 0, 0, 0
	}
	eligible := distance > 0 && len(contents) <= ordinaryBlockBytes
	trial := eligible && (c.blocks <= firstTrials || c.blocks%trialEvery == 0)
	if eligible && (trial || c.pays()) {
		codec, payload = codecDictionary, c.withDictionary(contents, distance)
	}
	if payload == nil || trial {
		plain := c.encode(contents)
		if trial {
			c.with, c.without = c.with*3/4+len(payload), c.without*3/4+len(plain)
		}
		if payload == nil || !c.pays() {
			codec, payload = codecSnappy, plain
		}
	}
	// A saving of under an eighth is not worth decompressing for.
	if len(payload) >= len(contents)-len(contents)/8 {
		return codecNone, contents
	}
	c.used = c.used || codec == codecDictionary
	return codec, payload
}

func (c *compressor) pays() bool { return c.with < c.without-c.without/16 }

// dictionary returns the segment's dictionary, if any of its blocks needs it.
func (c *compressor) dictionary() []byte {
	if !c.used {
		return nil
	}
	return c.joined[:c.dictionaryBytes]
}

func (c *compressor) encode(src []byte) []byte {
	return snappy.Encode(resize(&c.encoded, snappy.MaxEncodedLen(len(src))), src)
}

func (c *compressor) withDictionary(contents []byte, distance uint32) []byte {
	c.joined = append(c.joined[:c.dictionaryBytes], contents...)
	elements := c.encode(c.joined)
	_, n := binary.Uvarint(elements)
	elements, passed := skipElements(elements[n:], c.dictionaryBytes)
	c.payload = binary.AppendUvarint(binary.AppendUvarint(c.payload[:0], uint64(distance)), uint64(len(contents)))
	c.payload = append(appendLiteral(c.payload, c.joined[c.dictionaryBytes:passed]), elements...)
	return c.payload
}

// A Snappy element's first byte has its type in the low two bits, and its length above them.
const (
	literalElement   = 0
	shortCopyElement = 1
	oneByteLength    = 60 // in a literal, for a length that follows in one byte
	twoByteLength    = 61
)

// skipElements drops the Snappy elements that stand for the first n bytes, and returns how many
// bytes they do stand for. Their source must be under 64 KiB, which rules out the longer forms.
func skipElements(elements []byte, n int) (rest []byte, passed int) {
	for passed < n {
		upper := int(elements[0] >> 2)
		length, size := upper+1, 3
		switch kind := elements[0] & 3; {
		case kind == shortCopyElement:
			length, size = 4+upper&7, 2
		case kind != literalElement:
		case upper == oneByteLength:
			length = int(elements[1]) + 1
			size = 2 + length
		case upper == twoByteLength:
			length = int(binary.LittleEndian.Uint16(elements[1:])) + 1
			size = 3 + length
		default:
			size = 1 + length
		}
		elements, passed = elements[size:], passed+length
	}
	return elements, passed
}

// appendLiteral appends the Snappy element for p, which is under 64 KiB.
func appendLiteral(dst, p []byte) []byte {
	switch {
	case len(p) == 0:
	case len(p) <= oneByteLength:
		dst = append(dst, byte(len(p)-1)<<2)
	default:
		dst = binary.LittleEndian.AppendUint16(append(dst, twoByteLength<<2), uint16(len(p)-1))
	}
	return append(dst, p...)
}

// distance returns how far before a data block lies the one that its dictionary comes from, or 0
// if it needs none.
func (b *block) distance() uint64 {
	if b.codec != codecDictionary {
		return 0
	}
	distance, _ := binary.Uvarint(b.payload)
	return distance
}

// expander decompresses data blocks. Its results stay valid until its chunk is reset.
type expander struct {
	contents, joined []byte
	limitBytes       int64 // if set, a block fails once the results would pass it
	usedBytes        int64
}

func (e *expander) spend(bytes int) bool {
	e.usedBytes += int64(bytes)
	return e.limitBytes == 0 || e.usedBytes <= e.limitBytes
}

// expand returns a data block's contents.
func (e *expander) expand(b *block, dictionary []byte) ([]byte, bool) {
	src := b.payload
	switch b.codec {
	case codecSnappy:
		dictionary = nil
	case codecDictionary:
		distance, n := binary.Uvarint(src)
		length, m := binary.Uvarint(src[max(n, 0):])
		if distance == 0 || m <= 0 || length > ordinaryBlockBytes || len(dictionary) == 0 {
			return nil, false
		}
		e.joined = binary.AppendUvarint(e.joined[:0], length+uint64(len(dictionary)))
		e.joined = append(appendLiteral(e.joined, dictionary), src[n+m:]...)
		src = e.joined
	default:
		return src, b.codec == codecNone
	}
	// Decode would allocate whatever the length claims.
	n, err := snappy.DecodedLen(src)
	if err != nil || n/maxSnappyRatio > len(src) || n > maxDataBytes || !e.spend(n) {
		return nil, false
	}
	contents, err := snappy.Decode(e.reserve(n), src)
	if err != nil {
		return nil, false
	}
	return contents[len(dictionary):], true
}

// reserve returns n more bytes. If they need a new buffer, earlier results keep the old one.
func (e *expander) reserve(n int) []byte {
	start := len(e.contents)
	if n > cap(e.contents)-start {
		e.contents, start = make([]byte, 0, max(n+n/8, 2*start, ordinaryBlockBytes)), 0
	}
	e.contents = e.contents[:start+n]
	return e.contents[start:]
}
