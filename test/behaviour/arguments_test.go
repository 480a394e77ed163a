package behaviour

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/siftkv/sift"
)

var fullScale = flag.Bool("full-scale", false, "also run the tests that take real minutes or gigabytes")

func TestBadWritesAreInvalidAndChangeNothing(t *testing.T) {
	t.Parallel()
	s, want := open(t, unsynced), letters("abc")
	s.load(want)
	k, longKey := []byte("b"), make([]byte, sift.MaxKeyBytes+1)
	longValue := make([]byte, sift.MaxValueBytes+1) // never touched, so never resident
	for name, write := range map[string]func(writer) error{
		"Put of a long key":         func(w writer) error { return w.Put(longKey, nil) },
		"Put of a long value":       func(w writer) error { return w.Put(k, longValue) },
		"PutTTL of a long key":      func(w writer) error { return w.PutTTL(longKey, nil, time.Hour) },
		"PutTTL for no time":        func(w writer) error { return w.PutTTL(k, nil, 0) },
		"PutTTL for negative time":  func(w writer) error { return w.PutTTL(k, nil, -time.Hour) },
		"PutEntry of a long value":  func(w writer) error { return w.PutEntry(sift.Entry{Key: k, Value: longValue}) },
		"Delete of a long key":      func(w writer) error { return w.Delete(longKey) },
		"DeleteRange of everything": func(w writer) error { return w.DeleteRange(everything) },
		"DeleteRange to no end":     func(w writer) error { return w.DeleteRange(span("a", "")) },
		"DeleteRange of Prefix nil": func(w writer) error { return w.DeleteRange(sift.Prefix(nil)) },
		"DeleteRange backwards":     func(w writer) error { return w.DeleteRange(span("c", "a")) },
		"DeleteRange to a long key": func(w writer) error { return w.DeleteRange(sift.Range{End: make([]byte, 2*sift.MaxKeyBytes)}) },
	} {
		wantError(t, "DB: "+name, write(s), sift.ErrInvalid)

		var batch sift.Batch
		batch.Delete([]byte("a"))
		ok(t, write(batchWriter{&batch}))
		batch.Delete([]byte("c"))
		wantError(t, "Batch: "+name, s.Apply(&batch), sift.ErrInvalid)
		batch.Reset()
		ok(t, s.Apply(&batch))

		wantError(t, "Txn: "+name, s.Update(t.Context(), func(txn *sift.Txn) error {
			return errors.Join(txn.Delete([]byte("a")), write(txn))
		}), sift.ErrInvalid)
		want.check(t, s)
	}
	ok(t, s.Err())
}

func TestReadsOfOverlongKeysAreInvalid(t *testing.T) {
	t.Parallel()
	s := open(t, unsynced)
	longKey := make([]byte, sift.MaxKeyBytes+1)
	wantErrors(t, "DB", sift.ErrInvalid, pointReadErrors(s, longKey), map[string]error{"Explain": errorOf(s.Explain(longKey))})
}

func TestBackwardsRangeHoldsNothing(t *testing.T) {
	inEveryLayout(t, func(t *testing.T, s *store, l layout) {
		want := letters("abc")
		s.load(want)
		l.settle(s)
		for _, r := range []sift.Range{span("c", "a"), span("b", "b")} {
			want.checkScans(t, s, r)
			cursor := want.track(t, s, r)
			for _, m := range []move{{method: "Last"}, {method: "Next"}, {"Seek", r.End}, {method: "Prev"}} {
				cursor.step(t, m)
			}
			ok(t, cursor.Close())
			s.compact(r)
		}
		want.check(t, s)
	})
}

