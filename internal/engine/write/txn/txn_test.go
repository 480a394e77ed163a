package txn

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/read"
	"github.com/siftkv/sift/internal/engine/write"
	"github.com/siftkv/sift/memtable"
)

// rig is a manager over one memtable, with no log.
type rig struct {
	*Manager
	last base.Commit
}

func newRig(historyBytes int64) *rig {
	tree, _ := files.NewTables(nil, nil, nil).NewTree(nil)
	return &rig{Manager: NewManager(read.New(memtable.New(4096, 0), tree, base.NewClock(nil)), historyBytes)}
}

func (r *rig) submit(w *write.Write) error {
	if w.Valid != nil && !w.Valid(nil) {
		return write.ErrConflict
	}
	r.last++
	r.views.Active().Apply(r.last, w.Data, nil)
	r.Applied(r.last, w.Data)
	return nil
}

// run runs a transaction that reads the key b and the range from m to p, and calls meanwhile on each try.
func (r *rig) run(t *testing.T, meanwhile func(try int)) (tries int) {
	err := r.Run(t.Context(), func(txn *Txn) error {
		var c read.Cursor
		if txn.Reader.Open(&c, base.Range{Start: []byte("m"), End: []byte("p")}) == nil {
			c.First()
		}
		_ = txn.Reader.Get([]byte("b"), func(*base.Record) {})
		tries++
		meanwhile(tries)
		return txn.batch.Delete([]byte("z"))
	}, r.submit)
	if err != nil {
		t.Fatal(err)
	}
	return tries
}

func (r *rig) commit(record base.Record) { _ = r.submit(&write.Write{Data: record.Append(nil, 0)}) }

func put(key string) base.Record { return base.Record{Kind: base.KindValue, Key: []byte(key)} }

func TestTransactionRerunsOnlyForWritesThatMayTouchItsReads(t *testing.T) {
	deleteRange := func(start, end string) base.Record {
		return base.RangeDelete(base.Range{Start: []byte(start), End: []byte(end)})
	}
	for name, c := range map[string]struct {
		other        base.Record
		historyBytes int64
		tries        int
	}{
		"the key":                  {put("b"), 1000, 2},
		"a key in the range":       {put("n"), 1000, 2},
		"the range's end":          {put("p"), 1000, 1},
		"a range over the key":     {deleteRange("a", "c"), 1000, 2},
		"a range between them":     {deleteRange("c", "m"), 1000, 1},
		"a write that's forgotten": {put("p"), 1, 2},
	} {
		r := newRig(c.historyBytes)
		if tries := r.run(t, func(try int) {
			if try == 1 {
				r.commit(c.other)
			}
		}); tries != c.tries || r.Conflicts() != int64(c.tries-1) {
			t.Errorf("%s: %d tries, want %d", name, tries, c.tries)
		}
	}
}

func TestLoserHoldsOtherWritersBackOnlyForItsLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(1000)
		r.run(t, func(try int) {
			start, want := time.Now(), time.Duration(0)
			if r.Yield(); try <= optimisticTries {
				r.commit(put("b"))
			} else {
				want = minLease
			}
			if waited := time.Since(start); waited != want {
				t.Errorf("on try %d a writer waited %v, want %v", try, waited, want)
			}
		})
	})
}
