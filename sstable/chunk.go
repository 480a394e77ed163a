package sstable

import (
	"unsafe"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cpu"
)

// chunk reads neighbouring data blocks with one copy from the file or the cache. Its records are
// valid until it next reads.
type chunk struct {
	stored []byte
	unread []byte // the end of stored, during a walk
	expander
	decoder
}

const (
	recordBytes = int64(unsafe.Sizeof(base.Record{}))
	// maxChunkBytes keeps what a walk has copied within the processor's cache.
	maxChunkBytes = 64 << 10
)

func (c *chunk) reset() {
	c.contents, c.usedBytes = c.contents[:0], 0
	c.records, c.keys, c.keyBytes = c.records[:0], c.keys[:0], 0
}

// load reads so many blocks from the file.
func (c *chunk) load(r *Reader, at extent, blocks int, dictionary []byte) error {
	cpu.Prefetch(dictionary)
	stored, err := r.read(at.offset, at.size, &c.stored)
	if err == nil {
		_, _, err = c.open(r, stored, at.offset, blocks, dictionary)
	}
	return err
}

// walk is load for each of a segment's blocks in turn. It copies many from the file at once.
func (c *chunk) walk(r *Reader, x *index, i int) (b block, contents []byte, err error) {
	at := x.extent(i, i)
	if i == 0 || at.size > int64(len(c.unread)) {
		c.unread, err = r.read(at.offset, max(at.size, min(x.extent(i, x.blocks()-1).size, maxChunkBytes)), &c.stored)
	}
	if err != nil {
		return b, nil, err
	}
	stored := c.unread[:max(at.size, 0)]
	c.unread = c.unread[len(stored):]
	return c.open(r, stored, at.offset, 1, x.dictionary)
}

// open checks and decodes the blocks that make up stored, and returns the last.
func (c *chunk) open(r *Reader, stored []byte, offset int64, blocks int, dictionary []byte) (b block, contents []byte, err error) {
	c.reset()
	for range blocks {
		if b, err = r.openBlock(DataBlock, stored, offset); err != nil {
			return b, nil, err
		}
		keyBytes, ok := c.keyBytes, false
		if contents, ok = c.expand(&b, dictionary); !ok || !c.add(contents) || !c.spend(c.keyBytes-keyBytes) {
			return b, nil, r.corrupt(offset, "malformed data block")
		}
		stored, offset = stored[b.size:], offset+int64(b.size)
	}
	if len(stored) > 0 {
		err = r.corrupt(offset, "block checksum mismatch")
	}
	return b, contents, err
}

// copyCached is load for a segment that is in the cache.
func (c *chunk) copyCached(all *recordSet, first, blocks int) bool {
	offsets := all.blocks[first:][:blocks+1]
	c.stored = append(c.stored[:0], all.entries[offsets[0]:offsets[blocks]]...)
	c.reset()
	for i := range blocks {
		if !c.add(c.stored[offsets[i]-offsets[0] : offsets[i+1]-offsets[0]]) {
			return false
		}
	}
	return true
}

// size returns the memory that the chunk keeps for its next load.
func (c *chunk) size() int64 {
	return int64(cap(c.stored)+cap(c.contents)+cap(c.keys)) + int64(cap(c.records))*recordBytes
}
