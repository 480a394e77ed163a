package sstable

import (
	"bytes"
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base/cache"
	"github.com/siftkv/sift/internal/base/fence"
)

// segment is a few thousand neighbouring keys. Its filter and index are kept in memory
// while the budget allows, and are otherwise read and checked for each use.
type segment struct {
	filter cache.Slot[filter.Block]
	all    cache.Slot[recordSet]
	hot    cache.Slot[recordSet] // some records, while all is empty
	index  cache.Slot[index]

	dataOffset, filterOffset int64
	filterSize, indexSize    uint32
	keys, entryBytes         uint32

	filling      sync.Mutex   // held to add to hot, and while all is being read
	readmissions atomic.Int32 // how many more records may enter hot on their first miss
	unreadable   atomic.Bool  // a try to read all has failed
	popularity   cache.Popularity
}

// index finds a segment's data blocks.
type index struct {
	dataOffset int64
	dataBytes  uint32
	dictionary []byte
	fences     fence.List // with the offsets of the blocks after them
}

const indexStructBytes = 320

func (x *index) blocks() int { return x.fences.Len() + 1 }

// extent is where some data blocks lie.
type extent struct{ offset, size int64 }

// extent returns where the blocks from first to last lie, both included.
func (x *index) extent(first, last int) extent {
	start, end := int64(0), int64(x.dataBytes)
	if first > 0 {
		start = int64(x.fences.Value(first - 1))
	}
	if last < x.fences.Len() {
		end = int64(x.fences.Value(last))
	}
	return extent{x.dataOffset + start, end - start}
}

// find returns where the one block lies that may hold key.
func (x *index) find(key []byte) extent {
	block := x.fences.Rank(key)
	return x.extent(block, block)
}

// Buffers is the memory that reads work in, for one goroutine to reuse.
type Buffers struct {
	// Uncached keeps these reads from using or filling the cache, indexes included.
	Uncached bool
	// SkipBlockCache does the same for data blocks alone.
	SkipBlockCache bool

	// Hits and Misses count the data blocks that were and were not cached, until the caller resets them.
	Hits, Misses int64

	chunk
	meta   []byte // the filter or index below, for one that is not cached
	filter filter.Block
	index  index
}

func (b *Buffers) cached() bool { return !b.Uncached && !b.SkipBlockCache }

// maxKeptBytes bounds the buffers that are kept for reuse, which a large value may have grown.
const maxKeptBytes = 4 << 20

// Trim lets go of large buffers.
func (b *Buffers) Trim() {
	if cap(b.stored)+cap(b.contents) > maxKeptBytes {
		b.stored, b.contents = nil, nil
	}
}

// prefetchMeta asks for a segment's filter and index in one request. Once a few segments have
// been wanted the rest soon will be, so it asks for them all.
func (r *Reader) prefetchMeta(s *segment) {
	const few, maxBytes = 3, 4 << 20
	start, n := s.filterOffset, int64(s.filterSize)+int64(s.indexSize)
	if r.filtersKept.Add(1) == few {
		start = r.loaded.Load().segments[0].filterOffset
		n = min(r.file.Size()-start, maxBytes)
	}
	r.file.Prefetch(start, n)
}

// loadFilter's result is valid until b next reads a filter or an index.
func (r *Reader) loadFilter(s *segment, b *Buffers) (*filter.Block, error) {
	size := int64(s.filterSize)
	keep := !b.Uncached && s.filter.Admits(r.cache, cache.Metadata, size, 1)
	if keep {
		r.prefetchMeta(s)
	}
	stored, err := r.readBlock(FilterBlock, s.filterOffset, size, &b.meta)
	if err != nil {
		return nil, err
	}
	loaded := &b.filter
	if keep {
		// The allocator aligns blocks of this size, so a probe touches only one processor cache line.
		loaded, stored.payload = new(filter.Block), bytes.Clone(stored.payload)
	}
	if *loaded, err = filter.ParseBlock(stored.payload); err != nil {
		return nil, r.corrupt(s.filterOffset, "malformed filter")
	}
	if keep {
		s.filter.Put(r.cache, cache.Metadata, loaded, int64(cap(stored.payload)))
	}
	return loaded, nil
}

func (r *Reader) mayContain(s *segment, h filter.Hash, b *Buffers) (bool, error) {
	loaded := s.filter.Load()
	if loaded == nil {
		if s.filterSize == 0 {
			return true, nil
		}
		var err error
		if loaded, err = r.loadFilter(s, b); err != nil {
			return true, err
		}
	}
	return loaded.MayContainHash(h), nil
}

// index's result is valid until b next reads a filter or an index.
func (r *Reader) index(s *segment, b *Buffers) (*index, error) {
	if loaded := s.index.Load(); loaded != nil {
		return loaded, nil
	}
	offset, size := s.filterOffset+int64(s.filterSize), int64(s.indexSize)
	stored, err := r.readBlock(IndexBlock, offset, size, &b.meta)
	if err != nil {
		return nil, err
	}
	loaded, keep := &b.index, !b.Uncached && s.index.Admits(r.cache, cache.Metadata, size, 1)
	if keep {
		loaded, stored.payload = new(index), bytes.Clone(stored.payload)
	}
	rest, ok := loaded.fences.Parse(stored.payload)
	if !ok || len(rest) < 4 || len(rest) > 4+maxDictionaryBytes {
		return nil, r.corrupt(offset, "malformed index")
	}
	loaded.dataOffset, loaded.dataBytes, loaded.dictionary = s.dataOffset, binary.LittleEndian.Uint32(rest), rest[4:]
	if keep {
		s.index.Put(r.cache, cache.Metadata, loaded, int64(cap(stored.payload))+indexStructBytes)
	}
	return loaded, nil
}
