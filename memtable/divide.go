package memtable

import "github.com/siftkv/sift/internal/base"

// Divide cuts the whole key space into at most n ranges that hold about as many of a clone's
// keys each.
func (m *Memtable) Divide(n int) []base.Range {
	parts, seen, each := []base.Range{{}}, 0, max(m.Len()/n, 1)
	m.keys.Ascend(func(i item) bool {
		if len(parts) < n && seen == len(parts)*each {
			key := m.arena.key(i.address())
			parts[len(parts)-1].End = key
			parts = append(parts, base.Range{Start: key})
		}
		seen++
		return len(parts) < n
	})
	return parts
}
