// Package cache spends one memory budget, for one store or several. Memtables are charged first,
// and what tables keep in memory takes the rest, in order of [Priority].
//
// The cache has no keys. Each thing hangs in a [Slot] of the table that it comes from, where
// reads find it without a lock, and the cache decides only which slots are filled.
//
// The policy is CLOCK, with a ring for each priority. A hit marks an entry as used. The hand
// clears the mark and passes on, or evicts an entry that has none. Once memory is full, a newcomer
// must miss repeatedly, and then displaces only those of its own priority that were never used
// meanwhile. So scans, and reads spread evenly over a large store, displace nothing.
package cache

import (
	"container/list"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
)

// Priority orders what is cached. Everything gives way to the priorities listed before its own.
type Priority uint8

// The priorities.
const (
	Metadata   Priority = iota // filters and indexes
	HotRecords                 // single records that point reads keep asking for
	Segments                   // all the records of a segment
	priorities
)

// Cache is one store's use of a budget. It is safe for concurrent use.
type Cache struct {
	// NoData, if set before the first use, limits this store to Metadata.
	NoData bool

	charged atomic.Int64 // this store's part of memtableBytes
	*budget
}

// budget is what stores share.
type budget struct {
	limitBytes    int64
	memtableBytes atomic.Int64
	fileBytes     atomic.Int64 // of open tables
	cachedBytes   [priorities]atomic.Int64

	// missed holds 16 bits of the hash of each key that missed lately, four to a word.
	missed [8192]atomic.Uint64

	// Admitted counts the blocks and single records ever cached, and Workers the goroutines that
	// are filling slots. Tables keep both.
	Admitted, Workers atomic.Int64
	lentBytes         atomic.Int64
	missRounds        atomic.Int64 // of every Popularity

	mu    sync.Mutex
	rings [priorities]list.List // of *entry, with the hand at the front
	now   int64                 // counts the hands' steps
}

// New returns a cache that allocates only as it fills.
func New(budgetBytes int64) *Cache { return &Cache{budget: &budget{limitBytes: budgetBytes}} }

// Share returns a cache for another store, which draws on the same budget.
func (c *Cache) Share() *Cache { return &Cache{budget: c.budget} }

// SetMemtableBytes charges this store's memtables, evicting to make room.
func (c *Cache) SetMemtableBytes(n int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.memtableBytes.Add(n - c.charged.Swap(n))
	c.trim()
}

// AddFileBytes notes that a table was opened or, for a negative size, closed. The cache may be nil.
func (c *Cache) AddFileBytes(n int64) {
	if c != nil {
		c.fileBytes.Add(n)
	}
}

// CouldHoldFiles reports whether the open tables would about fit, if they grew so many times in memory.
func (b *budget) CouldHoldFiles(growth float64) bool {
	return float64(b.fileBytes.Load())*growth <= float64(b.limitBytes+b.limitBytes/8)
}

// Room returns how much could be added at a priority by evicting only what gives way to it.
func (b *budget) Room(p Priority) int64 {
	room := b.limitBytes - b.memtableBytes.Load()
	for i := range p + 1 {
		room -= b.cachedBytes[i].Load()
	}
	return room
}

// MissedLately records that a key with this hash has missed, and reports whether it also did
// within about the last 30,000 misses.
func (b *budget) MissedLately(hash uint64) bool {
	word, tag := &b.missed[hash%uint64(len(b.missed))], hash>>48|1
	tags := word.Load()
	shift := 0
	for ; shift < 64 && tags>>shift != 0; shift += 16 {
		if tags>>shift&math.MaxUint16 == tag {
			return true
		}
	}
	if shift == 64 {
		// Replacing the oldest would for ever forget keys that are read in a long cycle.
		shift = 16 * rand.IntN(4)
	}
	word.Store(tags&^(math.MaxUint16<<shift) | tag<<shift)
	return false
}

// Borrow asks for memory to read ahead in. All loans together come to an eighth of the budget at
// most, and on top of it.
func (b *budget) Borrow(bytes int64) bool {
	if b.lentBytes.Add(bytes) > b.limitBytes/8 {
		b.Repay(bytes)
		return false
	}
	return true
}

// Repay ends a loan.
func (b *budget) Repay(bytes int64) { b.lentBytes.Add(-bytes) }

// trim evicts until the budget is met.
func (b *budget) trim() {
	for i := range priorities {
		p := Segments - i
		ring := &b.rings[p]
		for steps := ring.Len(); ring.Len() > 0 && b.Room(Segments) < 0; steps-- {
			if steps > 0 {
				b.step(p, math.MaxInt64)
			} else { // Readers may mark entries as fast as the hand clears them.
				b.evict(ring.Front().Value.(*entry))
			}
		}
	}
}

// step moves a ring's hand past one entry. It evicts the entry, and reports that, if it has
// not been used since the given time.
func (b *budget) step(p Priority, since int64) bool {
	b.now++
	front := b.rings[p].Front()
	if front == nil {
		return false
	}
	if e := front.Value.(*entry); e.used.Swap(false) || e.reserved {
		e.since = b.now
	} else if e.since <= since {
		b.evict(e)
		return true
	}
	b.rings[p].MoveToBack(front)
	return false
}

func (b *budget) evict(e *entry) {
	if e.element != nil {
		b.rings[e.priority].Remove(e.element)
		b.cachedBytes[e.priority].Add(-e.bytes)
		e.empty()
		e.element, e.bytes, e.since = nil, 0, b.now
	}
}

// Usage is the sizes and counters of a whole budget.
type Usage struct {
	BudgetBytes, IndexBytes, DataBytes int64
	Admitted                           int64
}

// Usage returns the current figures.
func (b *budget) Usage() Usage {
	dataBytes := b.cachedBytes[HotRecords].Load() + b.cachedBytes[Segments].Load()
	return Usage{b.limitBytes, b.cachedBytes[Metadata].Load(), dataBytes, b.Admitted.Load()}
}
