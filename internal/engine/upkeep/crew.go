package upkeep

import (
	"context"
	"sync"
)

// crew starts a store's workers on demand, and waits for them at the end.
type crew struct {
	mu      sync.Mutex
	working context.Context // nil before open and after close
	running sync.WaitGroup
}

func (c *crew) open(working context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.working = working
}

// start runs work in a new goroutine, unless the time for work is over.
func (c *crew) start(work func(context.Context)) (started bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx := c.working
	if started = ctx != nil && ctx.Err() == nil; started {
		c.running.Go(func() { work(ctx) })
	}
	return started
}

func (c *crew) close() {
	c.mu.Lock()
	c.working = nil
	c.mu.Unlock()
	c.running.Wait()
}

// StartFlush seals the memtable on another goroutine, which then calls sealed. It does nothing in a
// store that has failed or closed.
func (u *Upkeep) StartFlush(sealed func()) {
	u.crew.start(func(context.Context) {
		_ = u.seal(u.open) // Its failures are the flush's or the store's, and Err has them.
		sealed()
	})
}

// Limits bounds the background work of all the stores that share it. Its zero value bounds nothing.
type Limits struct {
	// A flush has slots of its own, so that it never waits for another store's long merge.
	flushes, merges slots
}

// NewLimits returns limits that keep any number of stores to about one store's workers.
// Each kind has one slot more than a store can use, so that one whose disk hangs stops no other.
func NewLimits() Limits {
	n := max(Workers(), 2) + 1
	return Limits{make(slots, n), make(slots, n)}
}

type slots chan struct{}

// enter takes a slot, or gives up when ctx ends. It releases held while it waits.
func (s slots) enter(ctx context.Context, held sync.Locker) (leave func()) {
	if s == nil {
		return func() {}
	}
	held.Unlock()
	defer held.Lock()
	return s.take(ctx)
}

func (s slots) take(ctx context.Context) (leave func()) {
	if s == nil {
		return func() {}
	}
	select {
	case s <- struct{}{}:
		return func() { <-s }
	case <-ctx.Done():
		return func() {}
	}
}
