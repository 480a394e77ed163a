package read

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/memtable"
)

// rig is views of memtables alone.
type rig struct {
	*Views
	t    *testing.T
	last base.Commit
}

func newRig(t *testing.T) *rig {
	tree, _ := files.NewTables(nil, nil, nil).NewTree(nil)
	return &rig{Views: New(memtable.New(4096, 0), tree, base.NewClock(nil)), t: t}
}

func (r *rig) apply(kind base.Kind, key, value string) {
	record := base.Record{Kind: kind, Key: []byte(key), Value: []byte(value), Expires: r.Clock.Now().Add(time.Second)}
	r.last++
	r.Active().Apply(r.last, record.Append(nil, 0), nil)
}

func (r *rig) rotate() { r.Rotate(memtable.New(4096, r.last)) }

// want checks that cursors in both directions and point reads agree on the live keys among a to e.
func (r *rig) want(reader *Reader, keys string) {
	r.t.Helper()
	var forward, backward, got string
	var c Cursor
	if err := reader.Open(&c, base.Range{}); err != nil {
		r.t.Fatal(err)
	}
	for c.Step(false) {
		forward += string(c.Key())
	}
	for c.Step(true) {
		backward = string(c.Key()) + backward
	}
	for key := range strings.SplitSeq("abcde", "") {
		_ = reader.Get([]byte(key), func(*base.Record) { got += key })
	}
	if err := c.Close(); err != nil || forward != keys || backward != keys || got != keys {
		r.t.Errorf("cursors gave %q and %q, and Get %q; want %q (%v)", forward, backward, got, keys, err)
	}
}

func TestTheNewestRecordDecidesForEveryRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		for key := range strings.SplitSeq("abcde", "") {
			r.apply(base.KindValue, key, "old")
		}
		r.rotate()
		r.apply(base.KindTombstone, "a", "")
		r.apply(base.KindRangeDelete, "b", "d")
		r.apply(base.KindValue, "c", "new")
		r.apply(base.KindExpiring, "d", "new")
		r.want(r.Latest(), "cde")
		time.Sleep(time.Second)
		r.want(r.Latest(), "ce")
		for key, want := range map[string]base.Outcome{"a": base.Deleted, "b": base.RangeDeleted, "c": base.Live, "d": base.Expired, "f": 0} {
			if steps, reached, err := r.Latest().Explain([]byte(key)); err != nil || steps[reached-1].Outcome != want {
				t.Errorf("Explain(%s) gave %+v, %v", key, steps, err)
			}
		}
	})
}

func TestSnapshotPinsItsViewAndItsTimeUntilItsLastCursorCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.apply(base.KindExpiring, "a", "v")
		snapshot, _ := r.Snapshot()
		r.apply(base.KindValue, "b", "v")
		r.SetFlushed(r.Current().Tree, memtable.New(0, r.last))
		time.Sleep(time.Minute)
		r.want(snapshot, "a")

		var c Cursor
		if err := errors.Join(snapshot.Open(&c, base.Range{}), snapshot.Close()); err != nil || !c.First() {
			t.Fatal("the cursor ended with its snapshot:", err)
		}
		if p := r.Pinned(); p.Readers != 1 || p.MemtableBytes == 0 || p.OldestAge != time.Minute {
			t.Errorf("with a cursor, %+v is pinned", p)
		}
		if err := c.Close(); err != nil || r.Pinned() != (Pinned{}) {
			t.Errorf("with none, %+v is pinned (%v)", r.Pinned(), err)
		}
	})
}

func TestStopEndsEveryRead(t *testing.T) {
	r := newRig(t)
	snapshot, _ := r.Snapshot()
	r.Stop()
	_, err := r.Snapshot()
	for i, err := range []error{err, r.Latest().Get(nil, nil), snapshot.Open(new(Cursor), base.Range{})} {
		if !errors.Is(err, base.ErrClosed) {
			t.Errorf("read %d got %v", i, err)
		}
	}
}
