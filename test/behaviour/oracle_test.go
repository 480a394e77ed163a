package behaviour

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/siftkv/sift"
)

type reader = sift.Reader

// A writer is a DB, a Txn, a Bucket, a batchWriter or an oracle.
type writer interface {
	Put(key, value []byte) error
	PutTTL(key, value []byte, ttl time.Duration) error
	PutEntry(e sift.Entry) error
	Delete(key []byte) error
	DeleteRange(r sift.Range) error
}

type batchWriter struct{ b *sift.Batch }

func (w batchWriter) Put(key, value []byte) error    { w.b.Put(key, value); return nil }
func (w batchWriter) PutEntry(e sift.Entry) error    { w.b.PutEntry(e); return nil }
func (w batchWriter) Delete(key []byte) error        { w.b.Delete(key); return nil }
func (w batchWriter) DeleteRange(r sift.Range) error { w.b.DeleteRange(r); return nil }
func (w batchWriter) DeleteAll() error               { w.b.DeleteAll(); return nil }

func (w batchWriter) PutTTL(key, value []byte, ttl time.Duration) error {
	w.b.PutTTL(key, value, ttl)
	return nil
}

// An oracle is what a store should hold: a sorted slice. The zero oracle is empty.
type oracle struct{ entries []*sift.Entry }

// holding returns an oracle of alternating keys and values.
func holding(pairs ...string) *oracle {
	o := new(oracle)
	for pair := range slices.Chunk(pairs, 2) {
		o.set(sift.Entry{Key: []byte(pair[0]), Value: []byte(pair[1])})
	}
	return o
}

func (o *oracle) clone() *oracle { return &oracle{slices.Clone(o.entries)} }

func (o *oracle) search(key []byte) (int, bool) {
	return slices.BinarySearchFunc(o.entries, key, func(e *sift.Entry, key []byte) int {
		return bytes.Compare(e.Key, key)
	})
}

func (o *oracle) bounds(r sift.Range) (start, end int) {
	start, _ = o.search(r.Start)
	if len(r.End) == 0 {
		return start, len(o.entries)
	}
	end, _ = o.search(r.End)
	return start, max(start, end)
}

func (o *oracle) within(r sift.Range) []*sift.Entry {
	start, end := o.bounds(r)
	return o.entries[start:end]
}

// find returns nil for an absent key.
func (o *oracle) find(key []byte) *sift.Entry {
	if i, found := o.search(key); found {
		return o.entries[i]
	}
	return nil
}

func (o *oracle) set(e sift.Entry) {
	if i, found := o.search(e.Key); found {
		o.entries[i] = &e
	} else {
		o.entries = slices.Insert(o.entries, i, &e)
	}
}

// expire drops the entries whose time has come.
func (o *oracle) expire() {
	now := time.Now()
	o.entries = slices.DeleteFunc(o.entries, func(e *sift.Entry) bool {
		return !e.Expires.IsZero() && !now.Before(e.Expires)
	})
}

func (o *oracle) Put(key, value []byte) error { return o.PutEntry(sift.Entry{Key: key, Value: value}) }
func (o *oracle) PutEntry(e sift.Entry) error { o.set(e); return nil }
func (o *oracle) DeleteAll() error            { o.entries = nil; return nil }

func (o *oracle) PutTTL(key, value []byte, ttl time.Duration) error {
	return o.PutEntry(sift.Entry{Key: key, Value: value, Expires: time.Now().Add(ttl)})
}

func (o *oracle) Delete(key []byte) error {
	if i, found := o.search(key); found {
		o.entries = slices.Delete(o.entries, i, i+1)
	}
	return nil
}

func (o *oracle) DeleteRange(r sift.Range) error {
	start, end := o.bounds(r)
	o.entries = slices.Delete(o.entries, start, end)
	return nil
}

// mirror makes the same write to the oracle and to w.
func (o *oracle) mirror(t testing.TB, w writer, write func(writer) error) {
	t.Helper()
	ok(t, write(o)) // first, since time may pass while w is throttled
	ok(t, write(w))
}

func describe(e *sift.Entry) string {
	if e == nil {
		return "nothing"
	}
	return fmt.Sprintf("%.80q = %.24q (%d bytes, expires %v)", e.Key, e.Value, len(e.Value), e.Expires)
}

func sameEntry(a, b *sift.Entry) bool {
	if a == nil || b == nil {
		return a == b
	}
	return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value) && a.Expires.Equal(b.Expires)
}

// check compares every read path of r with the oracle: on each key that it holds, on the
// others given, and over the whole range.
func (o *oracle) check(t testing.TB, r reader, others ...[]byte) {
	t.Helper()
	keys := slices.Clone(others)
	for _, e := range o.entries {
		keys = append(keys, e.Key)
	}
	o.checkKeys(t, r, keys...)
	o.checkScans(t, r, everything)
}

func (o *oracle) checkKeys(t testing.TB, r reader, keys ...[]byte) {
	t.Helper()
	values, err := r.GetMany(keys)
	if err != nil || len(values) != len(keys) {
		t.Fatalf("GetMany of %d keys: %d values, error %v", len(keys), len(values), err)
	}
	for i, key := range keys {
		want := o.find(key)
		if call, wrong := wrongPointRead(r, key, values[i], want); call != "" {
			t.Fatalf("%s(%.80q) gave %s, want %s", call, key, wrong, describe(want))
		}
	}
}

