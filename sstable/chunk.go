package sstable

import (
	"unsafe"

	"github.com/siftkv/sift/internal/base"
)

// chunk reads neighbouring data blocks with one copy from the file.
type chunk struct {
	stored []byte
	blocks []loadedBlock
	expander
	decoder
}

// loadedBlock is one of a chunk's blocks.
type loadedBlock struct {
	extent
	distance   uint64
	contents   []byte
	recordsEnd int // among the chunk's
}

const recordBytes = int64(unsafe.Sizeof(base.Record{}))

// Bounds on a chunk for load, unless it is one block. They keep it within the processor's cache.
const (
	maxChunkBytes  = 64 << 10 // as stored
	maxChunkBlocks = 64
)

// load returns the blocks' records, which are valid until its next call.
func (c *chunk) load(r *Reader, at extent, dictionary []byte) ([]base.Record, error) {
	c.expander.reset()
	c.decoder.reset()
	c.blocks = c.blocks[:0]
	stored, err := r.read(at.offset, at.size, &c.stored)
	if err != nil {
		return nil, err
	}
	for offset := at.offset; len(stored) > 0; {
		b, err := r.openBlock(DataBlock, stored, offset)
		if err != nil {
			return nil, err
		}
		keyBytes := c.keyBytes
		contents, ok := c.expand(&b, dictionary)
		if !ok || !c.add(contents) || !c.spend(c.keyBytes-keyBytes) {
			return nil, r.corrupt(offset, "malformed data block")
		}
		c.blocks = append(c.blocks, loadedBlock{extent{offset, int64(b.size)}, b.distance(), contents, len(c.records)})
		stored, offset = stored[b.size:], offset+int64(b.size)
	}
	return c.records, nil
}

// size returns the memory that the chunk keeps for its next load.
func (c *chunk) size() int64 {
	return int64(cap(c.stored)+cap(c.contents)+cap(c.keys)) + int64(cap(c.records))*recordBytes
}

// chunk returns where the chunk that starts at a block lies, and how many blocks it has.
func (s *segment) chunk(x *index, first int) (at extent, blocks int) {
	at = s.extent(x, first)
	for blocks = 1; blocks < min(x.blocks()-first, maxChunkBlocks); blocks++ {
		next := s.extent(x, first+blocks)
		if at.size+next.size > maxChunkBytes {
			break
		}
		at.size += next.size
	}
	return at, blocks
}
