package sstable

import (
	"bytes"
	"slices"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cache"
	"github.com/siftkv/sift/internal/base/cpu"
)

// place is a block of a table.
type place struct{ segment, block int }

// Iter walks a range of a table in one direction. Its zero value is ready for Seek. Other
// goroutines may read the table for it until the next Seek.
type Iter struct {
	Buffers
	// BlocksRead counts data blocks, until the caller resets it.
	BlocksRead int64

	table    *Reader
	keys     base.Range
	backward bool
	done     bool  // every record has been returned
	failed   bool  // a stretch has, so the rest is read in turn
	err      error // to return once the records before it have been

	// The next block to read, which may lie just past its segment's end.
	directory *directory // nil until the first Next
	index     *index     // of the segment; nil after the last
	unpacked  *unpacked  // the segment, if it is
	place

	scanned  int64 // bytes since Seek
	ahead    int64 // of those to come, how many the operating system has been told of
	decoder  decoder
	pipeline pipeline
}

// Seek starts a walk, or with a nil table ends one. The range must stay unchanged until then.
func (it *Iter) Seek(table *Reader, keys base.Range, backward bool) {
	it.pipeline.finish()
	it.pipeline.drain()
	if table == nil && it.table != nil {
		it.decoder.forget()
	}
	it.table, it.keys, it.backward, it.done, it.failed, it.err = table, keys, backward, false, false, nil
	it.directory, it.index, it.unpacked, it.scanned, it.ahead = nil, nil, nil, 0, 0
}

// Continue is Seek for a later table of the same walk.
func (it *Iter) Continue(table *Reader, keys base.Range) {
	scanned := it.scanned
	it.Seek(table, keys, it.backward)
	it.scanned = scanned
}

// Next returns the next records in the walk's order, or none at its end. They are valid
// until the next call.
func (it *Iter) Next() ([]base.Record, error) {
	for !it.done {
		first := it.directory == nil
		if first {
			it.err = it.position()
		}
		records := it.read()
		if len(records) == 0 {
			return nil, it.err
		}
		if records = it.clip(records, first); len(records) > 0 {
			return records, nil
		}
	}
	return nil, nil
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

// ready reports whether there is a next block.
func (it *Iter) ready() bool {
	if it.index != nil && (it.block < 0 || it.block >= it.index.blocks()) {
		it.err = it.enter(it.segment + it.step())
	}
	return it.index != nil
}

// enter moves to the near end of a segment.
func (it *Iter) enter(segment int) (err error) {
	it.segment, it.block, it.index, it.unpacked = segment, 0, nil, nil
	if segment < 0 || segment >= len(it.directory.segments) {
		return nil
	}
	s := &it.directory.segments[segment]
	s.prefetchForSeek()
	if it.index, err = it.table.index(s, &it.Buffers); err != nil {
		return err
	}
	if it.backward {
		it.block = it.index.blocks() - 1
	}
	if it.cached() {
		if it.unpacked = s.unpacked.Load(); it.long() {
			it.unpackAhead(s)
		}
	}
	return nil
}

// read returns the next records in ascending order, or none at the end or an error.
func (it *Iter) read() []base.Record {
	it.pipeline.finish()
	for it.long() && !it.pipeline.full() && it.ready() && it.unpacked == nil && it.sendAhead() {
	}
	var records []base.Record
	var err error
	switch {
	case it.pipeline.pending > 0:
		var from place
		if records, from = it.pipeline.take(); len(records) == 0 {
			return it.retry(from)
		}
	case !it.ready():
	case it.unpacked != nil:
		records = it.readUnpacked()
	default:
		records, err = it.readBlock()
	}
	if err != nil {
		it.index, it.err = nil, err
	}
	return records
}

func (it *Iter) readUnpacked() []base.Record {
	u := it.unpacked
	at := extent{int64(u.blocks[it.block]), int64(u.blocks[it.block+1] - u.blocks[it.block])}
	next := it.following(at)
	cpu.Prefetch(u.entries[min(next.offset, int64(len(u.entries))):min(next.offset+next.size, int64(len(u.entries)))])
	contents := u.entries[at.offset:][:at.size]
	it.scanned += at.size
	it.block += it.step()
	it.BlocksRead++
	it.Hits++
	records, _ := it.decoder.decode(contents) // They were sound when they were unpacked.
	return records
}

func (it *Iter) readBlock() ([]base.Record, error) {
	s := &it.directory.segments[it.segment]
	at := s.extent(it.index, it.block)
	if at.size > ordinaryBlockBytes && it.scanned > 0 && it.blocksLeft() <= 0 {
		return nil, nil
	}
	// Only the first block goes through the block cache: the rest lie in order, so reading ahead is quicker.
	var hint cache.Hint
	if it.scanned == 0 {
		hint = it.index.cached.For(it.block)
	}
	it.prefetch(it.following(at))
	it.pass(at, 1)
	contents, err := it.table.data(s, it.index, at, &it.Buffers, hint)
	if err != nil {
		return nil, err
	}
	records, ok := it.decoder.decode(contents)
	if !ok {
		return nil, it.table.corrupt(at.offset, "malformed data block")
	}
	return records, nil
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
