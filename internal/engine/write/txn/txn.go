package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	if t.unpin(); !t.lost { // A loser's reads and writes may be in a lease.
		t.recycle()
		t.workspace = nil
	}
}

// unpin comes as early as it can: on a full disk, the write may need the space that the snapshot holds.
func (t *Txn) unpin() {
	_ = t.snapshot.Close() // It may be closed already.
	t.unpinned = true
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
