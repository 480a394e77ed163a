package write

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/siftkv/sift/internal/base"
)

// progress tells the readers of a store's history how far they may go, at the cost to a writer of a
// few atomic operations.
type progress struct {
	applied atomic.Uint64
	synced  atomic.Uint64                 // by a writer; never ahead of what readers can see
	arrival atomic.Pointer[chan struct{}] // closed by the next commit; nil if no one waits

	mu           sync.Mutex // held across a sync, so that those who wait for it share it
	syncedBeside base.Commit
}

// Applied notes a commit that readers can see. It needs the pipeline's turn.
func (ls *Logs) Applied(commit base.Commit) {
	p := &ls.progress
	if !ls.dirty && ls.unsynced == nil {
		p.synced.Store(uint64(commit))
	}
	if p.applied.Store(uint64(commit)); p.arrival.Load() != nil {
		close(*p.arrival.Swap(nil))
	}
}

// AwaitApplied waits for Applied to be told of a commit after the given one. It needs no turn.
func (ls *Logs) AwaitApplied(ctx context.Context, after base.Commit) error {
	p, health := &ls.progress, ls.dir.Health
	for base.Commit(p.applied.Load()) <= after {
		if err := cmp.Or(ctx.Err(), health.Err()); err != nil {
			return err
		}
		p.arrival.CompareAndSwap(nil, new(make(chan struct{})))
		if arrival := p.arrival.Load(); arrival != nil && base.Commit(p.applied.Load()) <= after {
			select {
			case <-*arrival:
			case <-ctx.Done():
			case <-health.Context().Done():
			}
		}
	}
	return nil
}

// Durable returns a durable commit after the given one, which must be older than the last applied.
// If there is none it syncs, while writers go on, and says so. It needs no turn.
func (ls *Logs) Durable(after base.Commit) (last base.Commit, synced bool, err error) {
	p := &ls.progress
	if last = base.Commit(p.synced.Load()); last > after {
		return last, false, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.syncedBeside > after {
		return p.syncedBeside, false, nil
	}
	last = base.Commit(p.applied.Load())
	for _, l := range ls.list() {
		if l.used.Load() {
			if err := l.use(func() error { return cmp.Or(l.file.SyncBeside(), l.file.Check()) }); err != nil {
				return 0, false, ls.dir.Health.Fail(err)
			}
		}
	}
	// A failed sync that a writer met may have lost what this one passed over.
	if err = ls.dir.Health.Err(); err == nil {
		p.syncedBeside = last
	}
	return last, true, err
}
