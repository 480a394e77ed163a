package memtable

import (
	"math"

	"github.com/google/btree"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cpu"
)

// deletedRange is ordered by its end, so that one descent finds the range that may hold a key.
type deletedRange struct {
	endHead uint64
	base.Range
}

func newDeletedRange(r base.Range) deletedRange {
	if len(r.End) == 0 {
		return deletedRange{math.MaxUint64, r}
	}
	return deletedRange{base.Head(r.End), r}
}

func (a deletedRange) endsBefore(b deletedRange) bool {
	if a.endHead != b.endHead {
		return a.endHead < b.endHead
	}
	return len(a.End) > 0 && b.EndsAfter(a.End)
}

// deleteRange removes the records in r, and hides older data there. It keeps r.
func (m *Memtable) deleteRange(r base.Range) {
	m.newKeys.drain()
	if r.Covers(base.Range{}) {
		m.keys.Clear(false)
	}
	var covered []item
	m.walk(r, false, func(i item) bool {
		covered = append(covered, i)
		return true
	})
	m.cover(r, covered)
}

// Readers call Bridge, so its work is bounded: it holds the lock, and Bytes does not count its ranges.
const (
	maxBridgedRecords = 4096
	maxBridges        = 1024
)

// Bridge replaces the tombstones in a gap with a range delete, which cursors cross in one
// step. The gap is a range in which a clone of this memtable, over the older data, showed no
// live key. Values written there since are kept, so no read's result changes and nothing
// need be logged. It reports whether it did so.
//
// This is what keeps the head of a queue cheap to find. A merge could not: it would first
// flush the queue, whose entries would then need tombstones again.
func (m *Memtable) Bridge(gap base.Range) bool {
	// A memtable with no commit must stay empty: it has no number for a run of its own.
	if m.frozen || m.Bytes() == 0 {
		return false
	}
	cpu.Lock(&m.mu)
	defer m.mu.Unlock()
	if m.drain(); m.deletes != nil && m.deletes.Len() >= maxBridges {
		return false
	}
	var tombstones []item
	var r base.Record
	visited := 0
	m.walk(gap, false, func(i item) bool {
		if m.arena.read(i.address(), &r); r.Kind == base.KindTombstone {
			tombstones = append(tombstones, i)
		}
		visited++
		return visited <= maxBridgedRecords
	})
	// Expired records stay, so a gap that is mostly those would be no cheaper.
	if visited > maxBridgedRecords || visited > 2*len(tombstones)+2 {
		return false
	}
	m.clone.Store(nil)
	m.cover(gap.Clone(), tombstones)
	return true
}

// cover adds r to the deleted ranges, and removes some items from the tree.
func (m *Memtable) cover(r base.Range, removed []item) {
	for _, i := range removed {
		m.keys.Delete(i)
	}
	if hull := m.deletesHull.Load(); hull == nil {
		m.deletesHull.Store(new(r))
	} else if !hull.Covers(r) {
		m.deletesHull.Store(new(hull.Hull(r)))
	}
	m.newDeletes.add(r, maxBacklogDeletes)
}

const (
	maxBacklogDeletes = 4 << 10
	deletesDegree     = 8
)

func (m *Memtable) joinAll(ranges []base.Range) {
	if m.deletes == nil {
		m.deletes = btree.NewG(deletesDegree, deletedRange.endsBefore)
	}
	for _, r := range base.Union(ranges) { // In order, they visit each leaf once.
		m.join(r)
	}
}

// join adds r to the tree of deleted ranges, as one with those that it touches.
func (m *Memtable) join(r base.Range) {
	var absorbed []deletedRange
	m.ascendDeletes(r.Start, func(next deletedRange) bool {
		if !next.Touches(r) {
			return false
		}
		absorbed, r = append(absorbed, next), r.Hull(next.Range)
		return true
	})
	for _, each := range absorbed {
		m.deletes.Delete(each)
	}
	m.deletes.ReplaceOrInsert(newDeletedRange(r))
}

// ascendDeletes visits the ranges that end at or after key.
func (m *Memtable) ascendDeletes(key []byte, visit func(deletedRange) bool) {
	if len(key) == 0 {
		m.deletes.Ascend(visit)
	} else {
		m.deletes.AscendGreaterOrEqual(newDeletedRange(base.Range{End: key}), visit)
	}
}

// lastDeleteEnd returns the last end of a deleted range that is at or before key.
func (m *Memtable) lastDeleteEnd(key []byte) (end []byte) {
	if len(key) > 0 {
		m.deletes.DescendLessOrEqual(newDeletedRange(base.Range{End: key}), func(r deletedRange) bool {
			end = r.End
			return false
		})
	}
	return end
}

// mayBeDeleted reports false only if no deleted range holds key. It needs no lock.
func (m *Memtable) mayBeDeleted(key []byte) bool {
	hull := m.deletesHull.Load()
	return hull != nil && hull.Contains(key)
}

// deleted returns the deleted range that holds key. If none does, it returns false and a range
// that ends where the next deleted one starts.
func (m *Memtable) deleted(key []byte) (r base.Range, deleted bool) {
	if m.deletes == nil {
		return r, false
	}
	m.ascendDeletes(key, func(next deletedRange) bool {
		if !next.EndsAfter(key) {
			return true
		}
		if r, deleted = next.Range, next.Contains(key); !deleted {
			r = base.Range{End: next.Start}
		}
		return false
	})
	return r, deleted
}

// RangeDeletes returns a clone's deleted ranges.
func (m *Memtable) RangeDeletes() (all base.Ranges) {
	if m.deletes != nil {
		m.deletes.Ascend(func(r deletedRange) bool {
			all = append(all, r.Range)
			return true
		})
	}
	return all
}