func TestNilArgumentsAreInvalid(t *testing.T) {
	t.Parallel()
	s := open(t, unsynced)
	snapshot := s.snapshot()
	ctx, elsewhere := t.Context(), filepath.Join(s.root, "elsewhere")
	var noContext context.Context
	wantErrors(t, "nil", sift.ErrInvalid, map[string]error{
		"Apply":                  s.Apply(nil),
		"Update's function":      s.Update(ctx, nil),
		"Update's context":       s.Update(noContext, func(*sift.Txn) error { return nil }),
		"Compact's context":      s.Compact(noContext, everything),
		"WaitIdle's context":     s.WaitIdle(noContext),
		"Verify's context":       s.Verify(noContext),
		"Checkpoint's context":   s.Checkpoint(noContext, elsewhere),
		"Checkpoint's directory": s.Checkpoint(ctx, ""),
		"WriteTo":                errorOf(snapshot.WriteTo(nil)),
		"Restore's reader":       sift.Restore(ctx, elsewhere, nil),
		"Restore's context":      sift.Restore(noContext, elsewhere, new(bytes.Buffer)),
		"Repair's context":       errorOf(sift.Repair(noContext, s.dir, elsewhere)),
		"Open's directory":       errorOf(sift.Open("", sift.Options{})),
	})
	ok(t, errorOf(snapshot.WriteTo(io.Discard)))
	new(oracle).checkKeys(t, s) // GetMany of nil
}

func TestCancelledContextStopsLongCalls(t *testing.T) {
	t.Parallel()
	s := open(t, unsynced)
	s.fill(ascending(1000), 100)
	s.flush()
	s.fill(ascending(1000), 100)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantErrors(t, "DB", context.Canceled, map[string]error{
		"Update":     s.Update(ctx, func(txn *sift.Txn) error { return txn.Delete(key(0)) }),
		"Compact":    s.Compact(ctx, everything),
		"WaitIdle":   s.WaitIdle(ctx),
		"Verify":     s.Verify(ctx),
		"Checkpoint": s.Checkpoint(ctx, filepath.Join(s.root, "copy")),
	})
	s.compact(everything)
	if live := count(t, s, everything); live != 1000 {
		t.Errorf("%d keys are left, want 1000", live)
	}
}

func TestKeysAtTheLimitWork(t *testing.T) {
	inEveryLayout(t, func(t *testing.T, s *store, l layout) {
		want := new(oracle)
		longest := func(fill, last byte) []byte {
			return append(bytes.Repeat([]byte{fill}, sift.MaxKeyBytes-1), last)
		}
		for _, k := range [][]byte{longest(0, 0), longest('k', 1), longest('k', 2), longest('k', 3), longest(0xff, 0xff)} {
			want.mirror(t, s, func(w writer) error { return w.Put(k, k) })
		}
		l.settle(s)
		want.mirror(t, s, func(w writer) error { return w.DeleteRange(sift.Range{Start: longest('k', 1), End: longest('k', 3)}) })
		l.settle(s)
		want.check(t, s, longest('k', 1), longest('k', 2))
		want.checkScans(t, s, sift.Prefix(longest('k', 3)))
		s.verify()

		ok(t, s.DeleteAll()) // must reach the greatest possible key
		l.settle(s)
		new(oracle).check(t, s, want.keys()...)
	})
}

func TestValuesAndBatchesAtTheLimitWork(t *testing.T) {
	if !*fullScale || strconv.IntSize < 64 {
		t.Skip("takes several GiB; run with -full-scale")
	}
	s := open(t, unsynced)
	value := noise(1, sift.MaxValueBytes)
	var batch sift.Batch
	batchOf := func(lastValueBytes int) *sift.Batch {
		batch.Reset()
		for i := range 3 {
			batch.Put(key(i), value)
		}
		batch.Put(key(3), value[:lastValueBytes])
		return &batch
	}
	const probe = sift.MaxValueBytes - kib
	fits := probe + sift.MaxBatchBytes - batchOf(probe).Size()
	wantError(t, "Apply of one byte too many", s.Apply(batchOf(fits+1)), sift.ErrInvalid)
	new(oracle).check(t, s, key(0))
	ok(t, s.Apply(batchOf(fits)))
	batch = sift.Batch{}

	for _, settle := range []func(){func() {}, s.reopen, func() { s.compact(everything) }} {
		settle()
		for i, want := range map[int][]byte{0: value, 3: value[:fits]} {
			if got, err := s.Get(key(i)); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("Get gave %d bytes and %v, want %d bytes", len(got), err, len(want))
			}
		}
	}
}

