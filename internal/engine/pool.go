package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/siftkv/sift/internal/base/cache"
	"github.com/siftkv/sift/internal/engine/upkeep"
)

// Pool is one memory budget and one bound on workers, for any number of stores. It keeps their
// memtables within the budget by flushing them early. No writer waits for another store's flush.
type Pool struct {
	cache  *cache.Cache
	limits upkeep.Limits
	// Memtables are sealed once those being written take sealAtBytes. That is more than one store's
	// memtable, so a store that is alone never flushes early. Once they and the sealed ones take
	// waitAtBytes, a store's writers wait for its flush, unless it holds under its part of spareBytes.
	sealAtBytes, waitAtBytes, spareBytes int64

	mu                       sync.Mutex
	members                  map[*member]struct{}
	activeBytes, sealedBytes int64
	writtenBytes             int64 // ever; the clock that memtables age by
}

// NewPool returns a pool, which has no goroutine and needs no closing.
func NewPool(budgetBytes int64) *Pool {
	eighth := budgetBytes / 8
	return &Pool{
		cache: cache.New(budgetBytes), limits: upkeep.NewLimits(), members: map[*member]struct{}{},
		sealAtBytes: 3 * eighth, waitAtBytes: 5 * eighth, spareBytes: eighth,
	}
}

// member is a pool's account of a writable store. It is that store's read.Budget.
type member struct {
	*cache.Cache
	pool     *Pool
	upkeep   *upkeep.Upkeep
	chargeAt atomic.Int64 // the size of the memtable at which it is next charged

	// Guarded by pool.mu.
	held    cache.Memtables
	since   int64 // pool.writtenBytes when the memtable was new
	sealing bool
}

func (p *Pool) join(c *cache.Cache, u *upkeep.Upkeep) *member {
	m := &member{Cache: c, pool: p, upkeep: u}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.members[m] = struct{}{}
	return m
}

func (m *member) leave() {
	m.pool.mu.Lock()
	defer m.pool.mu.Unlock()
	delete(m.pool.members, m)
}

// Hold implements read.Budget. It charges for the memtable's next step of growth in advance.
func (m *member) Hold(now cache.Memtables) {
	const minStepBytes = 1 << 10
	p := m.pool
	p.mu.Lock()
	if m.held.ActiveBytes == 0 || now.SealedBytes > m.held.SealedBytes {
		m.since = p.writtenBytes
	}
	p.writtenBytes += max(now.ActiveBytes-m.held.ActiveBytes, 0)
	p.activeBytes += now.ActiveBytes - m.held.ActiveBytes
	p.sealedBytes += now.SealedBytes - m.held.SealedBytes
	m.held = now
	p.mu.Unlock()
	if now.ActiveBytes > 0 {
		now.ActiveBytes += max(now.ActiveBytes/16, minStepBytes)
	}
	m.chargeAt.Store(now.ActiveBytes)
	m.Cache.Hold(now)
}

// wrote follows every write, outside the pipeline's turn.
func (m *member) wrote() {
	u := m.upkeep
	if u.Views.Active().HeapBytes() <= m.chargeAt.Load() {
		return
	}
	u.Views.Charge()
	if m.makeRoom() {
		m.chargeAt.Store(0) // Its other writers must wait too.
		start := time.Now()
		_ = u.Flush() // The write has succeeded, and Err has the flush's failure.
		u.Throttle.AddStall(time.Since(start))
	}
}

// makeRoom starts the flushes that the pool needs, and reports whether m must wait for its own.
func (m *member) makeRoom() (mustWait bool) {
	p := m.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.activeBytes > p.sealAtBytes && p.sealOne() {
	}
	return p.activeBytes+p.sealedBytes > p.waitAtBytes &&
		m.held.ActiveBytes+m.held.SealedBytes > p.spareBytes/int64(max(len(p.members), 1))
}

// sealOne starts a flush unless enough are starting, and reports whether it did. It picks by size
// times age. By size alone, idle stores would keep their memory and a busy one would flush scraps.
func (p *Pool) sealOne() bool {
	var chosen *member
	var staying int64
	most := -1.0
	for m := range p.members {
		if m.sealing {
			continue
		}
		staying += m.held.ActiveBytes
		weight := float64(m.held.ActiveBytes) * float64(p.writtenBytes-m.since)
		if m.held.ActiveBytes > 0 && m.held.SealedBytes == 0 && weight > most {
			chosen, most = m, weight
		}
	}
	if chosen == nil || staying <= p.sealAtBytes {
		return false
	}
	// A store that has failed or is closing starts nothing, and so is never chosen again.
	chosen.sealing = true
	chosen.upkeep.StartFlush(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		chosen.sealing = false
	})
	return true
}
