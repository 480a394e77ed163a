package behaviour

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/siftkv/sift"
)

func TestPrefixScansAgreeInBothDirections(t *testing.T) {
	inEveryLayout(t, func(t *testing.T, s *store, l layout) {
		keys := []string{"a", "a\x00", "a\xff", "a\xff\xff", "b", "\xff", "\xff\xff"}
		for _, k := range keys {
			s.put(k, "")
			l.settle(s)
		}
		for prefix, want := range map[string][]string{
			"a": keys[:4], "a\xff": keys[2:4], "\xff": keys[5:], "\xff\xff": keys[6:], "": keys, "c": nil,
		} {
			var forward, backward []string
			for _, e := range collect(t, s.Scan(sift.Prefix([]byte(prefix))), -1) {
				forward = append(forward, string(e.Key))
			}
			for _, e := range slices.Backward(collect(t, s.ScanBackward(sift.Prefix([]byte(prefix))), -1)) {
				backward = append(backward, string(e.Key))
			}
			if !slices.Equal(forward, want) || !slices.Equal(backward, want) {
				t.Errorf("prefix %q: forward %q, backward reversed %q, want %q", prefix, forward, backward, want)
			}
		}
	})
}

func TestPrefixLeavesItsArgumentAlone(t *testing.T) {
	backing := []byte("a\xffz")
	r := sift.Prefix(backing[:2])
	if string(backing) != "a\xffz" || string(r.Start) != "a\xff" || string(r.End) != "b" {
		t.Errorf("Prefix gave %q and left its argument as %q", r, backing)
	}
}

// everyMoveSequence runs each sequence of five moves on a new cursor, and calls
// between, if not nil, after each move.
func everyMoveSequence(t *testing.T, r reader, want *oracle, between func(*trackedCursor)) {
	t.Helper()
	moves := []move{
		{method: "First"}, {method: "Last"}, {method: "Next"}, {method: "Prev"},
		{"Seek", []byte("a")}, {"Seek", []byte("e")}, {"Seek", []byte("z")},
	}
	length, sequences := size(5, 4), 1
	for range length {
		sequences *= len(moves)
	}
	for sequence := range sequences {
		cursor := want.track(t, r, span("b", "j"))
		for range length {
			cursor.step(t, moves[sequence%len(moves)])
			sequence /= len(moves)
			if between != nil {
				between(cursor)
			}
		}
		ok(t, cursor.Close())
	}
}

// cursorStages leave a, c, f, i and j, among every kind of dead entry.
var cursorStages = []func(writer) error{
	func(w writer) error { return w.Delete([]byte("b")) },
	func(w writer) error { return w.DeleteRange(span("d", "i")) },
	func(w writer) error { return w.Put([]byte("f"), []byte("inside the range")) },
	func(w writer) error { return w.Put([]byte("c"), []byte("overwritten")) },
}

func TestCursorMovesAsOnASortedSlice(t *testing.T) {
	inEveryLayout(t, func(t *testing.T, s *store, l layout) {
		want := letters("abcdefghij")
		s.load(want)
		for _, stage := range cursorStages {
			l.settle(s)
			want.mirror(t, s, stage)
		}
		l.settle(s)
		everyMoveSequence(t, s, want, nil)
	})
}

func TestCursorInTransactionMovesOverItsOwnWrites(t *testing.T) {
	t.Parallel()
	s, want := open(t, unsynced), letters("abcdefghij")
	s.load(want)
	s.flush()
	s.update(func(txn *sift.Txn) error {
		for _, stage := range cursorStages {
			want.mirror(t, txn, stage)
		}
		everyMoveSequence(t, txn, want, nil)
		return nil
	})
}

func TestCursorIsUnmovedByDeletesUnderIt(t *testing.T) {
	t.Parallel()
	s, want := open(t, sift.Options{InMemory: true}), letters("acfij")
	s.load(want)
	everyMoveSequence(t, s, want, func(c *trackedCursor) {
		if len(c.history) == size(5, 4) {
			s.load(want) // for the next cursor
		} else if at(c.want.entries, c.position) != nil {
			ok(t, s.Delete(c.Key()))
		}
	})
}

func TestScanBodyMayWriteFlushAndCompact(t *testing.T) {
	inEveryLayout(t, func(t *testing.T, s *store, l layout) {
		const n = 300
		s.fill(shuffled(n), 20)
		l.settle(s)
		seen := 0
		for e, err := range s.Scan(everything) {
			ok(t, err)
			if !bytes.Equal(e.Key, key(seen)) {
				t.Fatalf("item %d is %s", seen, describe(&e))
			}
			ok(t, s.Put(absentKey(seen), e.Value))
			ok(t, s.Delete(key(seen+1)))
			if seen++; seen%100 == 0 {
				s.compact(everything)
			}
		}
		if live := count(t, s, everything); seen != n || live != n+1 {
			t.Errorf("the scan saw %d keys and left %d, want %d and %d", seen, live, n, n+1)
		}
	})
}

func TestLeavingAScanEarlyReleasesItsView(t *testing.T) {
	t.Parallel()
	s := open(t, unsynced)
	s.load(letters("abc"))
	for range s.Scan(everything) {
		break
	}
	func() {
		defer func() { _ = recover() }()
		for range s.ScanBackward(everything) {
			panic("in the body")
		}
	}()
	_ = s.Scan(everything) // never started
	if pinned := s.Stats().Views.Pinned; pinned != 0 {
		t.Errorf("%d views are still pinned", pinned)
	}
}

