package upkeep

import (
	"context"
	"sync"
)

// workerGroup starts a store's workers on demand, and waits for them at the end.
type workerGroup struct {
	mu      sync.Mutex
	working context.Context // nil before open
	stop    context.CancelFunc
	running sync.WaitGroup
}

// open lets workers start, until ctx ends or close is called.
func (g *workerGroup) open(ctx context.Context) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.working, g.stop = context.WithCancel(ctx)
}

// start runs work in a new goroutine, unless the time for work is over.
func (g *workerGroup) start(work func(context.Context)) (started bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	ctx := g.working
	if started = ctx != nil && ctx.Err() == nil; started {
		g.running.Go(func() { work(ctx) })
	}
	return started
}

func (g *workerGroup) close() {
	g.mu.Lock()
	g.stop()
	g.mu.Unlock()
	g.running.Wait()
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

// take waits for a slot, or gives up when ctx ends.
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
