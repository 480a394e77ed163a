package sift

import (
	"cmp"
	"context"
	"iter"

	"github.com/siftkv/sift/internal/base"
)

// Ingest writes any number of entries, in any order, as one write: they become durable and visible
// at one moment, newer than every earlier write, or else not at all. The last entry of a key wins,
// and one that has expired deletes its key. Each is copied, so the iterator may reuse its memory, and
// may read and write the store. An error from it ends the call, and is returned.
//
// Entries that fit a memtable are one synced batch. More are sorted in about a third of the memory
// budget and written straight to tables, while other writers go on. No log has them, so [DB.Changes]
// yields [ErrHistoryGone] there. Input in key order is quickest; any other needs scratch space on
// the disk for its uncompressed size.
func (db *DB) Ingest(ctx context.Context, entries iter.Seq2[Entry, error]) error {
	if entries == nil {
		return invalid("nil iterator")
	}
	if err := cmp.Or(checkContext(ctx), db.writable()); err != nil {
		return err
	}
	records := func(yield func(*base.Record, error) bool) {
		var r base.Record
		for e, err := range entries {
			if r = (base.Record{Kind: base.KindValue, Key: e.Key, Value: e.Value}); !e.Expires.IsZero() {
				r.Kind, r.Expires = base.KindExpiring, base.TimeOf(e.Expires)
			}
			if !yield(&r, err) {
				return
			}
		}
	}
	return db.store.Writer.Ingest(ctx, records, db.store.Cache, db.store.Writer.Apply)
}
