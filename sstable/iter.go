package sstable

import (
	"bytes"
	"slices"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/cache"
)

const (
	firstReadAheadBytes = 4 << 10
	// Up to here the processor's cache is the one to fill. After it, the operating system's.
	shortScanBytes    = 16 << 10
	maxReadAheadBytes = 1 << 20
)

// Iter walks a range of a table in one direction, a block at a time. Its zero value is
// ready for Seek.
type Iter struct {
	Buffers
	// BlocksRead counts data blocks, until the caller resets it.
	BlocksRead int64

	table    *Reader
	keys     base.Range
	backward bool
	done     bool

	directory *directory // nil until the first Next
	index     *index     // of the segment
	segment   int
	block     int

	scanned int64 // bytes since Seek
	ahead   int64 // of those to come, how many have been prefetched
	decoder decoder
}

// Seek starts a walk. The range must stay unchanged until it ends.
func (it *Iter) Seek(table *Reader, keys base.Range, backward bool) {
	it.table, it.keys, it.backward = table, keys, backward
	it.done, it.directory, it.index, it.scanned, it.ahead = false, nil, nil, 0, 0
}

// Continue is Seek for a later table of the same walk. It passes the cache by, or a long
// scan would leave a block of every table there.
func (it *Iter) Continue(table *Reader, keys base.Range) {
	it.Seek(table, keys, it.backward)
	it.scanned = 1
}

// Next returns the next records in the walk's order, or none at its end. They are valid
// until the next call.
func (it *Iter) Next() ([]base.Record, error) {
	for !it.done {
		first := it.directory == nil
		move := it.advance
		if first {
			move = it.position
		}
		if err := move(); err != nil || it.done {
			return nil, err
		}
		records, err := it.read()
		if err != nil {
			return nil, err
		}
		if records = it.clip(records, first); len(records) > 0 {
			return records, nil
		}
	}
	return nil, nil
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
	if err = it.enter(it.directory.fences.Rank(from)); err == nil && !it.done {
		it.block = it.index.fences.Rank(from)
	}
	return err
}

func (it *Iter) advance() error {
	step := 1
	if it.backward {
		step = -1
	}
	if it.block += step; it.block >= 0 && it.block < it.index.blocks() {
		return nil
	}
	return it.enter(it.segment + step)
}

// enter moves to the near end of a segment.
func (it *Iter) enter(segment int) (err error) {
	if it.done = segment < 0 || segment >= len(it.directory.segments); it.done {
		return nil
	}
	it.segment, it.block = segment, 0
	if it.index, err = it.table.index(&it.directory.segments[segment], &it.Buffers); err == nil && it.backward {
		it.block = it.index.blocks() - 1
	}
	return err
}

func (it *Iter) read() ([]base.Record, error) {
	at := it.directory.segments[it.segment].extent(it.index, it.block)
	// Only the first block goes through the cache: the rest lie in order, so reading ahead is quicker.
	var hint cache.Hint
	if it.scanned == 0 {
		hint = it.index.cached.For(it.block)
	} else {
		it.readAhead(at)
	}
	it.scanned += at.size
	it.BlocksRead++
	contents, err := it.table.data(at, &it.Buffers, hint)
	if err != nil {
		return nil, err
	}
	records, ok := it.decoder.decode(contents)
	if !ok {
		return nil, it.table.corrupt(at.offset, "malformed data block")
	}
	return records, nil
}

// readAhead keeps about as much prefetched as has been scanned, up to a bound.
func (it *Iter) readAhead(at extent) {
	it.ahead = max(it.ahead-at.size, 0)
	window := int64(firstReadAheadBytes)
	if it.scanned > shortScanBytes {
		window = min(2*it.scanned, maxReadAheadBytes)
	}
	if it.ahead > window/2 {
		return
	}
	start, end := at.offset+it.ahead, at.offset+window
	if it.backward {
		start, end = max(at.offset+at.size-window, 0), at.offset+at.size-it.ahead
	}
	if end = min(end, it.table.file.Size()); start < end {
		it.table.file.Prefetch(start, end-start)
	}
	it.ahead = window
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
