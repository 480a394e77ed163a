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
	if err := c.read(r, at, dictionary, at.size > maxChunkBytes); err != nil {
		return nil, err
	}
	return c.records, nil
}

func (c *chunk) read(r *Reader, at extent, dictionary []byte, oneBlock bool) error {
	c.expander.reset()
	c.decoder.reset()
	c.blocks = c.blocks[:0]
	if oneBlock {
		b, err := r.readBlock(DataBlock, at.offset, at.size, &c.stored)
		if err != nil {
			return err
		}
		return c.addBlock(r, &b, at.offset, dictionary)
	}
	stored, err := r.read(at.offset, at.size, &c.stored)
	for offset := at.offset; len(stored) > 0 && err == nil; {
		var b block
		if b, err = r.openBlock(stored, offset); err == nil {
			err = c.addBlock(r, &b, offset, dictionary)
		}
		stored, offset = stored[b.size:], offset+int64(b.size)
	}
	return err
}

func (c *chunk) addBlock(r *Reader, b *block, offset int64, dictionary []byte) error {
	keyBytes := c.keyBytes
	contents, ok := c.expand(b, dictionary)
	if !ok || b.kind != DataBlock || !c.add(contents) || !c.spend(c.keyBytes-keyBytes) {
		return r.corrupt(offset, "malformed data block")
	}
	c.blocks = append(c.blocks, loadedBlock{extent{offset, int64(b.size)}, b.distance(), contents, len(c.records)})
	return nil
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
