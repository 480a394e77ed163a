package memtable

import (
	"bytes"
	"sync"
	"sync/atomic"

	"github.com/google/btree"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cpu"
)

// Nodes are small, since a change after a version is published copies a path of them.
const degree = 8

// leaf is a page in the B-tree. It has the keys from its start up to the next leaf's.
type leaf struct {
	start []byte
	page  *page
}

type pageTree = btree.BTreeG[leaf]

func (a leaf) before(b leaf) bool { return bytes.Compare(a.start, b.start) < 0 }

// leafOf returns the leaf where key belongs. Below the first, that is the zero leaf.
func leafOf(pages *pageTree, key []byte) (found leaf) {
	if pages != nil {
		pages.DescendLessOrEqual(leaf{start: key}, func(l leaf) bool {
			found = l
			return false
		})
	}
	return found
}

// firstLeaf returns the leaf where a walk of r begins, and the part of r that it has.
func firstLeaf(pages *pageTree, r base.Range, backward bool) (found leaf, part base.Range) {
	if pages == nil {
		return leaf{}, r
	}
	if !backward {
		pages.AscendGreaterOrEqual(leaf{start: r.Start}, func(next leaf) bool {
			part.End = next.start
			return bytes.Equal(next.start, r.Start)
		})
		if bytes.Equal(part.End, r.Start) {
			part.End = nil
		}
		return leafOf(pages, r.Start), r.Intersect(part)
	}
	if len(r.End) == 0 {
		found, _ = pages.Max()
	} else {
		pages.DescendLessOrEqual(leaf{start: r.End}, func(l leaf) bool {
			if r.EndsAfter(l.start) {
				found = l
			}
			return found.page == nil
		})
	}
	return found, r.Intersect(base.Range{Start: found.start})
}

// index puts entries in order. Readers use only what it has published.
type index struct {
	published atomic.Pointer[version]
	_         [56]byte

	mu       sync.Mutex // for the writer and its helper; a reader only ever tries it
	arena    *arena
	next     version // its trees are nil when they have changed
	pages    *pageTree
	deletes  *deleteTree
	scratch  []item
	shortcut shortcut
}

func (x *index) publish() {
	if x.next.pages == nil && x.pages != nil {
		x.next.pages = x.pages.Clone()
	}
	if x.next.deletes == nil && x.deletes != nil {
		x.next.deletes = x.deletes.Clone()
	}
	x.published.Store(new(x.next))
}

func (x *index) waiting() []entry { return x.next.backlog.from(x.next.indexed) }

// addWaiting indexes up to n entries of the backlog, and returns how many.
func (x *index) addWaiting(n int) int {
	entries := x.waiting()
	if n = min(n, len(entries)); n > 0 {
		x.add(entries[:n])
		x.next.indexed += n
		x.next.commit = entries[n-1].commit
	}
	return n
}

// add takes entries a few at a time, so that their cache misses overlap.
func (x *index) add(entries []entry) {
	const together = 32
	for ; len(entries) >= together; entries = entries[together:] {
		if entries = entries[x.addAscending(entries):]; len(entries) < together {
			break
		}
		var keys [together][]byte
		var leaves [together]leaf
		for i := range together {
			if i+together < len(entries) {
				x.arena.prefetch(entries[i+together].at, 0)
			}
			keys[i] = x.arena.key(entries[i].at)
			if leaves[i] = x.shortcut.leafOf(keys[i]); leaves[i].page != nil {
				cpu.PrefetchValue(&leaves[i].page.length)
			}
		}
		for i := range leaves {
			if p := leaves[i].page; p != nil && !p.replaced {
				cpu.PrefetchValue(&p.items[p.length.Load()])
			}
		}
		for i := range together {
			x.addTo(leaves[i], keys[i], entries[i].at)
		}
	}
	for _, e := range entries {
		key := x.arena.key(e.at)
		x.addTo(x.shortcut.leafOf(key), key, e.at)
	}
}

// addTo adds a write to a leaf, or finds the right one if that is no longer in the tree.
func (x *index) addTo(l leaf, key []byte, at address) {
	if l.page == nil || l.page.replaced {
		l = leafOf(x.pages, key)
		x.shortcut.noteMiss(x.pages)
	}
	x.next.limit = at.place() + 1
	if l.page != nil {
		if x.next.items++; l.page.append(key, at) {
			x.replace(l, x.settle(l, base.Range{}))
		}
	} else if !at.erases() {
		x.replace(l, []item{{base.Head(key), at}})
	}
}

func (x *index) settle(l leaf, r base.Range) []item {
	x.scratch = l.page.settle(x.arena, x.next.limit, r, x.scratch)
	return x.scratch
}

func (x *index) holdsAny(l leaf, r base.Range) bool {
	lo, hi := l.page.within(x.arena, x.settle(l, r), r)
	return lo < hi
}

// replace gives a leaf's range new pages, of sorted items with the heads of its old page.
func (x *index) replace(l leaf, items []item) {
	if x.pages == nil {
		x.pages = btree.NewG(degree, leaf.before)
	}
	x.next.pages = nil
	if x.next.items += len(items); l.page != nil {
		x.next.items -= int(l.page.length.Load())
		l.page.replaced = true
	}
	if len(items) == 0 {
		x.pages.Delete(l)
		return
	}
	if half := len(items) / 2; len(items) > maxSortedItems {
		start := separator(x.arena.key(items[half-1].at), x.arena.key(items[half].at))
		x.pages.ReplaceOrInsert(leaf{start, newPage(x.arena, l.page.keyPrefix(), items[half:])})
		items = items[:half]
	}
	x.pages.ReplaceOrInsert(leaf{l.start, newPage(x.arena, l.page.keyPrefix(), items)})
}

// visit calls fn for each leaf that has items in r, until it returns false. It passes the
// leaf's sorted items, of which those from lo up to hi are in r. fn may replace the leaf.
func (x *index) visit(r base.Range, fn func(l leaf, items []item, lo, hi int) bool) {
	for more := true; more; {
		l, part := firstLeaf(x.pages, r, false)
		if x.holdsAny(l, part) {
			items := x.settle(l, base.Range{})
			if lo, hi := l.page.within(x.arena, items, part); !fn(l, items, lo, hi) {
				return
			}
		}
		r, more = r.Beyond(part)
	}
}
