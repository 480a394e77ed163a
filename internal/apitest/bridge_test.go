package apitest

import (
	"bytes"
	"errors"
	"path/filepath"
	"testing"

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
