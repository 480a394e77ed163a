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
	"github.com/siftkv/sift/wal"
)

// rig is a manager over one memtable, with a log that keeps nothing.
type rig struct {
	*Manager
	t            *testing.T
	beforeSubmit func()
	short        bool // the disk
}

func (*rig) Add(r wal.Record, _ bool) ([]byte, int64, error) { return r.Payload, 0, nil }
func (*rig) Flush() error                                    { return nil }
func (*rig) Sync() error                                     { return nil }

func newRig(t *testing.T) *rig {
	r := &rig{t: t, beforeSubmit: func() {}}
	tree, _ := files.NewTables(nil, nil, nil).NewTree(nil)
	views := read.New(memtable.New(4096, 0), tree, base.NewClock(nil))
	pipeline := write.New(write.Config{Log: r, Views: views, Health: files.NewHealth(), Admit: func([]byte) error { return nil }, SyncBytes: 1 << 20}, 0)
	r.Manager = NewManager(views, pipeline, func(w *write.Write) error {
		r.beforeSubmit()
		return pipeline.Commit(w)
	}, func() bool { return r.short })
	return r
}

// run runs a transaction that reads the key b and the range from m to p, and calls meanwhile on each try.
func (r *rig) run(meanwhile func(try int)) (tries int) {
	if err := r.Run(r.t.Context(), func(txn *Txn) error {
		var c read.Cursor
		if txn.Reader.Open(&c, base.Range{Start: []byte("m"), End: []byte("p")}) == nil {
			for c.Step(false) {
			}
		}
		_ = txn.Reader.Get([]byte("b"), func(*base.Record) {})
		tries++
		meanwhile(tries)
		return txn.batch.Delete([]byte("z"))
	}); err != nil {
		r.t.Fatal(err)
	}
	return tries
}

func (r *rig) commit(record base.Record) {
	w := new(write.Write)
	if w.Add(&record) != nil || r.Yield(w.Data) != nil || r.pipeline.Commit(w) != nil {
		r.t.Fatal("a write failed")
	}
}

// flood writes more than a transaction is ever compared with.
func (r *rig) flood() {
	for range 200 {
		r.commit(put("unread", ""))
	}
}

func put(key, value string) base.Record {
	return base.Record{Kind: base.KindValue, Key: []byte(key), Value: []byte(value)}
}

func TestTransactionRerunsOnlyForWritesThatTouchItsReads(t *testing.T) {
	deleteRange := func(start, end string) base.Record {
		return base.RangeDelete(base.Range{Start: []byte(start), End: []byte(end)})
	}
	expiring := base.Record{Kind: base.KindExpiring, Key: []byte("b"), Value: []byte("old"), Expires: 1 << 63}
	for name, c := range map[string]struct {
		other base.Record
		tries int
	}{
		"the key":                  {put("b", "new"), 2},
		"the key's expiry":         {expiring, 2},
		"a new key in the range":   {put("o", ""), 2},
		"a value in the range":     {put("n", "new"), 2},
		"the range's end":          {put("p", ""), 1},
		"a range over the key":     {deleteRange("a", "c"), 2},
		"a range within the range": {deleteRange("n", "o"), 2},
		"a range between them":     {deleteRange("c", "m"), 1},
	} {
		for _, when := range []struct {
			name         string
			flood, short bool
			submit       int // before which the other write comes
		}{
			{"among few writes", false, false, 0},
			{"among many", true, false, 0},
			{"after reading again", true, false, 1},
			{"on a full disk", true, true, 0},
		} {
			r, submits := newRig(t), 0
			r.commit(put("b", "old"))
			r.commit(put("n", "old"))
			r.short, r.beforeSubmit = when.short, func() {
				if submits == when.submit {
					r.commit(c.other)
				}
				if submits++; when.flood {
					r.flood()
				}
			}
			if tries := r.run(func(int) {}); tries != c.tries || r.Conflicts() != int64(c.tries-1) || len(r.watches) > 0 {
				t.Errorf("%s, %s: %d tries, want %d; %d watches are left", name, when.name, tries, c.tries, len(r.watches))
			}
		}
	}
}

func TestLoserHoldsBackOnlyTheWritersOfItsReadsAndOnlyForItsLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.run(func(try int) {
			if try <= optimisticTries {
				r.commit(put("b", ""))
				return
			}
			start := time.Now()
			if r.commit(put("c", "")); time.Since(start) != 0 {
				t.Errorf("a writer of another key waited %v", time.Since(start))
			}
			b := put("b", "")
			if err := r.Yield(b.Append(nil, 0)); err != nil || time.Since(start) != minLease {
				t.Errorf("a writer of its key waited %v, want %v: %v", time.Since(start), minLease, err)
			}
		})
	})
}
