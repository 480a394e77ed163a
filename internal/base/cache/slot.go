package cache

import (
	"container/list"
	"sync/atomic"
	"time"
)

const (
	// bookkeepingBytes is what filling a slot costs besides its value.
	bookkeepingBytes = 256
	// missesToDisplace is how often a slot must miss before it competes for memory that is in use.
	missesToDisplace = 32
)

// Slot holds one value while the budget allows. Its zero value is empty.
type Slot[T any] struct {
	value atomic.Pointer[T]
	entry
}

// entry is what the policy knows of a slot.
type entry struct {
	used   atomic.Bool
	misses atomic.Int32

	// Guarded by budget.mu.
	since    int64         // when used, or for an empty slot misses, was last cleared
	seen     time.Duration // when evictIdle cleared used, or 0 if it may have been used since
	owner    *Cache
	element  *list.Element // nil unless charged
	bytes    int64
	priority Priority
	reserved bool // the value is still being read, so it has had no chance to be used
	empty    func()
}

// Load returns the value, or nil if it must be read from its file.
func (s *Slot[T]) Load() *T {
	value := s.value.Load()
	if value != nil && !s.used.Load() { // Most hits write nothing, so processors share the line.
		s.used.Store(true)
	}
	return value
}

// Admits counts a miss, and reports whether to Put so many more bytes. It does not before
// minMisses misses, and a nil cache never does.
func (e *entry) Admits(c *Cache, p Priority, bytes int64, minMisses int) bool {
	if c == nil {
		return false
	}
	bytes += bookkeepingBytes
	misses := int(e.misses.Add(1))
	if c.Room(p) >= bytes {
		return misses >= minMisses
	}
	if misses < max(minMisses, missesToDisplace) || !c.mu.TryLock() {
		return false
	}
	defer c.mu.Unlock()
	for c.Room(p) < bytes && c.step(p, e.since) {
	}
	c.evictIdle(p, bytes)
	e.misses.Store(0)
	e.since = c.now
	return c.Room(p) >= bytes
}

// Put fills or refills the slot, and evicts to make room. A nil value reserves memory for
// one that is being read.
func (s *Slot[T]) Put(c *Cache, p Priority, value *T, bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.element == nil {
		s.element, s.priority, s.empty = c.rings[p].PushBack(&s.entry), p, func() { s.value.Store(nil) }
	}
	s.owner, s.since, s.seen, s.reserved = c, c.now, 0, value == nil
	s.resize(bytes + bookkeepingBytes)
	s.misses.Store(0)
	s.value.Store(value)
	c.trim()
}

func (e *entry) resize(bytes int64) {
	e.owner.cachedBytes[e.priority].Add(bytes - e.bytes)
	e.owner.ownCachedBytes[e.priority].Add(bytes - e.bytes)
	e.bytes = bytes
}

// Drop empties the slot. Its owner must, before it lets go of it.
func (e *entry) Drop(c *Cache) {
	if c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.evict(e)
	}
}
