package behaviour

import (
	"bytes"
	"errors"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
)

// withDeadHead returns a store of 200 flushed keys, of which the first 20 are deleted.
func withDeadHead(t *testing.T) *store {
	s := open(t, sift.Options{NoSync: true, Compaction: sift.Tiered})
	s.fill(ascending(200), 20)
	s.flush()
	for i := range 20 {
		ok(t, s.Delete(key(i)))
	}
	return s
}

type cursorMaker interface {
	NewCursor(sift.Range) (*sift.Cursor, error)
}

func wantFirst(t *testing.T, r cursorMaker, want int) {
	t.Helper()
	cursor, err := r.NewCursor(everything)
	ok(t, err)
	if !cursor.First() || !bytes.Equal(cursor.Key(), key(want)) {
		t.Fatalf("the first key is %q (%v), want %s", cursor.Key(), cursor.Err(), key(want))
	}
	ok(t, cursor.Close())
}

func TestDeadHeadIsSkippedOnlyOnce(t *testing.T) {
	s := withDeadHead(t)
	wantFirst(t, s, 20)
	if skipped := s.skippedBy(func() { wantFirst(t, s, 20) }); skipped != 0 {
		t.Errorf("the second cursor skipped %d entries", skipped)
	}
}

func TestOldSnapshotsDeadHeadHidesNoLaterWrite(t *testing.T) {
	for _, flush := range []bool{false, true} {
		s := withDeadHead(t)
		old := s.snapshot()
		ok(t, s.Put(key(7), nil))
		if flush {
			s.flush()
			ok(t, s.Put(key(300), nil))
		}
		wantFirst(t, old, 20)
		wantFirst(t, s, 7)
		s.reopen()
		wantFirst(t, s, 7)
	}
}

func TestRolledBackDeletesLeaveNoDeadHead(t *testing.T) {
	s := withDeadHead(t)
	rollBack := errors.New("roll back")
	err := s.Update(t.Context(), func(txn *sift.Txn) error {
		for i := 20; i < 40; i++ {
			ok(t, txn.Delete(key(i)))
		}
		wantFirst(t, txn, 40)
		return rollBack
	})
	if !errors.Is(err, rollBack) {
		t.Fatal(err)
	}
	wantFirst(t, s, 20)
}

func TestCheckpointAfterSkippingADeadHead(t *testing.T) {
	for _, flush := range []bool{false, true} {
		s := withDeadHead(t)
		if flush {
			s.flush()
		}
		wantFirst(t, s, 20)
		dir := filepath.Join(t.TempDir(), "copy")
		ok(t, s.Checkpoint(t.Context(), dir))
		copied, err := sift.Open(dir, sift.Options{})
		ok(t, err)
		wantFirst(t, copied, 20)
		ok(t, copied.Close())
	}
}

func TestPoppingAQueueInOneTransactionIsLinear(t *testing.T) {
	const n = 1000
	s := open(t, sift.Options{InMemory: true})
	s.fill(ascending(n+1), 20)
	skipped := s.skippedBy(func() {
		s.update(func(txn *sift.Txn) error {
			for i := range n {
				wantFirst(t, txn, i)
				ok(t, txn.Delete(key(i)))
			}
			return nil
		})
	})
	if wantFirst(t, s, n); skipped > 20*n {
		t.Errorf("%d pops skipped %d entries", n, skipped)
	}
}

// Scans that skip much cause a merge of their range.
func TestScanBoundLongerThanAnyKeyDamagesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := open(t, sift.Options{NoSync: true})
		s.fill(ascending(50_000), 100)
		s.compact(everything)
		for i := 10_000; i < 11_000; i++ {
			ok(t, s.Delete(key(i)))
		}
		ok(t, s.DeleteRange(keyRange(11_000, 11_100)))
		s.flush()
		dead := sift.Range{Start: key(10_000), End: append(key(11_050), bytes.Repeat([]byte{0xff}, sift.MaxKeyBytes)...)}
		for merges, scans := s.Stats().Compaction.Merges, 0; s.Stats().Compaction.Merges == merges; scans++ {
			new(oracle).checkScans(t, s, dead)
			if time.Sleep(10 * time.Millisecond); scans > 200 { // Too soon for an idle merge.
				t.Fatal("the scans caused no merge")
			}
		}
		s.fill(ascending(11_090)[11_060:], 3)
		s.waitIdle()
		s.reopen()
		s.verify()
	})
}

func TestScansOfAnOldSnapshotCauseNoFlushes(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := open(t, sift.Options{InMemory: true})
		s.fill(ascending(5000), 20)
		s.flush()
		for i := range 4000 {
			ok(t, s.Delete(key(i)))
		}
		old := s.snapshot()
		s.flush()
		before := s.Stats().Compaction.Flushes
		for i := range 100 {
			ok(t, s.Put(key(9000+i), nil))
			wantFirst(t, old, 4000)
			synctest.Wait()
		}
		if flushes := s.Stats().Compaction.Flushes - before; flushes > 0 {
			t.Errorf("%d flushes", flushes)
		}
	})
}