func TestEachSnapshotKeepsItsOwnValue(t *testing.T) {
	t.Parallel()
	s := openIn(t, tinyTables, sift.Options{InMemory: true, MemtableBytes: 64 * kib})
	var held []heldSnapshot
	want := letters("az")
	s.load(want)
	for i := range 200 {
		want.mirror(t, s, func(w writer) error { return w.Put([]byte("k"), noise(i, 10*kib)) })
		held = append(held, heldSnapshot{s.snapshot(), want.clone()})
		if i%7 == 0 {
			s.compact([]sift.Range{span("a", "k"), span("k", "k\x00"), span("k\x00", "")}[i%3])
		}
	}
	s.compact(everything)
	for _, snapshot := range held {
		snapshot.want.check(t, snapshot.Snapshot)
		ok(t, snapshot.Close())
	}
}

func TestSnapshotReportsAndReleasesWhatItPins(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := open(t, unsynced)
		s.fill(ascending(1000), kib)
		s.flush()
		s.fill(ascending(100), kib)
		snapshot := s.snapshot()
		ok(t, s.DeleteAll())
		s.compact(everything)
		sleepAMinute()
		stats := s.Stats()
		if v := stats.Views; v.Pinned != 1 || v.MemtableBytes < 100*kib || v.OldestAge < minute || stats.Disk.PinnedBytes < 1000*kib {
			t.Errorf("with a snapshot open: %+v, %+v", v, stats.Disk)
		}
		if live := count(t, snapshot, everything); live != 1000 {
			t.Errorf("the snapshot holds %d keys, want 1000", live)
		}
		ok(t, snapshot.Close())
		sleepAMinute()
		if stats := s.Stats(); stats.Views != (sift.ViewStats{}) || stats.Disk.PinnedBytes != 0 || s.diskBytes() > 500*kib {
			t.Errorf("after Close: %+v, %+v, %d bytes of files", stats.Views, stats.Disk, s.diskBytes())
		}
	})
}

func TestNilAndEmptyAreKeysAndValuesLikeAnyOther(t *testing.T) {
	inEveryLayout(t, func(t *testing.T, s *store, l layout) {
		for i, empty := range [][]byte{nil, {}} {
			value := fmt.Sprint(i)
			ok(t, s.Put(empty, []byte(value)))
			ok(t, s.Put([]byte("k"), empty))
			l.settle(s)
			want := holding("", value, "k", "")
			want.checkEveryReader(t, s, nil, []byte{0})
			for _, r := range []sift.Range{{Start: empty, End: empty}, {Start: empty, End: []byte{0}}, {Start: []byte{0}, End: empty}} {
				want.checkScans(t, s, r)
			}
			if got, err := s.Get([]byte("k")); err != nil || got == nil {
				t.Errorf("Get of an empty value = %#v, %v", got, err)
			}

			ok(t, s.Put(empty, empty))
			l.settle(s)
			holding("", "", "k", "").check(t, s)
			ok(t, s.Delete(empty))
			l.settle(s)
			holding("k", "").check(t, s, empty)
			ok(t, s.Put(empty, empty))
			l.settle(s)
			ok(t, s.DeleteRange(sift.Range{Start: empty, End: []byte{0}}))
			l.settle(s)
			holding("k", "").check(t, s, empty)
		}
	})
}

func TestStoreSharesNoMemoryWithItsCaller(t *testing.T) {
	inEveryLayout(t, func(t *testing.T, s *store, l layout) {
		var batch sift.Batch
		scribbled := func(w writer, k string) {
			key, value, r := []byte(k), []byte(k), span("x", "y")
			ok(t, w.Put(key, value))
			ok(t, w.DeleteRange(r))
			key[0], value[0], r.Start[0] = '!', '!', '!'
		}
		scribbled(s, "a")
		scribbled(batchWriter{&batch}, "b")
		ok(t, s.Apply(&batch))
		batch.Reset()
		batch.Put([]byte("!"), []byte("never applied"))
		s.update(func(txn *sift.Txn) error { scribbled(txn, "c"); return nil })
		l.settle(s)

		want := letters("abc")
		for range 3 { // the third time from the cache
			values, err := s.GetMany(want.keys())
			ok(t, err)
			for _, e := range collect(t, s.Scan(everything), -1) {
				value, err := s.Get(e.Key)
				ok(t, err)
				_ = append(e.Key, "overrun"...)
				if !bytes.Equal(e.Value, value) {
					t.Errorf("appending to a key changed its value to %q", e.Value)
				}
				values = append(values, value, e.Key, e.Value)
			}
			_ = append(values[0], "overrun"...)
			if string(values[1]) != "b" {
				t.Errorf("appending to one of GetMany's values changed the next to %q", values[1])
			}
			for _, value := range values {
				clear(value)
			}
			want.check(t, s)
		}

		bounds := span("b", "c")
		cursor := want.track(t, s, bounds)
		bounds.Start[0], bounds.End[0] = 'a', 'z'
		for _, method := range []string{"First", "Next", "Last", "Prev"} {
			cursor.step(t, move{method: method})
		}
		ok(t, cursor.Close())
	})
}

func TestWritingIntoWhatACursorLendsChangesNothing(t *testing.T) {
	inEveryLayout(t, func(t *testing.T, s *store, l layout) {
		want := letters("abcde")
		s.load(want)
		l.settle(s)
		for i := range 80 { // until whatever can be cached is
			if i == 40 {
				s.load(want) // so that each key hides an older record
			}
			c, err := s.NewCursor(everything)
			ok(t, err)
			n := 0
			for ; c.Next(); n++ {
				clear(c.Key())
				clear(c.Value())
			}
			if ok(t, c.Close()); n != len(want.entries) {
				t.Fatalf("the cursor gave %d entries", n)
			}
		}
		want.check(t, s)
		s.reopen()
		want.check(t, s)
	})
}
