package memtable

import (
	"slices"

	"github.com/siftkv/sift/internal/base"
)

// Hull returns a range that covers a clone's keys, or the open range if it has none.
func (m *Memtable) Hull() base.Range {
	s := Source{table: m}
	s.Seek(base.Range{}, false)
	if !s.fill() {
		return base.Range{}
	}
	first := m.arena.key(s.items[0].at)
	s.Seek(base.Range{}, true)
	s.fill()
	return base.Range{Start: first, End: base.Successor(m.arena.key(s.items[0].at))}
}

// Divide cuts the whole key space into at most n ranges that hold about as many of a clone's
// keys each.
func (m *Memtable) Divide(n int) []base.Range {
	parts, seen, pages := []base.Range{{}}, 0, m.fixed.pages
	if n > 1 && pages != nil {
		pages.Ascend(func(l leaf) bool {
			if seen == len(parts)*max(pages.Len()/n, 1) {
				parts[len(parts)-1].End = l.start
				parts = append(parts, base.Range{Start: l.start})
			}
			seen++
			return len(parts) < n
		})
	}
	return parts
}

// Each record costs a cache miss, so batches start small, for short scans, and grow.
const (
	firstBatch      = 4
	firstSorted     = 16
	maxBatch        = 128
	usualValueBytes = 112
)

// Source is a merge.Source over a clone. Its zero value is ready for Reset.
type Source struct {
	table    *Memtable
	rest     base.Range
	backward bool
	narrow   bool   // sort only the start of the first page, which is all that a short scan needs
	more     bool   // rest is not empty
	items    []item // of the current page, in the walk's order
	page     []item // their memory
	want     int
	records  []base.Record
	used     int // the most records since Reset
}

// Reset points the source at a clone, or at nil to let go of the last one.
func (s *Source) Reset(clone *Memtable) {
	clear(s.records[:s.used])
	s.table, s.rest, s.used = clone, base.Range{}, 0
}

// Seek implements merge.Source.
func (s *Source) Seek(r base.Range, backward bool) {
	s.rest, s.backward, s.more, s.items, s.want = r, backward, true, nil, firstBatch
	s.narrow = true
}

// fill moves on through the pages until there are items, and reports whether there are.
func (s *Source) fill() bool {
	for m := s.table; len(s.items) == 0 && s.more; {
		l, part := firstLeaf(m.fixed.pages, s.rest, s.backward)
		if s.narrow {
			part, s.narrow = l.page.near(m.arena, part, firstSorted, s.backward), false
		}
		if s.items = m.itemsIn(l.page, part, &s.page); s.backward {
			slices.Reverse(s.items)
			s.rest, s.more = s.rest.Below(part.Start)
		} else {
			s.rest, s.more = s.rest.Beyond(part)
		}
	}
	return len(s.items) > 0
}

// itemsIn returns a clone's items, in order, for a part of a page's range.
func (m *Memtable) itemsIn(p *page, part base.Range, memory *[]item) []item {
	items := p.settle(m.arena, m.fixed.limit, part, *memory)
	for _, e := range m.waitingIn(part) {
		items = m.arena.place(items, item{p.head(m.arena.key(e.at)), e.at})
	}
	*memory = items
	lo, hi := p.within(m.arena, items, part)
	return items[lo:hi]
}

// Next implements merge.Source.
func (s *Source) Next() ([]base.Record, error) {
	if !s.fill() {
		return nil, nil
	}
	batch := s.items[:min(s.want, len(s.items))]
	s.items, s.want = s.items[len(batch):], min(4*s.want, maxBatch)
	for _, each := range batch {
		s.table.arena.prefetch(each.at, usualValueBytes)
	}
	s.records = slices.Grow(s.records[:0], len(batch))[:len(batch)]
	s.used = max(s.used, len(batch))
	for i, each := range batch {
		s.table.arena.read(each.at, &s.records[i])
	}
	return s.records, nil
}

// HasRangeDeletes implements merge.Source.
func (s *Source) HasRangeDeletes() bool { return s.table.fixed.deletes != nil }

// Deleted implements merge.Source.
func (s *Source) Deleted(key []byte) (base.Range, bool, error) {
	r, deleted := s.table.fixed.deleted(key)
	if !deleted {
		r.Start = s.table.fixed.lastDeleteEnd(key)
	}
	return r, deleted, nil
}
