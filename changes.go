package sift

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/wal"
)

// Change is one committed batch. A single write and a transaction are batches too.
type Change struct {
	Position Position
	Time     time.Time // of the commit, by the writer's clock
	Batch    *Batch
}

// Changes yields every batch after a position, whole, in order and once, and waits for more until
// ctx ends. Applying them to a copy of the store at that position reproduces the store. The caller
// owns each Change. An error is the last item, and a slow loop never slows a writer.
//
// It needs Options.HistoryBytes, and otherwise yields [ErrInvalid]. Where it cannot go on without
// a gap it yields [ErrHistoryGone]; start again from a [Snapshot] and its Position.
//
// In the writer's process it yields only what is durable, and syncs if it must. On a read-only
// store it follows the writer's files, whether or not [DB.Refresh] is called, and may yield what a
// power cut later takes back.
func (db *DB) Changes(ctx context.Context, after Position) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		var untimed error
		err := db.readable(ctx)
		if err == nil {
			err = db.store.Changes(ctx, after.at, func(at base.Position, r wal.Record) bool {
				if r.Time == 0 {
					untimed = fmt.Errorf("%w: the batch at position %v was written while it was off", ErrHistoryGone, at)
					return false
				}
				return yield(Change{Position{at}, r.Time.Std(), batchOf(r.Payload)}, nil)
			})
		}
		if err = cmp.Or(err, untimed); err != nil {
			yield(Change{}, err)
		}
	}
}

// batchOf copies a log record's payload.
func batchOf(payload []byte) *Batch {
	b := &Batch{writes: batch.Batch{Data: clone(payload)}}
	for r := (batch.Reader{Rest: payload}); r.Next(); {
		b.writes.Count++
		b.writes.UserBytes += len(r.Record.Key) + len(r.Record.Value)
		b.writes.AnyLarge = b.writes.AnyLarge || r.Record.IsLarge()
	}
	return b
}

// Refresh makes a read-only store show every write that its writer has made so far, at a cost that
// follows what was written since. Open snapshots and cursors stay as they were, and after an error
// so does the store. A store that is open for writing is always up to date.
func (db *DB) Refresh() error {
	if !db.open.Load() {
		return ErrClosed
	}
	return db.store.Refresh()
}
