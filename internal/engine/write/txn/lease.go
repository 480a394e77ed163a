package txn

import (
	"container/list"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siftkv/sift/internal/base"
)

// lease makes the writers of what a transaction has read wait, so that one that keeps losing gets
// its turn. It ends by itself, since the holder may be waiting for one of those writers.
type lease struct {
	reads  atomic.Pointer[readSet]
	writes []byte // of the try that lost
	done   chan struct{}

	queued *list.Element // nil once it has ended
	timer  *time.Timer
}

func (l *lease) contendsWith(o *lease) bool {
	return l.reads.Load().touchedBy(o.writes) || o.reads.Load().touchedBy(l.writes)
}

// leases grants those that contend in order of asking, and others at once.
type leases struct {
	held   atomic.Pointer[[]*lease] // in order of granting
	closed chan struct{}

	mu    sync.Mutex
	queue list.List // of every lease, granted or not
}

// acquire returns a lease on what a try has read.
func (ls *leases) acquire(ctx context.Context, lost *Txn, term time.Duration) (*lease, error) {
	l := &lease{writes: lost.batch.Data, done: make(chan struct{})}
	l.reads.Store(&lost.reads)
	ls.mu.Lock()
	l.queued = ls.queue.PushBack(l)
	// Each waits for the last rival before it, so the end of a lease wakes few.
	for e := l.queued.Prev(); e != nil; {
		rival := e.Value.(*lease)
		if e = e.Prev(); !l.contendsWith(rival) {
			continue
		}
		ls.mu.Unlock()
		if err := ls.await(ctx, rival); err != nil {
			ls.release(l)
			return nil, err
		}
		ls.mu.Lock()
		e = l.queued.Prev()
	}
	defer ls.mu.Unlock()
	ls.held.Store(new(append(slices.Clip(ls.granted()), l)))
	l.timer = time.AfterFunc(term, func() { ls.release(l) })
	return l, nil
}

func (ls *leases) granted() []*lease {
	if held := ls.held.Load(); held != nil {
		return *held
	}
	return nil
}

// release may be called again, and with nil.
func (ls *leases) release(l *lease) {
	if l == nil {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l.queued == nil {
		return
	}
	ls.queue.Remove(l.queued)
	if l.queued = nil; l.timer != nil {
		l.timer.Stop()
		ls.held.Store(new(slices.DeleteFunc(slices.Clone(ls.granted()), func(o *lease) bool { return o == l })))
	}
	close(l.done)
}

// yield waits out the leases that a batch touches. It waits for none granted later, so a queue of
// leases cannot starve a writer, nor for one after its own, so no two holders wait for each other.
func (ls *leases) yield(ctx context.Context, data []byte, own *lease) error {
	for _, l := range ls.granted() {
		if l == own {
			break
		}
		if l.reads.Load().touchedBy(data) {
			if err := ls.await(ctx, l); err != nil {
				return err
			}
		}
	}
	return nil
}

func (ls *leases) await(ctx context.Context, l *lease) error {
	select {
	case <-l.done:
		return nil
	case <-ls.closed:
		return base.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}
