// Package cache spends one memory budget. Memtables are charged first, then the
// indexes and filters of tables, and data takes what is left: whole segments of tables
// if the store would fit, and otherwise single blocks.
package cache

import (
	"container/list"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
)

// Cache is safe for concurrent use. A nil Cache keeps nothing.
type Cache struct {
	// NoData, if set before the first use, keeps out segments and blocks.
	NoData bool

	budget int64
	shards []shard

	storeBytes, memtableBytes, blockBytes atomic.Int64

	mu                  sync.Mutex
	residents, segments tier    // filters and indexes, and data
	growth              float64 // of the last segment kept
	segmentBlocks       int64   // ever admitted
	nextShard           int     // to take memory from

	_         [64]byte // keeps scans' stores off the line that every reader loads
	lentBytes atomic.Int64
}

// tier is the filled slots of one priority.
type tier struct {
	bytes     atomic.Int64
	list.List // of *resident, oldest first
}

// New returns a cache that allocates only as it fills.
func New(budgetBytes int64) *Cache {
	count := 1
	for count < maxShards && int64(count)*2*minShardBytes <= budgetBytes {
		count *= 2
	}
	c := &Cache{budget: budgetBytes, shards: make([]shard, count)}
	c.storeBytes.Store(math.MaxInt64) // until it is known
	return c
}

// SetMemtableBytes charges the memtables' memory, evicting to make room.
func (c *Cache) SetMemtableBytes(n int64) {
	c.memtableBytes.Store(n)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trim()
}

// SetStoreBytes says how large the store's records are before compression.
func (c *Cache) SetStoreBytes(n int64) {
	if c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.storeBytes.Store(n)
		c.trim()
	}
}

func (c *Cache) spare() int64 {
	return c.budget - c.memtableBytes.Load() - c.residents.bytes.Load() - c.segments.bytes.Load() - c.blockBytes.Load()
}

// Fits reports whether the budget would hold about all of the store, if it grew so many times in memory.
func (c *Cache) Fits(growth float64) bool {
	return c != nil && !c.NoData && float64(c.storeBytes.Load())*growth <= float64(c.budget+c.budget/8)
}

// spareForSegments always leaves some room for the blocks of those that are left out.
func (c *Cache) spareForSegments() int64 { return c.spare() + c.blockBytes.Load() - c.budget/32 }

// Spares reports whether there is room for a segment of this size.
func (c *Cache) Spares(bytes int64) bool {
	return min(c.spare(), c.spareForSegments()) >= bytes+bookkeepingBytes
}

// Borrow asks for memory to read ahead in. All loans together come to an eighth of the budget at most,
// and on top of it.
func (c *Cache) Borrow(bytes int64) bool {
	if c == nil || c.lentBytes.Load()+bytes > c.budget/8 {
		return false
	}
	c.lentBytes.Add(bytes)
	return true
}

// Repay ends a loan.
func (c *Cache) Repay(bytes int64) { c.lentBytes.Add(-bytes) }

func (c *Cache) trim() {
	for c.segments.Len() > 0 && (c.spareForSegments() < 0 || !c.Fits(c.growth)) {
		c.segments.Front().Value.(*resident).evict()
	}
	for empty := 0; c.spare() < 0 && empty < len(c.shards); empty++ {
		c.nextShard = (c.nextShard + 1) % len(c.shards)
		if c.shards[c.nextShard].shrink(c) {
			empty = -1
		}
	}
	for c.spare() < 0 && c.residents.Len() > 0 {
		c.residents.Front().Value.(*resident).evict()
	}
}

// bookkeepingBytes is what filling a slot costs besides its value.
const bookkeepingBytes = 256

type resident struct {
	tier    *tier
	element *list.Element // nil unless charged
	bytes   int64
	clear   func()
}

func (r *resident) evict() {
	if r.element != nil {
		r.tier.Remove(r.element)
		r.tier.bytes.Add(-r.bytes)
		r.clear()
		r.element = nil
	}
}

// Slot holds an index, a filter or a segment while the budget allows. Reading it takes no lock.
type Slot[T any] struct {
	value    atomic.Pointer[T]
	resident *resident // guarded by Cache.mu
}

// Load returns the value, or nil if it must be read from its file.
func (s *Slot[T]) Load() *T { return s.value.Load() }

// When the budget is spent, one read in this many replaces the oldest resident. Hot
// ones soon get in, and reads spread over too many do not churn the heap.
const replaceOneIn = 64

// Admits reports whether a value of this size should be kept in a slot.
func (c *Cache) Admits(bytes int64) bool {
	if c == nil {
		return false
	}
	room := c.budget - c.memtableBytes.Load()
	return bytes <= room-c.residents.bytes.Load() || bytes <= room && rand.IntN(replaceOneIn) == 0
}

// Keep fills the slot with a filter or an index, and charges for it.
func (s *Slot[T]) Keep(c *Cache, value *T, bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.fill(&c.residents, value, bytes)
	c.trim()
}

// KeepSpare fills the slot with a segment of so many blocks, if that displaces nothing. It stays
// while the store fits at this growth.
func (s *Slot[T]) KeepSpare(c *Cache, value *T, bytes int64, blocks int, growth float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Fits(growth) && c.Spares(bytes) {
		c.growth = growth
		s.fill(&c.segments, value, bytes)
		c.segmentBlocks += int64(blocks)
	}
}

func (s *Slot[T]) fill(t *tier, value *T, bytes int64) {
	if s.value.CompareAndSwap(nil, value) {
		s.resident = &resident{tier: t, bytes: bytes + bookkeepingBytes, clear: func() { s.value.Store(nil) }}
		s.resident.element = t.PushBack(s.resident)
		t.bytes.Add(s.resident.bytes)
	}
}

// Drop empties the slot.
func (s *Slot[T]) Drop(c *Cache) {
	if s.Load() == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s.resident.evict()
}

// Usage is the cache's sizes and counters.
type Usage struct {
	BudgetBytes, ResidentBytes, DataBytes int64
	Admitted                              int64 // blocks
}

// Usage returns the current figures.
func (c *Cache) Usage() Usage {
	u := Usage{BudgetBytes: c.budget, ResidentBytes: c.residents.bytes.Load(), DataBytes: c.blockBytes.Load() + c.segments.bytes.Load()}
	c.mu.Lock()
	u.Admitted = c.segmentBlocks
	c.mu.Unlock()
	for i := range c.shards {
		s := &c.shards[i]
		s.mu.Lock()
		u.Admitted += s.admitted
		s.mu.Unlock()
	}
	return u
}
