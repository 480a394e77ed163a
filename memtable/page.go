package memtable

import (
	"bytes"
	"math"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/siftkv/sift/internal/base"
)

// item is a write in a page. It has no pointers, and enough of the key that a
// comparison seldom has to visit the arena.
type item struct {
	head uint64 // the key's eight bytes after its page's prefix
	at   address
}

const (
	// Larger pages would cost a read more to sort. With smaller ones, their ends and the tree
	// would not stay in the processor's cache.
	pageItems      = 256
	maxSortedItems = pageItems * 2 / 3
	maxErasures    = 24
)

// page holds the writes to a range of keys. It is made with sorted items, and later ones are
// appended as they come, so readers can use it meanwhile. Once full it is replaced. The nil
// page is empty.
type page struct {
	prefix   []byte // that most of its keys share
	length   atomic.Int32
	sorted   int16
	erasures int16 // among the appended items
	replaced bool
	alike    bool   // many heads tie, so sorting must read the keys
	items    []item // of which length are in use
}

// emptyPage returns a page for the caller to put so many sorted items in.
func emptyPage(prefix []byte, sorted int) *page {
	const leastRoom = 15
	p := &page{prefix: prefix, sorted: int16(sorted), items: make([]item, min(2*sorted+leastRoom, pageItems))}
	p.length.Store(int32(sorted))
	return p
}

// newPage takes sorted items whose heads follow prefix. If that leaves some of them
// alike, it looks for a better one.
func newPage(a *arena, prefix []byte, items []item) *page {
	p := emptyPage(prefix, len(items))
	copy(p.items, items)
	if countTies(items) == 0 {
		return p
	}
	if p.prefix = sharedBy(a.key(items[0].at), a.key(items[len(items)-1].at)); !bytes.Equal(p.prefix, prefix) {
		a.prefetchKeys(items)
		for i, each := range items {
			p.items[i].head = p.head(a.key(each.at))
		}
	}
	p.alike = countTies(p.items[:len(items)]) > len(items)/4
	return p
}

func countTies(sorted []item) (n int) {
	for i := 1; i < len(sorted); i++ {
		if sorted[i].head == sorted[i-1].head {
			n++
		}
	}
	return n
}

func (a *arena) prefetchKeys(items []item) {
	for _, each := range items {
		a.prefetch(each.at, 0)
	}
}

// sharedBy returns a prefix for a page's keys. It is a byte short, which leaves room for keys
// beyond the first and the last.
func sharedBy(first, last []byte) []byte {
	return slices.Clone(first[:max(base.SharedPrefix(first, last)-1, 0)])
}

func (p *page) keyPrefix() []byte {
	if p == nil {
		return nil
	}
	return p.prefix
}

// head returns a number that sorts as key does, or ties.
func (p *page) head(key []byte) uint64 {
	switch prefix := p.keyPrefix(); {
	case len(prefix) == 0 || bytes.HasPrefix(key, prefix):
		return base.Head(key[len(prefix):])
	case bytes.Compare(key, prefix) < 0:
		return 0
	}
	return math.MaxUint64
}

// append adds an item, and reports whether the page must now be replaced: it is full, or so
// much may be erased that walks would pass it for nothing.
func (p *page) append(key []byte, at address) (replace bool) {
	n := p.length.Load()
	p.items[n] = item{p.head(key), at}
	p.length.Store(n + 1)
	if at.erases() {
		p.erasures++
	}
	return int(n)+1 == len(p.items) || p.erasures > min(p.sorted/2, maxErasures)
}

// upTo returns the items that are older than limit.
func (p *page) upTo(limit address) []item {
	if p == nil {
		return nil
	}
	n := int(p.length.Load())
	for n > int(p.sorted) && p.items[n-1].at.place() >= limit {
		n--
	}
	return p.items[:n]
}

// find returns the address of key's newest item that is older than limit.
func (p *page) find(a *arena, key []byte, limit address) (address, bool) {
	if p == nil {
		return 0, false
	}
	items, head := p.upTo(limit), p.head(key)
	for _, each := range slices.Backward(items[p.sorted:]) {
		if each.head == head && bytes.Equal(a.key(each.at), key) {
			return each.at, true
		}
	}
	lo, hi := ties(items[:p.sorted], head)
	if i, found := a.search(items[lo:hi], key); found {
		return items[lo+i].at, true
	}
	return 0, false
}

// settle returns, in the memory of dst, each key's newest item older than limit, in order. It has
// all the keys in r, and perhaps a few around them.
func (p *page) settle(a *arena, limit address, r base.Range, dst []item) []item {
	if p == nil {
		return dst[:0]
	}
	sorted, least, most := p.items[:p.sorted], p.head(r.Start), uint64(math.MaxUint64)
	if len(r.End) > 0 {
		most = p.head(r.End)
		_, end := ties(sorted, most)
		sorted = sorted[:end]
	}
	start, _ := ties(sorted, least)
	dst = append(dst[:0], sorted[start:]...)
	appended := p.upTo(limit)[p.sorted:]
	// Only a whole page is worth it: a part needs few of the appended keys.
	if p.alike && len(dst) == int(p.sorted) && len(appended) > len(dst)/8 {
		a.prefetchKeys(appended)
		a.prefetchKeys(dst)
	}
	for _, each := range appended {
		if each.head-least <= most-least {
			dst = a.place(dst, each)
		}
	}
	return dst
}

// near narrows r to about its first n items in a walk's direction.
func (p *page) near(a *arena, r base.Range, n int, backward bool) base.Range {
	if p == nil {
		return r
	}
	sorted := p.items[:p.sorted]
	if lo, hi := p.within(a, sorted, r); hi-lo > n && backward {
		r.Start = a.key(sorted[hi-n].at)
	} else if hi-lo > n {
		r.End = a.key(sorted[lo+n].at)
	}
	return r
}

// within returns the interval of a page's settled items that lies in r.
func (p *page) within(a *arena, items []item, r base.Range) (lo, hi int) {
	from := func(key []byte) int {
		lo, hi := ties(items, p.head(key))
		i, _ := a.search(items[lo:hi], key)
		return lo + i
	}
	if len(r.End) == 0 {
		return from(r.Start), len(items)
	}
	return from(r.Start), from(r.End)
}

// place applies a newer item to sorted ones.
func (a *arena) place(items []item, newer item) []item {
	i, hi := ties(items, newer.head)
	found := false
	if i < hi {
		var tie int
		tie, found = a.search(items[i:hi], a.key(newer.at))
		i += tie
	}
	switch {
	case found && newer.at.erases():
		return slices.Delete(items, i, i+1)
	case found:
		items[i] = newer
	case !newer.at.erases():
		items = append(items, newer)
		copy(items[i+1:], items[i:])
		items[i] = newer
	}
	return items
}

// ties returns the interval of sorted items that have the given head.
func ties(items []item, head uint64) (lo, hi int) {
	for n := len(items); n > 0; n /= 2 {
		// Arithmetic instead of a branch, which would be mispredicted half the time.
		var below int
		if items[lo+n/2].head < head {
			below = 1
		}
		lo += (n - n/2) & -below
	}
	for hi = lo; hi < len(items) && items[hi].head == head; {
		hi++
	}
	return lo, hi
}

// search finds key among sorted items by their whole keys.
func (a *arena) search(items []item, key []byte) (int, bool) {
	return sort.Find(len(items), func(i int) int { return bytes.Compare(key, a.key(items[i].at)) })
}
