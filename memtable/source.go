package memtable

import (
	"slices"

	"github.com/siftkv/sift/internal/base"
)

// walk visits the items in r, in either direction, until visit returns false.
func (m *Memtable) walk(r base.Range, backward bool, visit func(item) bool) {
	if m.keys.Len() == 0 {
		return
	}
	from := r.Start
	if backward {
		from = r.End
	}
	at := m.arena.hold(from)
	defer m.arena.release(at)
	pivot := m.classes.item(from, at)
	within := func(i item) bool {
		if backward {
			key := m.arena.key(i.address())
			return !r.EndsAfter(key) || r.Contains(key) && visit(i)
		}
		return r.EndsAfter(m.arena.key(i.address())) && visit(i)
	}
	switch {
	case !backward && len(r.End) == 0:
		m.keys.AscendGreaterOrEqual(pivot, visit)
	case !backward:
		m.keys.AscendGreaterOrEqual(pivot, within)
	case len(r.End) == 0:
		m.keys.Descend(within)
	default:
		m.keys.DescendLessOrEqual(pivot, within)
	}
}

// Empty reports whether a clone has neither keys nor range deletes.
func (m *Memtable) Empty() bool { return m.keys.Len() == 0 && m.deletes == nil }

// Len returns the number of keys in a clone.
func (m *Memtable) Len() int { return m.keys.Len() }

// Hull returns a range that covers a clone's keys, or the open range if it has none.
func (m *Memtable) Hull() base.Range {
	first, ok := m.keys.Min()
	if !ok {
		return base.Range{}
	}
	last, _ := m.keys.Max()
	return base.Range{Start: m.arena.key(first.address()), End: base.Successor(m.arena.key(last.address()))}
}

// The B-tree has no cursor, so a Source walks it afresh for each batch. Batches start
// small, for short scans, and grow.
const (
	firstBatch = 4
	maxBatch   = 128
)

// Source is a merge.Source over a clone. Its zero value is ready for Reset.
type Source struct {
	table    *Memtable
	rest     base.Range
	backward bool
	done     bool
	want     int
	items    []item
	records  []base.Record
	used     int // the most records since Reset
	resume   []byte
}

// Reset points the source at a clone, or at nil to let go of the last one.
func (s *Source) Reset(clone *Memtable) {
	clear(s.records[:s.used])
	s.table, s.rest, s.used = clone, base.Range{}, 0
}

// Seek implements merge.Source.
func (s *Source) Seek(r base.Range, backward bool) {
	s.rest, s.backward, s.done, s.want = r, backward, false, firstBatch
}

// Next implements merge.Source.
func (s *Source) Next() ([]base.Record, error) {
	if s.done {
		return nil, nil
	}
	s.items = s.items[:0]
	s.table.walk(s.rest, s.backward, func(i item) bool {
		s.items = append(s.items, i)
		return len(s.items) < s.want
	})
	for _, each := range s.items {
		s.table.arena.prefetch(each.address())
	}
	s.records = slices.Grow(s.records[:0], len(s.items))[:len(s.items)]
	s.used = max(s.used, len(s.items))
	for i, each := range s.items {
		s.table.arena.read(each.address(), &s.records[i])
	}
	if s.done = len(s.items) < s.want; s.done {
		return s.records, nil
	}
	s.want = min(4*s.want, maxBatch)
	last := s.records[len(s.records)-1].Key
	if s.backward {
		s.rest.End, s.done = last, len(last) == 0
	} else {
		s.resume = append(append(s.resume[:0], last...), 0)
		s.rest.Start = s.resume
	}
	return s.records, nil
}

// HasRangeDeletes implements merge.Source.
func (s *Source) HasRangeDeletes() bool { return s.table.deletes != nil }

// Deleted implements merge.Source.
func (s *Source) Deleted(key []byte) (base.Range, bool, error) {
	r, deleted := s.table.deleted(key)
	if !deleted {
		r.Start = s.table.lastDeleteEnd(key)
	}
	return r, deleted, nil
}
