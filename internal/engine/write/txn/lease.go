package txn

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siftkv/sift/internal/base"
)

// lease makes other writers wait, so that a transaction that keeps losing gets its turn.
// It ends by itself, since the holder may be waiting for one of those writers.
type lease struct {
	done  chan struct{}
	end   func()
	timer *time.Timer
}

// leases grants one lease at a time, in order of asking.
type leases struct {
	current atomic.Pointer[lease]
	token   chan struct{} // full while a lease is held
	closed  chan struct{}
}

func (ls *leases) acquire(ctx context.Context, term time.Duration) (*lease, error) {
	select {
	case ls.token <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-ls.closed:
		return nil, base.ErrClosed
	}
	l := &lease{done: make(chan struct{})}
	l.end = sync.OnceFunc(func() {
		ls.current.Store(nil)
		close(l.done)
		<-ls.token
	})
	ls.current.Store(l)
	l.timer = time.AfterFunc(term, l.end)
	return l, nil
}

func (l *lease) release() {
	if l != nil {
		l.timer.Stop()
		l.end()
	}
}

// wait waits out the current lease unless it is own. It does not wait for the next, so a
// queue of leases cannot starve plain writers; each of those can make a holder conflict only once.
func (ls *leases) wait(ctx context.Context, own *lease) {
	if l := ls.current.Load(); l != nil && l != own {
		select {
		case <-l.done:
		case <-ls.closed:
		case <-ctx.Done():
		}
	}
}
