package memtable

import (
	"bytes"
	"slices"

	"github.com/siftkv/sift/internal/base"
)

// bulkItems is the size of a page that is made of keys in order. Two fit in a backlog's window.
const bulkItems = pageItems / 2

// addAscending makes whole pages of the first entries, if those are in order and follow all
// of one page's keys. It returns how many it took.
func (x *index) addAscending(entries []entry) (taken int) {
	if x.ascending(entries, nil, make([][]byte, 3)) < 3 { // as with most random keys
		return 0
	}
	var keys [bulkItems][]byte
	if x.ascending(entries, nil, keys[:]) < bulkItems {
		return 0
	}
	l, room := firstLeaf(x.pages, base.Range{Start: keys[0]}, false)
	if l.page == nil || !room.EndsAfter(keys[bulkItems-1]) || x.holdsAny(l, room) {
		return 0
	}
	items := x.settle(l, base.Range{})
	last := x.arena.key(items[len(items)-1].at)
	x.replace(l, items) // Its range is about to shrink, which the shortcut must notice.
	for more := true; more; {
		p := emptyPage(sharedBy(keys[0], keys[bulkItems-1]), bulkItems)
		for i, key := range keys {
			p.items[i] = item{base.Head(key[len(p.prefix):]), entries[taken+i].at}
		}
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
