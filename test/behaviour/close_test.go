package behaviour

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/siftkv/sift"
)

// lastError drains a scan and returns its last item's error.
func lastError(scan iter.Seq2[sift.Entry, error]) (last error) {
	for _, last = range scan {
	}
	return last
}

// pointReadErrors makes each point read of key and returns its error by name.
func pointReadErrors(r reader, key []byte) map[string]error {
	return map[string]error{
		"Get":         errorOf(r.Get(key)),
		"GetEntry":    errorOf(r.GetEntry(key)),
		"AppendValue": errorOf(r.AppendValue(nil, key)),
		"Has":         errorOf(r.Has(key)),
		"GetMany":     errorOf(r.GetMany([][]byte{key})),
	}
}

func rangeReadErrors(r reader, bounds sift.Range) map[string]error {
	cursor, err := r.NewCursor(bounds)
	if err == nil {
		err = cursor.Close()
	}
	return map[string]error{
		"Scan":         lastError(r.Scan(bounds)),
		"ScanBackward": lastError(r.ScanBackward(bounds)),
		"NewCursor":    err,
	}
}

func writeErrors(w writer, key []byte) map[string]error {
	return map[string]error{
		"Put":         w.Put(key, nil),
		"PutTTL":      w.PutTTL(key, nil, time.Hour),
		"PutEntry":    w.PutEntry(sift.Entry{Key: key}),
		"Delete":      w.Delete(key),
		"DeleteRange": w.DeleteRange(sift.Range{End: key}),
	}
}

// storeWriteErrors makes each call that changes a store and that only a DB has.
func storeWriteErrors(t *testing.T, db *sift.DB) map[string]error {
	var batch sift.Batch
	batch.Put(key(0), nil)
	return map[string]error{
		"DeleteAll": db.DeleteAll(),
		"Apply":     db.Apply(&batch),
		"Update":    db.Update(t.Context(), func(txn *sift.Txn) error { return txn.Put(key(0), nil) }),
		"Flush":     db.Flush(),
		"Compact":   db.Compact(t.Context(), everything),
	}
}

func wantErrors(t *testing.T, receiver string, want error, results ...map[string]error) {
	t.Helper()
	for _, result := range results {
		for call, err := range result {
			wantError(t, receiver+"."+call, err, want)
		}
	}
}

func wantCursorClosed(t *testing.T, c *sift.Cursor) {
	t.Helper()
	if c.Next() || c.Prev() || c.First() || c.Last() || c.Seek(key(1)) {
		t.Error("a closed cursor moved")
	}
	if c.Key() != nil || c.Value() != nil || !c.Expires().IsZero() {
		t.Errorf("a closed cursor is at %q", c.Key())
	}
	wantError(t, "Cursor.Err", c.Err(), sift.ErrClosed)
}

func TestEveryCallAfterCloseReturnsErrClosed(t *testing.T) {
	t.Parallel()
	s := open(t, unsynced)
	s.fill(ascending(100), 100)
	s.flush()
	snapshot := s.snapshot()
	cursor := new(oracle).track(t, s, everything).Cursor
	cursor.First()
	lent := cursor.Value()
	ok(t, s.Close())

	if !bytes.Equal(lent, noise(0, 100)) {
		t.Error("Close changed a value that a cursor had lent")
	}
	wantErrors(t, "DB", sift.ErrClosed,
		pointReadErrors(s, key(1)), pointReadErrors(s, absentKey(1)), rangeReadErrors(s, everything),
		writeErrors(s, key(1)), storeWriteErrors(t, s.DB),
		map[string]error{
			"NewSnapshot": errorOf(s.NewSnapshot()),
			"Explain":     errorOf(s.Explain(key(1))),
			"Sync":        s.Sync(),
			"WaitIdle":    s.WaitIdle(t.Context()),
			"Verify":      s.Verify(t.Context()),
			"Checkpoint":  s.Checkpoint(t.Context(), filepath.Join(s.root, "copy")),
			"Err":         s.Err(),
			"Close":       s.Close(),
		})
	wantErrors(t, "Snapshot", sift.ErrClosed, pointReadErrors(snapshot, key(1)), rangeReadErrors(snapshot, everything),
		map[string]error{"WriteTo": errorOf(snapshot.WriteTo(io.Discard))})
	wantCursorClosed(t, cursor)
	wantError(t, "Cursor.Close", cursor.Close(), sift.ErrClosed)
	_ = snapshot.Close()
	if batches := s.Stats().Writes.Batches; batches != 100 {
		t.Errorf("Stats after Close counts %d batches, want 100", batches)
	}
}

