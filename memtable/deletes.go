package memtable

import (
	"math"
	"slices"
	"sync"

	"github.com/google/btree"

	"github.com/siftkv/sift/internal/base"
)

// deletedRange is ordered by its end, so that one descent finds the range that may hold a key.
type deletedRange struct {
	endHead     uint64
	*base.Range // a pointer, so that nodes are quick to copy
}

// deleteTree holds disjoint ranges.
type deleteTree = btree.BTreeG[deletedRange]

func newDeletedRange(r *base.Range) deletedRange {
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
	x := &m.writer.index
	if r.Covers(base.Range{}) {
		x.pages, x.shortcut, x.next.pages, x.next.items = nil, shortcut{}, nil, 0
	}
	x.visit(r, func(l leaf, items []item, lo, hi int) bool {
		x.replace(l, slices.Delete(items, lo, hi))
		return true
	})
	m.cover(r)
}

// Readers call Bridge, so its work is bounded: it holds the writer up, and Bytes does not count its ranges.
const (
	maxBridgedRecords = 4096
	maxBridges        = 1024
)

// Bridge replaces the tombstones in a gap with a range delete, which cursors cross in one
// step. The gap is a range in which a clone of this memtable, over the older data, showed no
// live key. Values written there since are kept, so no read's result changes and nothing
// need be logged. It reports whether it did so, which it does not if the writer is busy.
//
// This is what keeps the head of a queue cheap to find. A merge could not: it would first
// flush the queue, whose entries would then need tombstones again.
func (m *Memtable) Bridge(gap base.Range) bool {
	// A memtable with no commit must stay empty: it has no number for a run of its own.
	if m.writer == nil || m.Bytes() == 0 || !m.writer.index.mu.TryLock() {
		return false
	}
	x := &m.writer.index
	defer x.mu.Unlock()
	if x.deletes != nil && x.deletes.Len() >= maxBridges {
		return false
	}
	isTombstone := func(i item) bool { return base.Kind(m.arena.from(i.at)[0]) == base.KindTombstone }
	visited, kept := 0, 0
	x.visit(gap, func(_ leaf, items []item, lo, hi int) bool {
		visited, kept = visited+hi-lo, kept+len(slices.DeleteFunc(items[lo:hi], isTombstone))
		return visited <= maxBridgedRecords
	})
	// Expired records stay, so a gap that is mostly those would be no cheaper.
	if visited > maxBridgedRecords || 2*kept > visited+2 {
		return false
	}
	x.visit(gap, func(l leaf, items []item, lo, hi int) bool {
		if end := lo + len(slices.DeleteFunc(items[lo:hi], isTombstone)); end < hi {
			x.replace(l, slices.Delete(items, end, hi))
		}
		return true
	})
	m.cover(gap.Clone())
	x.publish()
	return true
}

// cover adds r to the deleted ranges.
func (m *Memtable) cover(r base.Range) {
	if hull := m.deletesHull.Load(); hull == nil {
		m.deletesHull.Store(new(r))
	} else if !hull.Covers(r) {
		m.deletesHull.Store(new(hull.Hull(r)))
	}
	m.writer.index.join(r)
}

// join adds r to the tree of deleted ranges, as one with those that it touches.
func (x *index) join(r base.Range) {
	if x.deletes == nil {
		x.deletes = btree.NewG(degree, deletedRange.endsBefore)
	}
	x.next.deletes = nil
	var absorbed []deletedRange
	ascendDeletes(x.deletes, r.Start, func(next deletedRange) bool {
		if !next.Touches(r) {
			return false
		}
		absorbed, r = append(absorbed, next), r.Hull(*next.Range)
		return true
	})
	for _, each := range absorbed {
		x.deletes.Delete(each)
	}
	x.deletes.ReplaceOrInsert(newDeletedRange(&r))
}

// pivots spare each search an allocation, since what the B-tree compares escapes.
var pivots = sync.Pool{New: func() any { return new(base.Range) }}

// endingAt calls search with a range that ends at key.
func endingAt(key []byte, search func(deletedRange)) {
	pivot := pivots.Get().(*base.Range)
	pivot.End = key
	search(newDeletedRange(pivot))
	pivot.End = nil
	pivots.Put(pivot)
}

// ascendDeletes visits the ranges that end at or after key.
func ascendDeletes(deletes *deleteTree, key []byte, visit func(deletedRange) bool) {
	if len(key) == 0 {
		deletes.Ascend(visit)
	} else {
		endingAt(key, func(pivot deletedRange) { deletes.AscendGreaterOrEqual(pivot, visit) })
	}
}

// lastDeleteEnd returns the last end of a deleted range that is at or before key.
func (v *version) lastDeleteEnd(key []byte) (end []byte) {
	if len(key) > 0 {
		endingAt(key, func(pivot deletedRange) {
			v.deletes.DescendLessOrEqual(pivot, func(r deletedRange) bool {
				end = r.End
				return false
			})
		})
	}
	return end
}

// mayBeDeleted reports false only if no deleted range holds key.
func (m *Memtable) mayBeDeleted(key []byte) bool {
	hull := m.deletesHull.Load()
	return hull != nil && hull.Contains(key)
}

// deleted returns the deleted range that holds key. If none does, it returns false and a range
// that ends where the next deleted one starts.
func (v *version) deleted(key []byte) (r base.Range, deleted bool) {
	if v.deletes == nil {
		return r, false
	}
	ascendDeletes(v.deletes, key, func(next deletedRange) bool {
		if !next.EndsAfter(key) {
			return true
		}
		if r, deleted = *next.Range, next.Contains(key); !deleted {
			r = base.Range{End: next.Start}
		}
		return false
	})
	return r, deleted
}

// RangeDeletes returns a clone's deleted ranges.
func (m *Memtable) RangeDeletes() (all base.Ranges) {
	if m.fixed.deletes != nil {
		m.fixed.deletes.Ascend(func(r deletedRange) bool {
			all = append(all, *r.Range)
			return true
		})
	}
	return all
}
