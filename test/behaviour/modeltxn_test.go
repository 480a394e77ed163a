package behaviour

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/siftkv/sift"
)

// A changer is a DB or a Txn.
type changer interface {
	Add(key []byte, delta int64) (int64, error)
	DeleteFrom(start []byte) error
	writer
}

// add tries any key, or makes a counter that may expire.
func (m *modelRun) add(w changer, want *oracle) {
	key, delta := m.key(), int64(m.rand.IntN(200)-100)
	if ttl := m.duration(); m.oneIn(4) {
		want.mirror(m.t, w, func(w writer) error { return w.PutTTL(key, []byte("7"), ttl) })
	}
	want.expire()
	e := sift.Entry{Key: key, Value: []byte("0")}
	if found := want.find(key); found != nil {
		e = *found
	}
	sum, err := w.Add(key, delta)
	before, notANumber := strconv.ParseInt(string(e.Value), 10, 64)
	if notANumber != nil {
		wantError(m.t, "Add", err, sift.ErrInvalid)
		return
	}
	if sum != before+delta || err != nil {
		m.t.Fatalf("Add of %d to %d gave %d, %v", delta, before, sum, err)
	}
	e.Value = fmt.Append(nil, sum)
	want.set(e)
}

// deleteFrom takes the last few keys, so that some data is left.
func (m *modelRun) deleteFrom(w changer, want *oracle) {
	if e := at(want.entries, len(want.entries)-1-m.skewed(20)); e != nil && len(e.Key) > 0 {
		ok(m.t, errors.Join(want.DeleteRange(sift.Range{Start: e.Key}), w.DeleteFrom(e.Key)))
	}
}

// replay makes a batch's writes from what All tells of them.
func (o *oracle) replay(b *sift.Batch) {
	for op := range b.All() {
		switch op.Kind {
		case sift.OpPut:
			o.set(sift.Entry{Key: slices.Clone(op.Key), Value: slices.Clone(op.Value), Expires: op.Expires})
		case sift.OpDelete:
			_ = o.Delete(op.Key)
		case sift.OpDeleteRange:
			_ = o.DeleteRange(sift.Range{Start: op.Key, End: op.End})
		}
	}
	o.expire()
}

// begin keeps a transaction open over few or many other writes. It must commit if they have left
// its reads alone, and must not if they have changed them.
func (m *modelRun) begin() {
	txn, before := m.store.begin(m.t.Context()), m.want.clone()
	defer txn.Rollback()
	txn.NoSync = m.oneIn(2)
	key, keys := m.key(), m.closedRange()
	touched := false
	for range []int{0, 3, 3, 3, 20, 150}[m.rand.IntN(6)] {
		other, value := m.key(), m.value()
		if read := slices.Equal(other, key) || len(holding(string(other), "").within(keys)) > 0; !read || m.oneIn(8) {
			touched = touched || read
			m.want.mirror(m.t, m.store, func(w writer) error { return w.Put(other, value) })
		}
	}
	if m.oneIn(10) {
		m.store.flush()
	}
	before.checkKeys(m.t, txn, key)
	before.checkScans(m.t, txn, keys)
	changed := !sameEntry(before.find(key), m.want.find(key)) || !slices.EqualFunc(before.within(keys), m.want.within(keys), sameEntry)

	var b sift.Batch
	ok(m.t, m.randomPut()(batchWriter{&b}))
	b.Grow(m.skewed(1000))
	for range m.skewed(10) {
		ok(m.t, m.randomWrite()(batchWriter{&b}))
	}
	if ok(m.t, txn.Apply(&b)); m.oneIn(5) {
		return
	}
	switch err := txn.Commit(); {
	case err == nil && !changed:
		m.want.replay(&b)
	case !errors.Is(err, sift.ErrConflict) || !touched:
		m.t.Fatalf("Commit gave %v; its reads were touched: %t, and changed: %t", err, touched, changed)
	}
}