func TestSnapshotsCursorsAndTransactionsRefuseUseAfterTheirEnd(t *testing.T) {
	t.Parallel()
	s, want := open(t, unsynced), letters("abc")
	s.load(want)
	s.flush()

	snapshot := s.snapshot()
	ok(t, snapshot.Close())
	_ = snapshot.Close() // must not release the view twice
	wantErrors(t, "Snapshot", sift.ErrClosed, pointReadErrors(snapshot, key(1)), rangeReadErrors(snapshot, everything))

	closed := want.track(t, s, everything)
	closed.step(t, move{method: "First"})
	ok(t, closed.Close())
	next := want.track(t, s, everything) // may reuse the closed one's buffers
	next.step(t, move{method: "First"})
	_ = closed.Close()
	wantCursorClosed(t, closed.Cursor)
	next.step(t, move{method: "Next"})
	ok(t, next.Close())

	var ended *sift.Txn
	var leaked *sift.Cursor
	s.update(func(txn *sift.Txn) (err error) {
		ended = txn
		leaked, err = txn.NewCursor(everything)
		return err
	})
	wantErrors(t, "Txn", sift.ErrClosed, pointReadErrors(ended, key(1)), rangeReadErrors(ended, everything), writeErrors(ended, key(1)))
	_ = leaked.Close()

	want.check(t, s, key(1))
	if pinned := s.Stats().Views.Pinned; pinned != 0 {
		t.Errorf("%d views are pinned", pinned)
	}
}

func TestCloseInsideAScanOrTransactionEndsItWithErrClosed(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := open(t, unsynced)
		s.fill(ascending(100), 100)
		var last error
		for _, last = range s.Scan(everything) {
			_ = s.Close()
		}
		wantError(t, "Scan", last, sift.ErrClosed)

		s.start()
		wantError(t, "Update", s.Update(t.Context(), func(txn *sift.Txn) error {
			return errors.Join(txn.Put(key(0), nil), s.Close())
		}), sift.ErrClosed)
	})
}

func TestCloseDuringUseGivesErrClosedOrTheRightResult(t *testing.T) {
	t.Parallel()
	const n, valueBytes = 500, 50
	s := openIn(t, tinyTables, sift.Options{NoSync: true, MemtableBytes: 16 * kib})
	s.fill(shuffled(n), valueBytes)
	scanAll := func(r reader) error {
		seen := 0
		for e, err := range r.Scan(keyRange(0, n)) {
			if err != nil {
				return err
			}
			if !bytes.Equal(e.Value, noise(seen, valueBytes)) {
				return fmt.Errorf("item %d is %s", seen, describe(&e))
			}
			seen++
		}
		if seen != n {
			return fmt.Errorf("the scan ended after %d keys without an error", seen)
		}
		return nil
	}
	acknowledged := 0
	users := []func(i int) error{
		func(i int) error {
			value, err := s.Get(key(i % n))
			if err == nil && !bytes.Equal(value, noise(i%n, valueBytes)) {
				return fmt.Errorf("Get(%s) = %q", key(i%n), value)
			}
			return err
		},
		func(int) error { return scanAll(s) },
		func(int) error {
			snapshot, err := s.NewSnapshot()
			if err != nil {
				return err
			}
			defer snapshot.Close()
			return scanAll(snapshot)
		},
		func(int) error {
			err := s.Put(key(n+acknowledged), nil)
			if err == nil {
				acknowledged++
			}
			return err
		},
		func(int) error {
			return s.Update(t.Context(), func(txn *sift.Txn) error { return increment(txn, []byte("counter")) })
		},
		func(i int) error { return s.Compact(t.Context(), keyRange(i%n, i%n+50)) },
		func(int) error { s.Stats(); return s.Verify(t.Context()) },
		func(int) error { return errors.Join(s.Sync(), s.Flush()) },
	}
	for range size(5, 2) {
		var started sync.WaitGroup
		started.Add(len(users))
		concurrently(t, len(users)+2, func(role int) (err error) {
			if role >= len(users) {
				started.Wait()
				err = s.Close()
			} else {
				err = users[role](0)
				started.Done()
				for i := 1; err == nil; i++ {
					err = users[role](i)
				}
			}
			if errors.Is(err, sift.ErrClosed) {
				return nil
			}
			return err
		})
		s.start()
		if stored := count(t, s, sift.Range{Start: key(n)}); stored < acknowledged {
			t.Fatalf("%d puts were acknowledged, but %d survived", acknowledged, stored)
		}
	}
}
