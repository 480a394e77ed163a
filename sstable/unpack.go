package sstable

import (
	"bytes"
	"math/bits"
	"runtime"
	"sync/atomic"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cpu"
)

// unpacked is a whole segment in memory: checked, decompressed, and read in place with no lock.
// Segments are unpacked only if the memory budget could hold about the whole store, and only into
// memory that is spare. A larger store has the block cache instead.
type unpacked struct {
	entries []byte   // as in data blocks, but with whole keys
	slots   []uint32 // a hash table: an entry's offset plus one, under some bits of its key's hash
	offsets uint32   // a mask for a slot's offset
	blocks  []uint32 // where each block's entries start, and then where the last ends
}

// maxUnpackedBytes bounds how long a scan waits for one segment.
const maxUnpackedBytes = 64 << 20

func slotsFor(keys uint32) int64 { return int64(keys) + int64(keys)/2 + 1 }

func (s *segment) unpackedBytes() int64 {
	return int64(s.entryBytes) + 4*slotsFor(s.keys) + int64(s.indexSize)/3 // the last for blocks, which take 12 bytes there
}

// home returns the slot at which the search for a hash starts, and the bits that its slot has.
func (u *unpacked) home(h filter.Hash) (slot int, tag uint32) {
	i, _ := bits.Mul64(uint64(h), uint64(len(u.slots)))
	return int(i), uint32(h) &^ u.offsets
}

func (u *unpacked) after(slot int) int {
	if slot+1 == len(u.slots) {
		return 0
	}
	return slot + 1
}

func (u *unpacked) add(r *base.Record) {
	slot, tag := u.home(filter.Sum(r.Key))
	for u.slots[slot] != 0 {
		slot = u.after(slot)
	}
	u.slots[slot] = tag | uint32(len(u.entries)+1)
	u.entries = r.Append(append(u.entries, 0), 0)
}

// candidate returns the first entry from a slot on that may be the tagged key's, and its slot. It
// starts loading as much as an ordinary entry takes, rather than wait for one line after another.
func (u *unpacked) candidate(slot int, tag uint32) (entry []byte, at int) {
	for ; u.slots[slot] != 0; slot = u.after(slot) {
		if u.slots[slot]&^u.offsets == tag {
			entry = u.entries[u.slots[slot]&u.offsets-1:]
			cpu.Prefetch(entry[:min(len(entry), 256)])
			break
		}
	}
	return entry, slot
}

func (u *unpacked) get(key []byte, h filter.Hash, r *base.Record) bool {
	slot, tag := u.home(h)
	for entry, slot := u.candidate(slot, tag); entry != nil; entry, slot = u.candidate(u.after(slot), tag) {
		if r.Parse(entry[1:]); bytes.Equal(r.Key, key) {
			return true
		}
	}
	return false
}

// unpackable reports whether the budget has room for a segment that is not yet unpacked.
func (r *Reader) unpackable(s *segment) bool {
	return r.cache.Fits(r.loaded.Load().growth) && r.cache.Spares(s.unpackedBytes()) && !s.unsound.Load() &&
		s.entryBytes > 0 && s.entryBytes <= maxUnpackedBytes && s.keys <= s.entryBytes
}

// noteRead unpacks a segment in the background once reads of its blocks have cost a fair part of that.
func (r *Reader) noteRead(s *segment, x *index) {
	if int(s.reads.Add(1)) > 1+x.blocks()/16 && unpackers.Load() < maxUnpackers {
		r.startUnpacking(s)
	}
}

// unpackers counts the process's goroutines that are unpacking. Point reads leave them half the processors.
var (
	unpackers    atomic.Int32
	maxUnpackers = int32(max(runtime.GOMAXPROCS(0)/2, 1))
)

func (r *Reader) startUnpacking(s *segment) {
	if s.starting.CompareAndSwap(false, true) {
		unpackers.Add(1)
		r.unpackers.Go(func() {
			defer unpackers.Add(-1)
			r.unpack(s)
			s.starting.Store(false)
		})
	}
}

// unpack returns nil if there is no room, or on an error, which it leaves for a read to meet.
func (r *Reader) unpack(s *segment) *unpacked {
	s.unpacking.Lock()
	defer s.unpacking.Unlock()
	u := s.unpacked.Load()
	if u == nil && r.unpackable(s) {
		if u = r.readUnpacked(s); u == nil {
			s.unsound.Store(true)
		} else {
			s.unpacked.KeepSpare(r.cache, u, s.unpackedBytes(), len(u.blocks)-1, r.loaded.Load().growth)
		}
	}
	s.reads.Store(0)
	return u
}

func (r *Reader) readUnpacked(s *segment) *unpacked {
	x, err := r.index(s, new(Buffers))
	if err != nil {
		return nil
	}
	r.file.Prefetch(s.dataOffset, int64(x.dataBytes))
	u := &unpacked{
		entries: make([]byte, 0, s.entryBytes), slots: make([]uint32, slotsFor(s.keys)),
		offsets: 1<<bits.Len32(s.entryBytes) - 1, blocks: make([]uint32, 1, x.blocks()+1),
	}
	j := jobs.Get().(*job)
	defer j.release()
	keys := 0
	for done := 0; done < x.blocks(); done = len(u.blocks) - 1 {
		at, blocks := s.stretch(x, done, 1, x.blocks()-done, maxStretchBytes)
		records, err := j.load(r, at, x.dictionary)
		if keys += len(records); err != nil || len(j.blocks) != blocks || keys > int(s.keys) {
			return nil
		}
		next := 0
		for _, b := range j.blocks {
			for ; next < b.recordsEnd; next++ {
				if u.add(&records[next]); len(u.entries) > int(s.entryBytes) {
					return nil
				}
			}
			u.blocks = append(u.blocks, uint32(len(u.entries)))
		}
	}
	return u
}
