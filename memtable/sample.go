package memtable

import "github.com/siftkv/sift/internal/base"

// Sample visits some of a clone's records in r, each of which stands for weight records. The first
// few hundred all count for themselves. After those it passes over ever more pages, so a full
// memtable takes about a thousand visits.
func (m *Memtable) Sample(r base.Range, visit func(record *base.Record, weight int)) {
	const wholePages, maxStep = 8, 9
	var record base.Record
	s := Source{table: m}
	s.Seek(r, false)
	s.narrow = false
	for passed := 0; s.fill(); s.items = nil {
		pages := 1
		if len(s.items) <= pageItems { // Otherwise the backlog has swollen it, and it is like no other.
			pages += s.skip(passed / wholePages)
		}
		step := min(1+passed/wholePages, maxStep) + len(s.items)/(2*pageItems)
		for i := 0; i < len(s.items); i += step {
			m.arena.read(s.items[i].at, &record)
			visit(&record, pages*min(step, len(s.items)-i))
		}
		passed += pages
	}
}

// skip moves a forward walk over up to n whole pages, and returns how many. It passes none if
// much of the backlog belongs there.
func (s *Source) skip(n int) (skipped int) {
	if n == 0 || !s.more {
		return 0
	}
	over, leaves := base.Range{Start: s.rest.Start}, 0
	s.table.fixed.pages.AscendGreaterOrEqual(leaf{start: over.Start}, func(l leaf) bool {
		if !s.rest.EndsAfter(l.start) {
			return false
		}
		over.End, skipped, leaves = l.start, leaves, leaves+1
		return skipped < n
	})
	if skipped == 0 || len(s.table.waitingIn(over)) > skipped*pageItems/4 {
		return 0
	}
	s.rest.Start = over.End
	return skipped
}
