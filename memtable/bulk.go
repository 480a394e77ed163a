package memtable

import (
	"bytes"
	"slices"

	"github.com/siftkv/sift/internal/base"
)

// bulkItems leaves a page that is made of keys in order a little room for others.
const bulkItems = pageItems * 7 / 8

// addAscending makes whole pages of the first entries, if those are in order and follow all
// of one page's keys. It returns how many it took.
func (x *index) addAscending(entries []entry) (taken int) {
	var keys [bulkItems][]byte
	if x.ascending(entries, nil, keys[:]) < bulkItems {
		return 0
	}
	l, room := firstLeaf(x.pages, base.Range{Start: keys[0]}, false)
	items := x.settle(l)
	if len(items) == 0 || !room.EndsAfter(keys[bulkItems-1]) {
		return 0
	}
	last := x.arena.key(items[len(items)-1].at)
	if bytes.Compare(last, keys[0]) >= 0 {
		return 0
	}
	x.replace(l, items) // Its range is about to shrink, which the shortcut must notice.
	for more := true; more; {
		p := &page{prefix: sharedBy(keys[0], keys[bulkItems-1]), sorted: bulkItems}
		for i, key := range keys {
			p.items[i] = item{base.Head(key[len(p.prefix):]), entries[taken+i].at}
		}
		p.length.Store(bulkItems)
		x.pages.ReplaceOrInsert(leaf{separator(last, keys[0]), p})
		taken, last = taken+bulkItems, keys[bulkItems-1]
		more = x.ascending(entries[taken:], last, keys[:]) == bulkItems && room.EndsAfter(keys[bulkItems-1])
	}
	x.next.items, x.next.limit = x.next.items+taken, entries[taken-1].at+1
	return taken
}

// ascending fills keys with those of the first entries for as long as they ascend, from after if
// that is not nil. It returns how many do.
func (x *index) ascending(entries []entry, after []byte, keys [][]byte) int {
	if len(entries) < len(keys) {
		return 0
	}
	for i := range keys {
		keys[i] = x.arena.key(entries[i].at)
		if entries[i].at.erases() || (i > 0 || after != nil) && bytes.Compare(after, keys[i]) >= 0 {
			return i
		}
		after = keys[i]
	}
	return len(keys)
}

// separator returns the shortest key that is after below and not after first.
func separator(below, first []byte) []byte {
	return slices.Clone(first[:base.SharedPrefix(below, first)+1])
}
