package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/engine/read"
	"github.com/siftkv/sift/internal/engine/write"
)

// Txn is one try of a transaction. It belongs to one goroutine.
type Txn struct {
	Reader *read.Reader
	NoSync bool

	manager  *Manager
	ctx      context.Context
	snapshot *read.Reader
	pending  write.Pending
	disarm   func() // nil unless it came from Begin

	*workspace
	cursors  []*read.Cursor
	unpinned bool
	ended    bool
	lost     bool          // it ended in a conflict
	yielded  time.Duration // how long it waited for leases
}

// run ends the transaction even if fn panics.
func (t *Txn) run(fn func(*Txn) error, held *lease) error {
	defer t.release()
	err := fn(t)
	if t.ended {
		err = cmp.Or(err, errEndedInRun)
	}
	t.end()
	if err == nil && t.batch.Count > 0 {
		if err = t.commit(held); err == nil || t.lost {
			return err
		}
	}
	t.manager.leases.release(held)
	return cmp.Or(t.settle(), err)
}

// Commit ends a transaction that came from Begin.
func (t *Txn) Commit() (err error) {
	if t.disarm == nil && !t.ended {
		return errEndedInRun
	}
	if _, err = t.Batch(); t.ended {
		return err
	}
	defer t.release()
	t.disarm()
	if t.end(); err == nil && t.batch.Count > 0 {
		if err = t.commit(nil); err == nil {
			return nil
		}
	}
	if unsettled := t.settle(); err == nil || errors.Is(unsettled, base.ErrFailed) {
		return unsettled
	}
	return err
}

// Rollback drops the transaction's writes, unless it has ended.
func (t *Txn) Rollback() {
	if t.ended {
		return
	}
	if t.end(); t.disarm != nil {
		t.disarm()
		_ = t.settle() // Only Commit tells whether the reads held.
		t.release()
	}
}

// end completes the set of reads, and refuses further writes.
func (t *Txn) end() {
	for _, c := range t.cursors {
		_ = c.Close() // Its error was the user's to look at.
	}
	t.ended, t.cursors = true, nil
	t.reads.seal()
}

func (t *Txn) release() {
	if !t.ended {
		t.end()
	}
	t.unpin()
}

// unpin comes as early as it can: on a full disk, the write may need the space that the snapshot holds.
func (t *Txn) unpin() {
	_ = t.snapshot.Close() // It may be closed already.
	t.unpinned = true
}

// settle waits until the queued writes that were read are applied. Otherwise a transaction that
// writes nothing needs no check, since it saw one moment of the store.
func (t *Txn) settle() error {
	if !t.pending.Used || t.manager.pipeline.Await(t.pending.Mark) {
		return nil
	}
	if t.unpinned { // Its commit has failed, with an error of its own.
		return t.manager.pipeline.Drain()
	}
	return t.noteLoss(t.reread(nil))
}

func (t *Txn) noteLoss(err error) error {
	if !t.lost && errors.Is(err, ErrConflict) {
		t.lost = true
		t.manager.conflicts.Add(1)
	}
	return err
}

// commit has three ways to learn that the reads hold, and takes the first that works. It compares
// them with the few writes since its snapshot. Failing that it reads them again, and compares
// them with the few writes since then. Failing that it reads them again while each new write is
// compared with them. So the work grows only with what was read, and no history need be kept.
func (t *Txn) commit(held *lease) error {
	m := t.manager
	if len(m.leases.granted()) > 0 {
		start := time.Now()
		if err := m.leases.yield(t.ctx, t.batch.Data, held); err != nil {
			return err
		}
		t.yielded = time.Since(start)
	}
	if t.reads.empty() {
		t.unpin()
	} else if m.DiskShort != nil && m.DiskShort() {
		return t.noteLoss(t.submitWatched(held))
	}
	err := t.submitAfter(&t.pending, held)
	if errors.Is(err, write.ErrStale) {
		var pending write.Pending
		if err = t.reread(&pending); err == nil {
			err = t.submitAfter(&pending, held)
		}
	}
	if errors.Is(err, write.ErrStale) {
		err = t.submitWatched(held)
	}
	return t.noteLoss(err)
}

// submitAfter commits if the reads, which held after the pending writes, are untouched since.
func (t *Txn) submitAfter(pending *write.Pending, held *lease) error {
	return t.submit(pending.Used, held, func(r *write.Recent) (bool, error) {
		if t.reads.empty() {
			return false, nil
		}
		return r.Since(pending.Mark, t.reads.touchedBy)
	})
}

// submitWatched needs no snapshot while its write is queued, and never returns ErrStale.
func (t *Txn) submitWatched(held *lease) error {
	m := t.manager
	select {
	case m.watches <- struct{}{}:
		defer func() { <-m.watches }()
	case <-t.ctx.Done():
		return t.ctx.Err()
	}
	touched, own := false, false
	stop, complete := m.pipeline.Watch(t.pending.Mark, func(data []byte) {
		touched, own = touched || !own && t.reads.touchedBy(data), false
	})
	defer stop()
	if !complete {
		if err := t.reread(nil); err != nil {
			return err
		}
	}
	t.unpin()
	dependent := complete && t.pending.Used
	err := t.submit(dependent, held, func(r *write.Recent) (bool, error) {
		own = true // The watch sees this write next, which may be refused and tried again.
		return touched || dependent && r.Voided(t.pending.Mark), nil
	})
	if errors.Is(err, write.ErrStale) {
		return ErrConflict
	}
	return err
}

func (t *Txn) submit(dependent bool, held *lease, touched func(*write.Recent) (bool, error)) error {
	if err := t.ctx.Err(); err != nil {
		return err
	}
	m := t.manager
	return m.submit(&write.Write{Batch: t.batch, Sync: !t.NoSync, Dependent: dependent, Check: func(r *write.Recent) error {
		conflict, err := touched(r)
		if conflict || t.validUntil != math.MaxUint64 && m.views.Clock.Now() >= t.validUntil {
			return ErrConflict
		}
		if err == nil {
			m.leases.release(held) // The next holder can share this sync.
		}
		return err
	}})
}

// reread returns ErrConflict unless the reads give now what they gave at first. If pending is nil,
// now is after every queued write has been applied. If not, it gets the writes that are queued.
func (t *Txn) reread(pending *write.Pending) error {
	m := t.manager
	if pending == nil || !m.pipeline.KnowsQueue() {
		if err := m.pipeline.Drain(); err != nil {
			return err
		}
	}
	snapshot, queued, err := m.open()
	if err != nil {
		return err
	}
	defer snapshot.Close() //nolint:errcheck // This is the only close.
	now := snapshot
	if pending != nil {
		*pending, now = queued, snapshot.With(read.Additions{Overlay: pending})
	}
	return t.reads.compare(t.ctx, t.snapshot.With(read.Additions{Overlay: &t.pending}), now)
}

// Batch returns where the transaction's writes go.
func (t *Txn) Batch() (*batch.Batch, error) {
	if t.disarm != nil && t.ctx.Err() != nil {
		return nil, fmt.Errorf("%w: the transaction's context has ended: %w", base.ErrClosed, t.ctx.Err())
	}
	if t.ended {
		return nil, base.ErrClosed
	}
	return &t.batch, nil
}

// Opened notes a cursor to close at the end.
func (t *Txn) Opened(c *read.Cursor) { t.cursors = append(t.cursors, c) }