// wrongPointRead names the first point read that disagrees with want, and its result.
func wrongPointRead(r reader, key, fromGetMany []byte, want *sift.Entry) (call, result string) {
	var wantValue []byte
	wantErr := sift.ErrNotFound
	if want != nil {
		wantValue, wantErr = want.Value, nil
	}
	if (fromGetMany != nil) != (want != nil) || !bytes.Equal(fromGetMany, wantValue) {
		return "GetMany", fmt.Sprintf("%.24q (nil: %t)", fromGetMany, fromGetMany == nil)
	}
	if got, err := r.Get(key); !errors.Is(err, wantErr) || !bytes.Equal(got, wantValue) {
		return "Get", fmt.Sprintf("%.24q, %v", got, err)
	}
	if got, err := r.Has(key); err != nil || got != (want != nil) {
		return "Has", fmt.Sprint(got, err)
	}
	if got, err := r.GetEntry(key); !errors.Is(err, wantErr) || want != nil && !sameEntry(&got, want) {
		return "GetEntry", fmt.Sprint(describe(&got), err)
	}
	got, err := r.AppendValue([]byte("dst"), key)
	if tail, kept := bytes.CutPrefix(got, []byte("dst")); !errors.Is(err, wantErr) || !kept || !bytes.Equal(tail, wantValue) {
		return "AppendValue", fmt.Sprintf("%.24q, %v", got, err)
	}
	return "", ""
}

func (o *oracle) checkScans(t testing.TB, r reader, bounds sift.Range) {
	t.Helper()
	o.checkScansUpTo(t, r, bounds, len(o.entries)+1)
}

// checkScansUpTo breaks out of each direction's scan after limit entries.
func (o *oracle) checkScansUpTo(t testing.TB, r reader, bounds sift.Range, limit int) {
	t.Helper()
	want := o.within(bounds)
	for _, backward := range []bool{false, true} {
		scan := r.Scan
		if backward {
			scan = r.ScanBackward
		}
		got := collect(t, scan(bounds), limit) // compared afterwards, since the caller owns each Entry
		for i := range max(len(got), min(len(want), limit)) {
			expected := at(want, i)
			if backward {
				expected = at(want, len(want)-1-i)
			}
			if !sameEntry(at(got, i), expected) {
				t.Fatalf("scan of %.80q, backward %t: item %d is %s, want %s",
					bounds, backward, i, describe(at(got, i)), describe(expected))
			}
		}
	}
}

func collect(t testing.TB, scan iter.Seq2[sift.Entry, error], limit int) (entries []*sift.Entry) {
	t.Helper()
	for e, err := range scan {
		ok(t, err)
		if entries = append(entries, &e); len(entries) == limit {
			break
		}
	}
	return entries
}

func count(t testing.TB, r reader, bounds sift.Range) (n int) {
	t.Helper()
	for _, err := range r.Scan(bounds) {
		ok(t, err)
		n++
	}
	return n
}

func at(entries []*sift.Entry, i int) *sift.Entry {
	if i < 0 || i >= len(entries) {
		return nil
	}
	return entries[i]
}

// A move is a cursor's method by name, with the key for a Seek.
type move struct {
	method string
	key    []byte
}

// A trackedCursor is a cursor beside the position in a slice where it should be.
type trackedCursor struct {
	*sift.Cursor
	bounds   sift.Range
	want     oracle
	position int // from -1 to len(want.entries)
	history  []move
}

func (o *oracle) track(t testing.TB, r reader, bounds sift.Range) *trackedCursor {
	t.Helper()
	cursor, err := r.NewCursor(bounds)
	ok(t, err)
	return &trackedCursor{Cursor: cursor, bounds: bounds, want: oracle{slices.Clone(o.within(bounds))}}
}

func (c *trackedCursor) step(t testing.TB, m move) {
	end := len(c.want.entries)
	fresh := len(c.history) == 0
	c.history = append(c.history, m)
	var valid bool
	switch m.method {
	case "First":
		valid, c.position = c.First(), 0
	case "Last":
		valid, c.position = c.Last(), end-1
	case "Seek":
		valid = c.Seek(m.key)
		c.position, _ = c.want.search(m.key)
	case "Next":
		if fresh {
			c.position = -1
		}
		valid, c.position = c.Next(), min(c.position+1, end)
	case "Prev":
		if fresh {
			c.position = end
		}
		valid, c.position = c.Prev(), max(c.position-1, -1)
	}
	var got *sift.Entry
	if valid {
		got = &sift.Entry{Key: c.Key(), Value: c.Value(), Expires: c.Expires()}
	}
	if want := at(c.want.entries, c.position); c.Err() != nil || c.Valid() != valid || !sameEntry(got, want) {
		t.Helper()
		t.Fatalf("cursor on %.80q after %.80q: at %s with error %v, want %s",
			c.bounds, c.history[max(0, len(c.history)-10):], describe(got), c.Err(), describe(want))
	}
}
