package memtable

import "github.com/siftkv/sift/internal/base"

// Sample visits some of a clone's records in r. Each stands for weight records, and the weights
// add up to the number in r. The first few hundred all count for themselves.
func (m *Memtable) Sample(r base.Range, visit func(record *base.Record, weight int)) {
	const unsampled = 256
	var record base.Record
	var latest item
	seen, weight := 0, 0
	take := func() {
		m.arena.read(latest.at, &record)
		visit(&record, weight)
		seen, weight = seen+weight, 0
	}
	s := Source{table: m}
	for s.Seek(r, false); s.fill(); s.items = nil {
		for _, latest = range s.items {
			if weight++; weight > seen/unsampled {
				take()
			}
		}
	}
	if weight > 0 {
		take()
	}
}
