package behaviour

import (
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/engine"
)

const alphabet = "abcdefghijklmnopqrstuvwxyz"

// letters returns an oracle in which each letter is its own value.
func letters(some string) *oracle {
	var pairs []string
	for _, letter := range strings.Split(some, "") {
		pairs = append(pairs, letter, letter)
	}
	return holding(pairs...)
}

func (s *store) load(o *oracle) {
	s.t.Helper()
	for _, e := range o.entries {
		ok(s.t, s.PutEntry(*e))
	}
}

func (o *oracle) keys() (keys [][]byte) {
	for _, e := range o.entries {
		keys = append(keys, e.Key)
	}
	return keys
}

func TestDeletedKeysNeverReturn(t *testing.T) {
	opts := sift.Options{InMemory: true, MemtableBytes: 8 * kib}
	withEveryStrategy(t, tinyTables, opts, func(t *testing.T, s *store) {
		const n = 3000
		random, want := seeded(15), new(oracle)
		for _, i := range shuffled(n) {
			want.mirror(t, s, func(w writer) error { return w.Put(key(i), noise(i, 30)) })
		}
		for _, i := range shuffled(n)[:n*9/10] {
			want.mirror(t, s, func(w writer) error { return w.Delete(key(i)) })
		}
		for range size(40, 10) {
			for range 40 {
				i := random.IntN(n)
				want.mirror(t, s, func(w writer) error { return w.Put(absentKey(i), noise(i, 30)) })
			}
			start := random.IntN(n)
			s.compact(keyRange(start, start+random.IntN(n/10)))
			want.checkScans(t, s, everything)
		}
		for i := range n {
			want.checkKeys(t, s, key(i))
		}
	})
}

func TestRangeDeleteHidesOnlyOlderKeysWithinIt(t *testing.T) {
	inEveryLayout(t, func(t *testing.T, s *store, l layout) {
		all := letters(alphabet)
		s.load(all)
		l.settle(s)
		snapshot := s.snapshot()
		if l.reopens {
			ok(t, snapshot.Close())
		}
		check := func(want string) {
			t.Helper()
			l.settle(s)
			letters(want).check(t, s, all.keys()...)
			if !l.reopens {
				all.check(t, snapshot)
			}
		}

		ok(t, s.DeleteRange(span("c", "x"))) // when flushed, a table of only a range delete
		check("abxyz")
		s.put("m", "m")
		check("abmxyz")
		for _, empty := range []sift.Range{span("a", "a"), span("m", "m"), span("m\x00", "n"), span("l", "m")} {
			ok(t, s.DeleteRange(empty))
			check("abmxyz")
		}
		ok(t, s.DeleteRange(span("b", "c"))) // these two touch the first
		ok(t, s.DeleteRange(span("x", "y")))
		check("amyz")
		ok(t, s.DeleteRange(span("", "m")))
		check("myz")
		ok(t, s.DeleteAll())
		s.put("q", "q")
		check("q")
	})
}

func TestRangeDeleteCountsWhateverTheFilterSays(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := open(t, sift.Options{InMemory: true, Compaction: sift.Tiered})
		s.fill(ascending(1000), 100) // too much for one deleted key to set off a merge
		s.flush()
		ok(t, s.DeleteRange(keyRange(500, 501)))
		s.fill([]int{0, 999}, 100) // so that the newer table has a filter and spans the key
		s.flush()

		new(oracle).checkKeys(t, s, key(500))
		if outcomes := outcomesOf(s.explain(key(500))); outcomes[sift.RangeDeleted] != 1 {
			t.Errorf("the range delete did not decide: %+v", s.explain(key(500)))
		}
	})
}

func TestRangeDeleteCostsTheSameWhateverItCovers(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*store) error{
		"DeleteRange": func(s *store) error { return s.DeleteRange(keyRange(0, 20_000)) },
		"DeleteAll":   func(s *store) error { return s.DeleteAll() },
	} {
		s := open(t, sift.Options{InMemory: true})
		s.fill(ascending(20_000), 10)
		s.flush()
		before := s.Stats()
		ok(t, remove(s))
		s.flush()
		after := s.Stats()
		written := after.Writes.LogBytes + after.Writes.FlushBytes - before.Writes.LogBytes - before.Writes.FlushBytes
		if read := after.Reads.BlocksRead - before.Reads.BlocksRead; written > kib || read > 0 {
			t.Errorf("%s of 20,000 keys wrote %d bytes and read %d blocks", name, written, read)
		}
		new(oracle).check(t, s, key(0), key(19_999))
	}
}

// Not parallel, since it reads the process's allocation count.
func TestOverlappingRangeDeletesCostLinearWork(t *testing.T) {
	// Nothing is flushed, so the memtable and the recovery meet every range delete.
	work := func(rounds int) (allocated uint64, memtableBytes int64) {
		synctest.Test(t, func(t *testing.T) {
			s := openIn(t, engine.Env{}, unsynced)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			s.fill([]int{0}, 8)
			for i := range rounds {
				ok(t, s.Put(key(i+1), noise(i+1, 8)))
				ok(t, s.DeleteRange(keyRange(0, i)))
				ok(t, errorOf(s.Get(key(i))))
			}
			memtableBytes = s.Stats().Memory.MemtableBytes
			s.reopenImage()
			runtime.ReadMemStats(&after)
			allocated = after.TotalAlloc - before.TotalAlloc

			s.flush()
			var rangeDeletes int64
			for _, table := range s.tables() {
				rangeDeletes += table.RangeDeletes
			}
			if live := count(t, s, everything); live != 2 || rangeDeletes > 10 {
				t.Errorf("%d rounds left %d keys and %d range deletes, want 2 and a few", rounds, live, rangeDeletes)
			}
		})
		return allocated, memtableBytes
	}
	rounds := size(100_000, 20_000)
	smallAllocated, smallMemtable := work(rounds / 4)
	allocated, memtable := work(rounds)
	if allocated > 8*smallAllocated || memtable > 8*smallMemtable {
		t.Errorf("four times the rounds took allocation from %d to %d bytes, and the memtable from %d to %d",
			smallAllocated, allocated, smallMemtable, memtable)
	}
}
