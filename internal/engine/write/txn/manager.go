// Package txn runs serializable transactions. One reads a snapshot, with the writes that wait for
// their sync laid over it, and buffers its own. It commits only if nothing that it read has changed.
package txn

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/read"
	"github.com/siftkv/sift/internal/engine/write"
)

// ErrConflict is the result of a transaction whose reads no longer hold.
var ErrConflict = errors.New("sift: transaction conflict: something that it read has changed")

const (
	// A transaction takes a lease after this many conflicts.
	optimisticTries = 2
	// Bounds on a transaction's first lease. Its nth has n times these.
	minLease = 20 * time.Millisecond
	maxLease = time.Second
	// Every write is compared with every watch, so there are few at a time.
	maxWatches = 64
)

// leaseTerm grows only linearly, since a try may be long just because it writes to the DB
// and so waits out a lease, and other writers would wait with it.
func leaseTerm(n int, longestTry time.Duration) time.Duration {
	return min(max(4*longestTry, time.Duration(n)*minLease), time.Duration(n)*maxLease)
}

// Manager is safe for concurrent use.
type Manager struct {
	views     *read.Views
	latest    *read.Reader
	pipeline  *write.Pipeline
	submit    func(*write.Write) error
	diskShort func() bool
	leases    leases
	watches   chan struct{}
	conflicts atomic.Int64
}

// NewManager returns a manager whose writes reach the pipeline through submit. diskShort reports
// whether a write may first have to win back space.
func NewManager(views *read.Views, pipeline *write.Pipeline, submit func(*write.Write) error, diskShort func() bool) *Manager {
	m := &Manager{views: views, latest: views.Latest(), pipeline: pipeline, submit: submit, diskShort: diskShort}
	m.watches, m.leases.closed = make(chan struct{}, maxWatches), make(chan struct{})
	return m
}

// Yield must come before every write outside a transaction.
func (m *Manager) Yield(batch []byte) error { return m.leases.yield(context.Background(), batch, nil) }

// Conflicts returns how many tries of a transaction have lost.
func (m *Manager) Conflicts() int64 { return m.conflicts.Load() }

// Close releases everyone who waits for a lease.
func (m *Manager) Close() { close(m.leases.closed) }

// open returns the state that the queued writes lead to.
func (m *Manager) open() (snapshot *read.Reader, pending write.Pending, err error) {
	done := m.pipeline.Done()
	if snapshot, err = m.views.Snapshot(); err == nil {
		snapshot.AllowSpill()
		pending = m.pipeline.Pending(done)
	}
	return snapshot, pending, err
}

func (m *Manager) begin(ctx context.Context) (_ *Txn, err error) {
	t := &Txn{manager: m, ctx: ctx, workspace: workspaces.Get().(*workspace)}
	if t.snapshot, t.pending, err = m.open(); err != nil {
		return nil, err
	}
	t.Reader = t.snapshot.With(read.Additions{Txn: t.workspace, Overlay: &t.pending, Owner: t})
	return t, nil
}

// Begin returns a transaction for the caller to end. It lets go of its snapshot if ctx ends
// first, or if it is dropped.
func (m *Manager) Begin(ctx context.Context) (*Txn, error) {
	t, err := m.begin(ctx)
	if err != nil {
		return nil, err
	}
	snapshot := t.snapshot // Nothing below may refer to t, or it would never be collected.
	release := func() { _ = snapshot.Close() }
	stop := context.AfterFunc(ctx, release)
	var cleanup runtime.Cleanup
	if m.views.ReleasesDropped() {
		cleanup = runtime.AddCleanup(t, func(release func()) { stop(); release() }, release)
	}
	t.disarm = func() { stop(); cleanup.Stop() }
	return t, nil
}

// Run calls fn until its writes commit, or until an error.
func (m *Manager) Run(ctx context.Context, fn func(*Txn) error) error {
	var held *lease
	defer func() { m.leases.release(held) }()
	var longest, term time.Duration
	for try, leased := 1, 0; ; try++ {
		t, err := m.begin(ctx)
		if err != nil {
			return err
		}
		start := time.Now()
		if err = t.run(fn, held); !t.lost {
			return err
		}
		longest = max(longest, time.Since(start)-t.yielded-term)
		switch err = ctx.Err(); {
		case err != nil || try < optimisticTries:
		case slices.Contains(m.leases.granted(), held):
			held.reads.Store(held.reads.Load().union(&t.reads))
		default:
			leased++
			term = leaseTerm(leased, longest)
			held, err = m.leases.acquire(ctx, t, term)
		}
		if err != nil {
			return err
		}
	}
}

var errEndedInRun = fmt.Errorf("%w: Update ends its own transaction, so its function may not call Commit or Rollback", base.ErrInvalid)
