package sstable

import (
	"bytes"
	"math/bits"
	"sync/atomic"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cpu"
)

// recordSet is some or all of a segment's records, checked and decompressed, with a hash table
// that finds them. Its size is fixed. One goroutine may add to it while others read with no lock.
type recordSet struct {
	entries    []byte   // as in data blocks, but with whole keys
	slots      []uint32 // an entry's offset plus one, under some bits of its key's hash
	offsetMask uint32
	blocks     []uint32 // for a whole segment: where each block's entries start, and then where the last ends

	// For the goroutine that adds.
	count, usedBytes int
	refused          int // records that there was no room for
}

const usualEntryBytes = 256

func slotsFor(records int) int { return records + records/2 + 1 }

func newRecordSet(records, entryBytes int) *recordSet {
	return &recordSet{
		entries: make([]byte, entryBytes), slots: make([]uint32, slotsFor(records)),
		offsetMask: 1<<bits.Len(uint(entryBytes)) - 1,
	}
}

// grown returns a larger set with the same records.
func (s *recordSet) grown(records, entryBytes int) *recordSet {
	grown := newRecordSet(records, entryBytes)
	var r base.Record
	for rest := s.entries[:s.usedBytes]; len(rest) > 0; grown.add(&r) {
		rest = rest[1+r.Parse(rest[1:]):]
	}
	return grown
}

func (s *recordSet) bytes() int64 { return int64(len(s.entries) + 4*(len(s.slots)+cap(s.blocks))) }

// home returns the slot at which the search for a hash starts, and the bits that its slot has.
func (s *recordSet) home(h filter.Hash) (slot int, tag uint32) {
	i, _ := bits.Mul64(uint64(h), uint64(len(s.slots)))
	return int(i), uint32(h) &^ s.offsetMask
}

func (s *recordSet) after(slot int) int {
	if slot+1 == len(s.slots) {
		return 0
	}
	return slot + 1
}

// add reports false if there is no room for the record.
func (s *recordSet) add(r *base.Record) bool {
	start := s.usedBytes
	if len(r.Key)+len(r.Value) > len(s.entries)-start || slotsFor(s.count+1) > len(s.slots) {
		return false
	}
	entry := r.Append(append(s.entries[start:start], 0), 0)
	if len(entry) > len(s.entries)-start {
		return false // Only its header did not fit.
	}
	s.count, s.usedBytes = s.count+1, start+len(entry)
	slot, tag := s.home(filter.Sum(r.Key))
	for s.slots[slot] != 0 {
		slot = s.after(slot)
	}
	atomic.StoreUint32(&s.slots[slot], tag|uint32(start+1))
	return true
}

// candidate returns the first entry from a slot on that may be the tagged key's, and its slot. It
// starts loading as much as a usual entry takes, rather than wait for one line after another.
func (s *recordSet) candidate(slot int, tag uint32) (entry []byte, at int) {
	for ; ; slot = s.after(slot) {
		switch held := atomic.LoadUint32(&s.slots[slot]); {
		case held == 0:
			return nil, slot
		case held&^s.offsetMask == tag:
			entry = s.entries[held&s.offsetMask-1:]
			cpu.Prefetch(entry[:min(len(entry), usualEntryBytes)])
			return entry, slot
		}
	}
}

func (s *recordSet) get(key []byte, h filter.Hash, r *base.Record) bool {
	slot, tag := s.home(h)
	for entry, slot := s.candidate(slot, tag); entry != nil; entry, slot = s.candidate(s.after(slot), tag) {
		if r.Parse(entry[1:]); bytes.Equal(r.Key, key) {
			return true
		}
	}
	return false
}
