// Package cache spends one memory budget, for one store or several. Memtables and reading ahead
// are charged first, and what tables keep in memory takes the rest, in order of [Priority].
//
// The cache has no keys. Each thing hangs in a [Slot] of the table that it comes from, where
// reads find it without a lock, and the cache decides only which slots are filled.
//
// The policy is CLOCK, with a ring for each priority. A hit marks an entry as used. The hand
// clears the mark and passes on, or evicts an entry that has none. Once memory is full, a newcomer
// must miss repeatedly, and then displaces only those of its own priority that were never used
// meanwhile. So scans, and reads spread evenly over a large store, displace nothing. It also
// displaces whatever another store has left unused for a while, of any priority.
package cache

import (
	"container/list"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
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

	// Admitted counts the blocks and single records ever cached. Tables keep it.
	Admitted atomic.Int64

	// This store's parts of the budget.
	ownLentBytes   atomic.Int64
	ingestBytes    atomic.Int64
	ownCachedBytes [priorities]atomic.Int64
	reservedBytes  int64     // guarded by mu
	memtables      Memtables // guarded by mu

	*budget
}

// budget is what stores share.
type budget struct {
	limitBytes    int64
	memtableBytes atomic.Int64
	pinnedBytes   atomic.Int64 // a part of memtableBytes
	fileBytes     atomic.Int64 // of open tables
	cachedBytes   [priorities]atomic.Int64

	// missed holds 16 bits of the hash of each key that missed lately, four to a word.
	missed [8192]atomic.Uint64

	// Workers counts the goroutines that are filling slots. Tables keep it.
	Workers    atomic.Int64
	lentBytes  atomic.Int64
	missRounds atomic.Int64 // of every Popularity

	mu    sync.Mutex
	rings [priorities]list.List // of *entry, with the hand at the front
	now   int64                 // counts the hands' steps
	born  time.Time             // zero unless the budget is shared
}

// New returns a cache that allocates only as it fills.
func New(budgetBytes int64) *Cache { return &Cache{budget: &budget{limitBytes: budgetBytes}} }

// Share returns a cache for another store, which draws on the same budget.
func (c *Cache) Share() *Cache {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.born.IsZero() {
		c.born = time.Now()
	}
	return &Cache{budget: c.budget}
}

// Memtables is the memory that a store's memtables take.
type Memtables struct {
	ActiveBytes, SealedBytes int64
	PinnedBytes              int64 // flushed, and kept for readers
}

// SetMemtableBytes sets aside memory for this store's memtables to grow in, evicting to make room.
func (c *Cache) SetMemtableBytes(n int64) {
	c.charge(func() { c.reservedBytes = n })
}

// Hold charges this store's memtables, as far as they exceed what is set aside.
func (c *Cache) Hold(m Memtables) {
	c.charge(func() {
		c.pinnedBytes.Add(m.PinnedBytes - c.memtables.PinnedBytes)
		c.memtables = m
	})
}

// ChargeIngest adds to the memory in which this store's ingests sort, or with a negative size takes from it.
func (c *Cache) ChargeIngest(bytes int64) { c.charge(func() { c.ingestBytes.Add(bytes) }) }

func (c *Cache) charge(change func()) {
	charged := func() int64 {
		return c.ingestBytes.Load() + max(c.reservedBytes, c.memtables.ActiveBytes+c.memtables.SealedBytes+c.memtables.PinnedBytes)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	before := charged()
	change()
	c.memtableBytes.Add(charged() - before)
	c.trim()
}

// PinsTooMuch reports whether flushed memtables take over an eighth of the budget.
func (b *budget) PinsTooMuch() bool { return b.pinnedBytes.Load() > b.limitBytes/8 }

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
	room := b.limitBytes - b.memtableBytes.Load() - b.lentBytes.Load()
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
// most.
func (c *Cache) Borrow(bytes int64) bool {
	c.ownLentBytes.Add(bytes)
	if c.lentBytes.Add(bytes) > c.limitBytes/8 {
		c.Repay(bytes)
		return false
	}
	if c.Room(Segments) < 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.trim()
	}
	return true
}

// Repay ends a loan.
func (c *Cache) Repay(bytes int64) {
	c.ownLentBytes.Add(-bytes)
	c.lentBytes.Add(-bytes)
}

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
		e.since, e.seen = b.now, 0
	} else if e.since <= since {
		b.evict(e)
		return true
	}
	b.rings[p].MoveToBack(front)
	return false
}

// evictIdle moves the hands of priority p and those above it a little way, and evicts what other
// stores have not used for idleAfter. Otherwise idle stores' filters would keep out a busy one's data.
func (c *Cache) evictIdle(p Priority, bytes int64) {
	const steps, idleAfter = 256, 2 * time.Second
	if c.born.IsZero() {
		return
	}
	now := time.Since(c.born) + 1
	for i := range p + 1 {
		ring := &c.rings[p-i]
		for n := min(ring.Len(), steps); n > 0 && c.Room(p) < bytes; n-- {
			e := ring.Front().Value.(*entry)
			ring.MoveToBack(e.element)
			switch {
			case e.owner == c || e.reserved:
			case e.used.Swap(false) || e.seen == 0:
				e.since, e.seen = c.now, now
			case now-e.seen >= idleAfter:
				c.evict(e)
			}
		}
	}
}

func (b *budget) evict(e *entry) {
	if e.element != nil {
		b.rings[e.priority].Remove(e.element)
		e.resize(0)
		e.empty()
		e.element, e.since = nil, b.now
	}
}

// Usage is the size of a budget, and one store's use of it.
type Usage struct {
	BudgetBytes, IndexBytes, DataBytes, LentBytes, IngestBytes int64
	Admitted                                                   int64
}

// Usage returns the current figures.
func (c *Cache) Usage() Usage {
	dataBytes := c.ownCachedBytes[HotRecords].Load() + c.ownCachedBytes[Segments].Load()
	return Usage{c.limitBytes, c.ownCachedBytes[Metadata].Load(), dataBytes, c.ownLentBytes.Load(), c.ingestBytes.Load(), c.Admitted.Load()}
}
