package sstable

import (
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cpu"
	"github.com/siftkv/sift/internal/base/fence"
)

// How a walk reads changes with the bytes that it has scanned, since a long one is likely to go on.
const (
	cpuReadAheadBytes = 2 << 10
	// From here on, the operating system is asked to read ahead.
	shortScanBytes    = 16 << 10
	maxReadAheadBytes = 1 << 20
	// From here on, other processors share the work.
	longScanBytes = 256 << 10
)

// long says that the walk has earned the work of other processors. Merges have theirs already.
func (it *Iter) long() bool { return it.scanned >= longScanBytes && it.cached() && !it.failed }

// unpackAhead unpacks a segment that is about to be read whole, and starts on the next ones.
func (it *Iter) unpackAhead(s *segment) {
	const ahead = 2
	after := it.segmentsAfter()
	for i := range min(ahead, after) {
		if next := &it.directory.segments[it.segment+(i+1)*it.step()]; next.unpacked.Load() == nil && it.table.unpackable(next) {
			it.table.startUnpacking(next)
		}
	}
	if it.unpacked == nil && after >= 0 {
		it.unpacked = it.table.unpack(s)
	}
}

// sendAhead gives the next blocks to the pipeline, unless they are better read in turn.
func (it *Iter) sendAhead() bool {
	s, left := &it.directory.segments[it.segment], it.blocksLeft()
	if left <= 0 {
		it.index = nil
		return false
	}
	at, blocks := s.stretch(it.index, it.block, it.step(), left, min(it.scanned/16, maxStretchBytes))
	// A walk may end at any time, so it stays ahead by a part of what it has read.
	if it.pipeline.pendingBytes+at.size > it.scanned/3 ||
		!it.pipeline.start(it.table, it.place, at, blocks, s.expansion(it.index), it.index.dictionary) {
		return false
	}
	if it.table.unpackable(s) {
		it.table.startUnpacking(s)
	}
	it.pass(at, blocks)
	it.Misses += int64(blocks)
	return true
}

// retry goes back to a stretch that failed. Reading it in turn yields every record before the fault.
func (it *Iter) retry(from place) []base.Record {
	it.pipeline.drain()
	it.failed = true
	it.err = it.enter(from.segment)
	it.block = from.block
	return it.read()
}

// farthest returns the last of the parts between fences that the range reaches, in the walk's direction.
func (it *Iter) farthest(fences *fence.List) int {
	switch {
	case it.backward:
		return fences.Rank(it.keys.Start)
	case len(it.keys.End) > 0:
		return fences.Rank(it.keys.End)
	}
	return fences.Len()
}

// segmentsAfter returns how many segments after this one the range reaches, or -1 if it ends before.
func (it *Iter) segmentsAfter() int {
	return max((it.farthest(&it.directory.fences)-it.segment)*it.step(), -1)
}

// blocksLeft returns how many more of the segment's blocks the range reaches.
func (it *Iter) blocksLeft() int {
	if it.segmentsAfter() < 0 {
		return 0
	}
	return (it.farthest(&it.index.fences)-it.block)*it.step() + 1
}

// following returns the bytes to start fetching from memory while a block is decoded.
func (it *Iter) following(at extent) extent {
	ahead, size := max(at.size, cpuReadAheadBytes), min(at.size, cpu.MaxPrefetchBytes)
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

func (it *Iter) prefetch(at extent) { it.table.file.Prefetch(at.offset, at.size) }

// pass moves past some blocks, and keeps the operating system about as far ahead as the walk has come.
func (it *Iter) pass(at extent, blocks int) {
	window := min(2*it.scanned, maxReadAheadBytes)
	if it.scanned > shortScanBytes && it.ahead <= window/2 {
		it.prefetch(it.beyond(at, it.ahead, window-it.ahead))
		it.ahead = window
	}
	it.scanned, it.ahead = it.scanned+at.size, max(it.ahead-at.size, 0)
	it.block += blocks * it.step()
	it.BlocksRead += int64(blocks)
}
