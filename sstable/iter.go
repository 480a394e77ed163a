package sstable

import (
	"bytes"
	"math"
	"slices"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cpu"
	"github.com/siftkv/sift/internal/base/fence"
	"github.com/siftkv/sift/internal/base/vfs"
)

// Iter walks a range of a table in one direction. Its zero value is ready for Seek. Other
// goroutines may read the table for it until the next Seek.
type Iter struct {
	Buffers
	// BlocksRead counts data blocks, until the caller resets it.
	BlocksRead int64

	table    *Reader
	keys     base.Range
	backward bool
	done     bool
	err      error

	// The next block to read, which may lie just past its segment's end.
	directory      *directory // nil until the first Next
	index          *index     // of the segment; nil after the last
	segment, block int

	scanned    int64 // bytes since Seek
	prefetched int64 // of those to come, how many the operating system has been told of

	// For a long walk.
	current, planned part   // the one being read, and the first that no job has
	jobs             []*job // in the walk's order
}

// Seek starts a walk, or with a nil table ends one. The range must stay unchanged until then.
func (it *Iter) Seek(table *Reader, keys base.Range, backward bool) {
	for len(it.jobs) > 0 {
		it.endJob()
	}
	if table == nil && it.table != nil {
		it.forget()
	}
	it.table, it.keys, it.backward, it.done, it.err = table, keys, backward, false, nil
	it.directory, it.index, it.scanned, it.prefetched = nil, nil, 0, 0
	it.current, it.planned = part{segment: math.MinInt}, part{segment: math.MinInt}
}

// Continue is Seek for a later table of the same walk.
func (it *Iter) Continue(table *Reader, keys base.Range) {
	scanned := it.scanned
	it.Seek(table, keys, it.backward)
	it.scanned = scanned
}

// Next returns the next records in the walk's order, or none at its end. They are valid until
// the next call, and lie in the iterator's own memory: writing to them harms no other read.
func (it *Iter) Next() (records []base.Record, err error) {
	for len(records) == 0 && !it.done && it.err == nil {
		first := it.directory == nil
		if first {
			it.err = it.position()
		} else if it.block < 0 || it.block >= it.index.blocks() {
			it.err = it.enter(it.segment + it.step())
		}
		if it.index == nil {
			it.done = true
			break
		}
		records, it.err = it.read()
		records = it.clip(records, first)
	}
	return records, it.err
}

func (it *Iter) step() int {
	if it.backward {
		return -1
	}
	return 1
}

func (it *Iter) position() (err error) {
	if it.directory, err = it.table.directory(); err != nil {
		return err
	}
	from := it.keys.Start
	if it.backward {
		if from = it.keys.End; len(from) == 0 {
			return it.enter(len(it.directory.segments) - 1)
		}
	}
	if err = it.enter(it.directory.fences.Rank(from)); it.index != nil {
		it.block = it.index.fences.Rank(from)
	}
	return err
}

// enter moves to the near end of a segment.
func (it *Iter) enter(segment int) (err error) {
	it.segment, it.block, it.index = segment, 0, nil
	if segment < 0 || segment >= len(it.directory.segments) {
		return nil
	}
	s := &it.directory.segments[segment]
	if it.index, err = it.table.index(s, &it.Buffers); err != nil {
		return err
	}
	if it.backward {
		it.block = it.index.blocks() - 1
	}
	if it.scanned < longScanBytes && it.table.cachesData(&it.Buffers) && s.all.Load() == nil {
		it.table.noteMiss(s, it.index)
	}
	return nil
}

// farthest returns the last of the intervals between fences that the range reaches, in the walk's direction.
func (it *Iter) farthest(fences *fence.List) int {
	switch {
	case it.backward:
		return fences.Rank(it.keys.Start)
	case len(it.keys.End) > 0:
		return fences.Rank(it.keys.End)
	}
	return fences.Len()
}

// pastEnd reports whether the next block lies outside the range.
func (it *Iter) pastEnd() bool {
	return (it.segment-it.farthest(&it.directory.fences))*it.step() > 0 || (it.block-it.farthest(&it.index.fences))*it.step() > 0
}

