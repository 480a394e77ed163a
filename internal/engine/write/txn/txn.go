// Package txn runs serializable transactions. One reads a snapshot and buffers its
// writes, and commits only if nothing that it read has been written since.
package txn

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/engine/read"
	"github.com/siftkv/sift/internal/engine/write"
	"github.com/siftkv/sift/memtable"
)

const (
	// A transaction takes a lease after this many conflicts.
	optimisticTries = 2
	// Bounds on a transaction's first lease. Its nth has n times these.
	minLease = 20 * time.Millisecond
	maxLease = time.Second
)

// leaseTerm grows only linearly, since a try may be long just because it writes to the DB
// and so waits out a lease, and every other writer would wait with it.
func leaseTerm(n int, longestTry time.Duration) time.Duration {
	return min(max(4*longestTry, time.Duration(n)*minLease), time.Duration(n)*maxLease)
}

// Manager is safe for concurrent use.
type Manager struct {
	views     *read.Views
	history   history
	leases    leases
	conflicts atomic.Int64
}

// NewManager returns a manager that keeps up to historyBytes of recent commits' keys. A
// transaction that outlives them conflicts.
func NewManager(views *read.Views, historyBytes int64) *Manager {
	m := &Manager{views: views}
	m.history.maxBytes = historyBytes
	m.leases.token, m.leases.closed = make(chan struct{}, 1), make(chan struct{})
	return m
}

// Applied must be told of every commit, in order, once readers can see it.
func (m *Manager) Applied(number base.Commit, data []byte) {
	if m.history.open.Load() > 0 {
		m.history.record(number, data)
	}
}

// Yield must come before every write outside a transaction.
func (m *Manager) Yield() { m.leases.wait(context.Background(), nil) }

// Conflicts returns how many times a transaction has had to run again.
func (m *Manager) Conflicts() int64 { return m.conflicts.Load() }

// Close releases everyone who waits for a lease.
func (m *Manager) Close() { close(m.leases.closed) }

// Run calls fn until its writes commit through submit, or until an error.
func (m *Manager) Run(ctx context.Context, fn func(*Txn) error, submit func(*write.Write) error) error {
	var held *lease
	defer func() { held.release() }()
	var longest, term time.Duration
	for try, leased := 1, 0; ; try++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		if try > optimisticTries && (held == nil || held != m.leases.current.Load()) {
			leased++
			term = leaseTerm(leased, longest)
			var err error
			if held, err = m.leases.acquire(ctx, term); err != nil {
				return err
			}
		}
		t := &Txn{validUntil: math.MaxUint64}
		conflict, err := m.try(ctx, t, fn, held, submit)
		if !conflict {
			return err
		}
		longest = max(longest, t.took-term)
		m.conflicts.Add(1)
	}
}

func (m *Manager) try(ctx context.Context, t *Txn, fn func(*Txn) error, held *lease, submit func(*write.Write) error) (conflict bool, err error) {
	m.history.begin()
	defer m.history.end()
	start := time.Now()
	if t.Reader, err = m.views.Snapshot(t); err != nil {
		return false, err
	}
	seen := t.Reader.Commit()
	// A transaction that only read saw one moment of the store, which needs no check.
	if err := t.run(fn); err != nil || t.batch.Count == 0 {
		return false, err
	}
	t.took = time.Since(start)
	m.leases.wait(ctx, held)
	if err := ctx.Err(); err != nil {
		return false, err
	}
	w := &write.Write{Data: t.batch.Data, UserBytes: t.batch.UserBytes, Sync: true}
	if t.reads.seal(); !t.reads.empty() {
		w.Valid = func(pending []*write.Write) bool {
			return (t.validUntil == math.MaxUint64 || m.views.Clock.Now() < t.validUntil) &&
				!m.history.touches(seen, &t.reads) &&
				!slices.ContainsFunc(pending, func(w *write.Write) bool { return t.reads.touchedBy(w.Data) })
		}
	}
	err = submit(w)
	return errors.Is(err, write.ErrConflict), err
}

// Txn is one try of a transaction. It implements read.Transaction.
type Txn struct {
	Reader *read.Reader

	batch   batch.Batch
	indexed int                // how much of the batch is in writes
	writes  *memtable.Memtable // made when a read first follows a write

	reads      readSet
	validUntil base.Time
	cursors    []*read.Cursor
	ended      bool
	took       time.Duration
}

// run ends the transaction's reads even if fn panics.
func (t *Txn) run(fn func(*Txn) error) error {
	defer func() {
		for _, c := range t.cursors {
			_ = c.Close() // Its error was fn's to look at.
		}
		_ = t.Reader.Close() // This is the only close.
		t.ended = true
	}()
	return fn(t)
}

// Batch returns where the transaction's writes go.
func (t *Txn) Batch() (*batch.Batch, error) {
	if t.ended {
		return nil, base.ErrClosed
	}
	return &t.batch, nil
}

// Writes implements read.Transaction.
func (t *Txn) Writes() *memtable.Memtable {
	if t.indexed < len(t.batch.Data) {
		if t.writes == nil {
			t.writes = memtable.New(4<<10, 0)
		}
		t.writes.Apply(0, t.batch.Data[t.indexed:], nil)
		t.indexed = len(t.batch.Data)
	}
	return t.writes
}

// SawKey implements read.Transaction.
func (t *Txn) SawKey(key []byte) { t.reads.addKey(key) }

// SawRange implements read.Transaction.
func (t *Txn) SawRange(keys base.Range) { t.reads.ranges = append(t.reads.ranges, keys.Clone()) }

// SawExpiry implements read.Transaction.
func (t *Txn) SawExpiry(at base.Time) { t.validUntil = min(t.validUntil, at) }

// Opened implements read.Transaction.
func (t *Txn) Opened(c *read.Cursor) { t.cursors = append(t.cursors, c) }
