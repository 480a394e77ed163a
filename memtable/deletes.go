package memtable

import (
	"bytes"

	"github.com/google/btree"

	"github.com/siftkv/sift/internal/base"
)

// deleteRange removes the records in r, and shadows older data there. It keeps r.
func (m *Memtable) deleteRange(r base.Range) {
	m.drain()
	if r.Covers(base.Range{}) {
		m.keys.Clear(false)
	}
	var covered []item
	m.walk(r, false, func(i item) bool {
		covered = append(covered, i)
		return true
	})
	m.shadow(r, covered)
}

// Bounds on what readers may have Bridge do: it holds the lock, and its ranges are not charged.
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
	if m.frozen {
		return false
	}
	m.lock()
	defer m.mu.Unlock()
	m.drain()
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
	if visited > maxBridgedRecords || visited > 2*len(tombstones)+2 || m.deletes != nil && m.deletes.Len() >= maxBridges {
		return false
	}
	m.clone.Store(nil)
	m.shadow(gap.Clone(), tombstones)
	return true
}

// shadow joins r to the deleted ranges, and removes some items from the tree.
func (m *Memtable) shadow(r base.Range, removed []item) {
	for _, i := range removed {
		m.keys.Delete(i)
	}
	hull := r
	if m.deletes == nil {
		m.deletes = btree.NewG(degree/4, func(a, b base.Range) bool { return bytes.Compare(a.Start, b.Start) < 0 })
	} else {
		hull = hull.Hull(*m.deletesHull.Load())
	}
	m.deletesHull.Store(&hull)

	if before, ok := m.deleteAtOrBefore(r.Start); ok && before.Touches(r) {
		r = r.Hull(before)
	}
	var absorbed []base.Range
	m.deletes.AscendGreaterOrEqual(r, func(next base.Range) bool {
		if !next.Touches(r) {
			return false
		}
		absorbed, r = append(absorbed, next), r.Hull(next)
		return true
	})
	for _, each := range absorbed {
		m.deletes.Delete(each)
	}
	m.deletes.ReplaceOrInsert(r)
}

func (m *Memtable) deleteAtOrBefore(key []byte) (r base.Range, ok bool) {
	m.deletes.DescendLessOrEqual(base.Range{Start: key}, func(found base.Range) bool {
		r, ok = found, true
		return false
	})
	return r, ok
}

// mayBeDeleted is deleted without the lock, and may wrongly say yes.
func (m *Memtable) mayBeDeleted(key []byte) bool {
	hull := m.deletesHull.Load()
	return hull != nil && hull.Contains(key)
}

func (m *Memtable) deleted(key []byte) (base.Range, bool) {
	if m.deletes == nil {
		return base.Range{}, false
	}
	r, ok := m.deleteAtOrBefore(key)
	return r, ok && r.EndsAfter(key)
}

// RangeDeletes returns a clone's deleted ranges.
func (m *Memtable) RangeDeletes() (all base.Ranges) {
	if m.deletes != nil {
		m.deletes.Ascend(func(r base.Range) bool {
			all = append(all, r)
			return true
		})
	}
	return all
}
