// Package cache spends one memory budget. Memtables are charged first, then the
// indexes and filters of tables, and a cache of data blocks takes what is left.
package cache

import (
	"container/list"
	"math/rand/v2"
	"sync"
	"sync/atomic"
)

// Cache is safe for concurrent use. A nil Cache keeps nothing.
type Cache struct {
	budget int64
	shards []shard

	memtableBytes, residentBytes, blockBytes atomic.Int64

	mu        sync.Mutex
	residents list.List // of *resident, oldest first
	nextShard int       // to take memory from
}

// New returns a cache that allocates only as it fills.
func New(budgetBytes int64) *Cache {
	count := 1
	for count < maxShards && int64(count)*2*minShardBytes <= budgetBytes {
		count *= 2
	}
	return &Cache{budget: budgetBytes, shards: make([]shard, count)}
}

// SetMemtableBytes charges the memtables' memory, evicting to make room.
func (c *Cache) SetMemtableBytes(n int64) {
	c.memtableBytes.Store(n)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trim()
}

func (c *Cache) spare() int64 {
	return c.budget - c.memtableBytes.Load() - c.residentBytes.Load() - c.blockBytes.Load()
}

func (c *Cache) trim() {
	for empty := 0; c.spare() < 0 && empty < len(c.shards); empty++ {
		c.nextShard = (c.nextShard + 1) % len(c.shards)
		if c.shards[c.nextShard].shrink(c) {
			empty = -1
		}
	}
	for c.spare() < 0 && c.residents.Len() > 0 {
		c.evict(c.residents.Front().Value.(*resident))
	}
}

type resident struct {
	element *list.Element // nil unless charged
	bytes   int64
	clear   func()
}

func (c *Cache) evict(r *resident) {
	if r.element != nil {
		c.residents.Remove(r.element)
		c.residentBytes.Add(-r.bytes)
		r.clear()
		r.element = nil
	}
}

// Slot holds an index or a filter while the budget allows. Reading it takes no lock.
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
	return bytes <= room-c.residentBytes.Load() || bytes <= room && rand.IntN(replaceOneIn) == 0
}

// Keep fills the slot and charges for it.
func (s *Slot[T]) Keep(c *Cache, value *T, bytes int64) {
	const bookkeepingBytes = 256
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.value.CompareAndSwap(nil, value) {
		s.resident = &resident{bytes: bytes + bookkeepingBytes, clear: func() { s.value.Store(nil) }}
		s.resident.element = c.residents.PushBack(s.resident)
		c.residentBytes.Add(s.resident.bytes)
		c.trim()
	}
}

// Drop empties the slot.
func (s *Slot[T]) Drop(c *Cache) {
	if s.Load() == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.evict(s.resident)
}

// Usage is the cache's sizes and counters.
type Usage struct {
	BudgetBytes, ResidentBytes, BlockBytes int64
	Hits, Misses, Admitted                 int64
}

// Usage returns the current figures.
func (c *Cache) Usage() Usage {
	u := Usage{BudgetBytes: c.budget, ResidentBytes: c.residentBytes.Load(), BlockBytes: c.blockBytes.Load()}
	for i := range c.shards {
		s := &c.shards[i]
		s.mu.Lock()
		u.Hits += s.hits
		u.Misses += s.misses + s.bypassed.Load()
		u.Admitted += s.admitted
		s.mu.Unlock()
	}
	return u
}