// read returns the next records in ascending order: from a job, the cache or the file.
func (it *Iter) read() ([]base.Record, error) {
	r, s := it.table, &it.directory.segments[it.segment]
	at := it.index.extent(it.block, it.block)
	if at.size > ordinaryBlockBytes && it.scanned > 0 && it.pastEnd() {
		it.done = true
		return nil, nil
	}
	var all *recordSet
	if it.cached() && r.cache != nil { // Merges have goroutines of their own.
		if it.scanned >= longScanBytes {
			if j := it.readAhead(s); j != nil {
				it.pass(j.at, j.count, j.hit)
				return j.records, nil
			}
		}
		all = s.all.Load()
	}
	if all == nil {
		it.prepare(at)
		if err := it.load(r, at, 1, it.index.dictionary); err != nil {
			return nil, err
		}
	} else if it.prepareCached(all); !it.copyCached(all, it.block, 1) {
		return nil, r.corrupt(at.offset, "malformed data block")
	}
	it.pass(at, 1, all != nil)
	return it.records, nil
}

// pass moves past some blocks, and keeps the operating system about as far ahead as the walk has come.
func (it *Iter) pass(at extent, blocks int, hit bool) {
	if hit {
		it.Hits += int64(blocks)
	} else if it.cached() {
		it.Misses += int64(blocks)
	}
	if window := min(it.scanned, maxReadAheadBytes); !hit && it.scanned > shortScanBytes && it.prefetched <= window/2 {
		it.prefetch(it.beyond(at, it.prefetched, window-it.prefetched))
		it.prefetched = window
	}
	it.scanned, it.prefetched = it.scanned+at.size, max(it.prefetched-at.size, 0)
	it.block += blocks * it.step()
	it.BlocksRead += int64(blocks)
}

// prepare brings a block near. A walk that is still short takes a cold file in a few growing
// requests, since one costs as much as tens of kilobytes.
func (it *Iter) prepare(at extent) {
	const firstBytes, maxBytes = 4 << 10, 64 << 10
	switch file, ok := it.table.file.(vfs.ColdFile); {
	case !ok || !file.Cold():
		it.prefetch(it.following(at))
	case it.prefetched < at.size:
		it.prefetched = min(max(3*it.scanned, firstBytes), maxBytes)
		next := it.beyond(at, 0, it.prefetched)
		file.Fetch(next.offset, next.size)
	}
}

func (it *Iter) prefetch(at extent) { it.table.file.Prefetch(at.offset, at.size) }

func (it *Iter) prepareCached(all *recordSet) {
	start, end := all.blocks[it.block], all.blocks[it.block+1]
	next, size := it.following(extent{int64(start), int64(end - start)}), int64(len(all.entries))
	cpu.Prefetch(all.entries[min(next.offset, size):min(next.offset+next.size, size)])
}

// following returns the bytes for the processor to start fetching while a block is decoded.
func (it *Iter) following(at extent) extent {
	const minAheadBytes = 2 << 10
	ahead, size := max(at.size, minAheadBytes), min(at.size, cpu.MaxPrefetchBytes)
	if it.scanned == 0 {
		ahead, size = 0, min(ahead+size, cpu.MaxPrefetchBytes)
	}
	return it.beyond(at, ahead, size)
}

// beyond returns n bytes, some way on from where the walk enters a block.
func (it *Iter) beyond(at extent, ahead, n int64) extent {
	start := at.offset + ahead
	if it.backward {
		start = at.offset + at.size - ahead - n
	}
	return extent{max(start, 0), max(n+min(start, 0), 0)}
}

// clip drops the records outside the range and puts the rest in the walk's order. Only
// the first block can reach past the near bound.
func (it *Iter) clip(records []base.Record, first bool) []base.Record {
	if (first || it.backward) && len(it.keys.Start) > 0 {
		for len(records) > 0 && bytes.Compare(records[0].Key, it.keys.Start) < 0 {
			records, it.done = records[1:], it.backward
		}
	}
	if first || !it.backward {
		for len(records) > 0 && !it.keys.EndsAfter(records[len(records)-1].Key) {
			records, it.done = records[:len(records)-1], it.done || !it.backward
		}
	}
	if it.backward {
		slices.Reverse(records)
	}
	return records
}
