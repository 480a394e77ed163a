package memtable

import (
	"math/bits"
	"slices"
)

// A large tree does not fit the processor's cache, so an insert at a random place waits for
// memory several times. Items therefore gather in a backlog, and then enter the tree in nearly
// sorted order, which visits each leaf once.
const (
	maxBacklogKeys = 16 << 10
	minSortedKeys  = 1 << 10
)

// insertAll is how the backlog of keys enters the tree.
func (m *Memtable) insertAll(items []item) {
	if len(items) >= minSortedKeys {
		m.sortSpace = slices.Grow(m.sortSpace[:0], len(items))
		items = roughSort(items, m.sortSpace[:len(items)])
	}
	for _, i := range items {
		m.keys.ReplaceOrInsert(i)
	}
}

// roughKey is an item's class and the start of its head.
func (i item) roughKey() uint64 { return i.place&^addressMask | i.head>>(64-addressBits) }

// roughSort orders items by the first few bytes in which their rough keys differ, and returns
// whichever of the two slices then holds them. It is a radix sort, so a key's items keep their
// order and the newest still enters the tree last.
func roughSort(items, spare []item) []item {
	const enoughBits = 16 // to tell a tree's leaves apart, with some to spare for text
	var differing uint64
	for _, i := range items {
		differing |= i.roughKey() ^ items[0].roughKey()
	}
	lowest := 64
	for lowest > 0 && bits.OnesCount64(differing>>lowest) < enoughBits {
		lowest -= 8
	}
	for shift := lowest; shift < 64; shift += 8 {
		if byte(differing>>shift) == 0 {
			continue
		}
		var next [256]int32
		for _, i := range items {
			next[byte(i.roughKey()>>(shift&63))]++
		}
		start := int32(0)
		for digit, count := range next {
			next[digit], start = start, start+count
		}
		for _, i := range items {
			at := &next[byte(i.roughKey()>>(shift&63))]
			spare[*at] = i
			*at++
		}
		items, spare = spare, items
	}
	return items
}