func TestBatchCountsItsWrites(t *testing.T) {
	var batch sift.Batch
	batch.NoSync = true
	empty := batch.Size()
	writeErrors(batchWriter{&batch}, key(1))
	batch.DeleteAll()
	if batch.Len() != 6 || batch.Size() < empty+5*len(key(1)) {
		t.Errorf("six writes: Len %d, Size %d", batch.Len(), batch.Size())
	}
	if batch.Reset(); batch.Len() != 0 || batch.Size() != empty || !batch.NoSync {
		t.Errorf("after Reset: Len %d, Size %d, NoSync %t", batch.Len(), batch.Size(), batch.NoSync)
	}
}

// The memtable shares the memory of a large batch.
func TestChangingALargeBatchAfterApplyLeavesTheStoreAlone(t *testing.T) {
	const keys = 1100
	fill := func(b *sift.Batch, value byte) {
		for i := range keys {
			b.PutTTL(key(i), bytes.Repeat([]byte{value}, kib), time.Hour)
		}
	}
	lend := func(b *sift.Batch) (values [][]byte) {
		for op := range b.All() {
			values = append(values, op.Value)
		}
		return values
	}
	scribble := func(values [][]byte) {
		for _, value := range values {
			clear(value)
		}
	}
	for name, prepare := range map[string]func(*sift.Batch) (change func()){
		"reset":       func(b *sift.Batch) func() { return func() { b.Reset(); fill(b, 2) } },
		"lent before": func(b *sift.Batch) func() { values := lend(b); return func() { scribble(values) } },
		"lent after":  func(b *sift.Batch) func() { return func() { scribble(lend(b)) } },
		"applied again": func(b *sift.Batch) func() {
			return func() { ok(t, open(t, unsynced).Apply(b)) }
		},
	} {
		s, b := open(t, unsynced), new(sift.Batch)
		fill(b, 1)
		change := prepare(b)
		ok(t, s.Apply(b))
		before, err := s.Stat(key(7))
		ok(t, err)
		change()
		after, err := s.Stat(key(7))
		ok(t, err)
		if value, err := s.Get(key(7)); err != nil || !bytes.Equal(value, bytes.Repeat([]byte{1}, kib)) || !after.Expires.Equal(before.Expires) {
			t.Errorf("%s: got %.8q, %v, and the expiry went from %v to %v", name, value, err, before.Expires, after.Expires)
		}
	}
}

func TestBatchFarLargerThanTheMemtableIsAllOrNothing(t *testing.T) {
	t.Parallel()
	const memtableBytes, keys = 16 * kib, 1600 // of over 100 bytes each
	s := open(t, sift.Options{NoSync: true, MemtableBytes: memtableBytes})
	rounds := size(30, 8)
	var finished atomic.Bool
	concurrently(t, 2, func(role int) (err error) {
		if role == 0 {
			defer finished.Store(true)
			for round := 1; round <= rounds && err == nil; round++ {
				var batch sift.Batch
				batch.DeleteAll()
				for _, i := range shuffled(keys) {
					batch.Put(key(i), bytes.Repeat([]byte{byte(round)}, 100))
				}
				err = s.Apply(&batch)
			}
			return err
		}
		var newest byte
		for i := 0; !finished.Load(); i++ {
			values, err := s.GetMany([][]byte{key(0), key(keys / 2), key(keys - 1)})
			if err != nil || !bytes.Equal(values[0], values[1]) || !bytes.Equal(values[0], values[2]) {
				return fmt.Errorf("GetMany saw part of a batch: %.1q, %w", values, err)
			}
			// Two Gets are two views, but the second may not be older than the first.
			value, err := s.Get(key(i % keys))
			if err == nil && value[0] >= newest {
				newest = value[0]
			} else if newest > 0 || !errors.Is(err, sift.ErrNotFound) {
				return fmt.Errorf("after seeing batch %d, Get gave %.1q, %w", newest, value, err)
			}
		}
		return nil
	})
	s.reopenImage()
	s.put("usable", "")
	if live := count(t, s, everything); live != keys+1 {
		t.Errorf("%d keys, want %d", live, keys+1)
	}
}
