package behaviour

import (
	"bytes"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/engine"
)

// The tests that measure the heap or count allocations are not parallel.

func liveHeapBytes() int64 {
	runtime.GC()
	runtime.GC() // empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAppendValueAndHasAllocateNothing(t *testing.T) {
	if raceDetector {
		t.Skip("the race detector makes pools drop their items")
	}
	const n = 42_000
	s := open(t, unsynced)
	s.fillRuns(2, n)
	s.fill(ascending(100), 50)
	snapshot := s.snapshot()
	for i := 0; i < n/2; i += 7 { // The first reads load indexes and set the cache up.
		s.explain(key(i))
		ok(t, errorOf(s.Has(key(n/2+i))))
	}
	fresh := 100 // No key is read twice, since one that enters the cache may allocate.
	for name, r := range map[string]reader{"DB": s.DB, "Snapshot": snapshot} {
		for place, keyAt := range map[string]func(i int) []byte{
			"the memtable":     func(i int) []byte { return key(i % 100) },
			"the cache":        func(int) []byte { return key(n / 2) },
			"no table":         absentKey,
			"scattered blocks": func(int) []byte { fresh += 97; return key(fresh) },
		} {
			buffer := make([]byte, 0, 50)
			for call, read := range map[string]func(key []byte){
				"AppendValue": func(key []byte) { _, _ = r.AppendValue(buffer, key) },
				"Has":         func(key []byte) { _, _ = r.Has(key) },
			} {
				var keys [][]byte
				for i := range 51 {
					keys = append(keys, keyAt(i))
				}
				i := 0
				if allocations := testing.AllocsPerRun(50, func() { read(keys[i]); i++ }); allocations > 0 {
					t.Errorf("%s.%s of a key in %s allocates %v times", name, call, place, allocations)
				}
			}
		}
	}
}

func TestEmptyStoreCostsLittle(t *testing.T) {
	before := liveHeapBytes()
	s := open(t, sift.Options{})
	s.put("k", "v")
	if heap, disk := liveHeapBytes()-before, s.diskBytes(); heap >= 4*mib || disk >= mib {
		t.Errorf("a store of one key takes %d bytes of memory and %d of disk", heap, disk)
	}
}

// A tableGate can hold flushes and merges at their next write.
type tableGate struct{ resumed atomic.Pointer[chan struct{}] }

func (f *tableGate) before(op faultfs.Op) error {
	if resumed := f.resumed.Load(); resumed != nil && faultfs.On("*.sst", faultfs.Write)(op) {
		<-*resumed
	}
	return nil
}

func (f *tableGate) pause() (resume func()) {
	resumed := make(chan struct{})
	f.resumed.Store(&resumed)
	synctest.Wait()
	return func() { close(resumed) }
}

func TestMemoryStaysWithinTheDocumentedBound(t *testing.T) {
	for name, shape := range map[string]struct{ keyBytes, valueBytes int }{
		"long keys":   {kib, 10},
		"huge values": {16, 2 * mib},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { checkMemoryBound(t, shape.keyBytes, shape.valueBytes) })
		})
	}
}

func checkMemoryBound(t *testing.T, keyBytes, valueBytes int) {
	const budget = 4 * mib
	entryBytes := int64(keyBytes + valueBytes)
	n := max(size(20, 4)*budget/int(entryBytes), 8)
	// Keys come in pairs that differ only at the end, so an index cannot shorten them.
	keyOf := func(i int) []byte { return append(noise(i/2, keyBytes-1), byte(i%2)) }
	value := noise(0, valueBytes)
	before, disk := liveHeapBytes(), new(tableGate)
	s := openIn(t, engine.Env{FS: faultfs.Watch(vfs.OS, disk.before)}, sift.Options{NoSync: true, MemoryBytes: budget})
	check := func(i int, during string, cursors int64) {
		if i%(n/8) != 0 {
			return
		}
		defer disk.pause()()
		heap, stats := liveHeapBytes()-before, s.Stats()
		m, runs, tables := stats.Memory, int64(len(stats.Runs)), int64(len(s.tables()))
		// Each of two memtables may overshoot by a batch.
		if counted := m.MemtableBytes + m.IndexBytes + m.CacheBytes; counted > budget+budget/16+2*entryBytes {
			t.Fatalf("%s: Stats counts %+v", during, m)
		}
		// The terms of docs/options.md, with one flush and two merges at work.
		bound := budget + 2*entryBytes + tables*(4*kib+4*int64(keyBytes)) +
			3*(mib+4*entryBytes) + (2+cursors)*runs*(128*kib+entryBytes)
		if heap > bound {
			t.Fatalf("%s: the heap holds %d bytes, over the bound of %d; Stats counts %+v", during, heap, bound, m)
		}
	}
	for i := range n {
		ok(t, s.Put(keyOf(i), value))
		check(i, "writing", 0)
	}
	seen := 0
	for _, err := range s.Scan(everything) {
		ok(t, err)
		check(seen, "scanning", 1)
		seen++
	}
	for i := range min(n, 2000) { // enough to fill the budget, as these keys fall all over
		if got, err := s.Get(keyOf(i)); err != nil || !bytes.Equal(got, value) || seen != n {
			t.Fatalf("key %d: %d bytes, %v; the scan saw %d of %d keys", i, len(got), err, seen, n)
		}
	}
	check(0, "reading", 0)
}

func TestCacheAdmitsAnEntryOnItsSecondMiss(t *testing.T) {
	t.Parallel()
	s := open(t, sift.Options{NoSync: true, MemoryBytes: mib})
	s.fill(ascending(4000), kib/2) // twice the budget
	s.compact(everything)
	for read, want := range []sift.CacheStats{
		{Misses: 1}, {Misses: 2, Admitted: 1}, {Misses: 2, Admitted: 1, Hits: 1},
	} {
		ok(t, errorOf(s.Get(key(500))))
		if got := s.Stats().Cache; got != want {
			t.Errorf("after read %d: %+v, want %+v", read+1, got, want)
		}
	}
}

func TestStoreThatFitsIsReadFromMemory(t *testing.T) {
	const n = 30_000
	for name, warm := range map[string]func(*store){
		"scans": func(s *store) {
			for range 2 {
				count(s.t, s, everything)
				synctest.Wait()
			}
		},
		"gets": func(s *store) {
			for _, i := range shuffled(n)[:n/10] {
				ok(s.t, errorOf(s.Get(key(i))))
				synctest.Wait()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := open(t, sift.Options{InMemory: true})
				s.fill(ascending(n), 100)
				s.compact(everything)
				warm(s)
				before := s.Stats()
				for i := range n {
					ok(t, errorOf(s.Get(key(i))))
				}
				after := s.Stats()
				if after.Cache.Hits != before.Cache.Hits+n || after.Cache.Misses != before.Cache.Misses {
					t.Errorf("the counts went from %+v to %+v", before.Cache, after.Cache)
				}
				if held := after.Memory.CacheBytes; held < n*100 || held > n*140 {
					t.Errorf("the cache holds %d bytes", held)
				}
				ok(t, s.DeleteAll())
				if s.compact(everything); s.Stats().Memory.CacheBytes != 0 {
					t.Errorf("an empty store keeps %+v", s.Stats().Memory)
				}
			})
		})
	}
}

// A scan fills the cache with what it reads if the store nearly fits, and hot keys must still get in.
func TestMoreMemoryIsNeverWorse(t *testing.T) {
	const n, hot = 60_000, 3000 // about 7 MiB when cached
	for name, keyAt := range map[string]func(i int) []byte{
		"scattered":    func(i int) []byte { return key(i * (n / hot)) },
		"neighbouring": func(i int) []byte { return key(n - 1 - i) },
	} {
		for budget := int64(2 * mib); budget <= 10*mib; budget += int64(size(1, 2)) * mib {
			synctest.Test(t, func(t *testing.T) {
				s := open(t, sift.Options{InMemory: true, MemoryBytes: budget})
				s.fill(ascending(n), 100)
				s.compact(everything)
				count(t, s, everything)
				var misses int64
				for range 6 {
					synctest.Wait()
					before := s.Stats().Cache.Misses
					for _, i := range shuffled(hot) {
						ok(t, errorOf(s.Get(keyAt(i))))
					}
					misses = s.Stats().Cache.Misses - before
				}
				if misses > hot/100 {
					t.Errorf("with %d MiB, %d of %d %s hot keys miss", budget/mib, misses, hot, name)
				}
			})
		}
	}
}

func TestNoCacheKeepsNoData(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := open(t, sift.Options{InMemory: true, NoCache: true})
		s.fill(ascending(10_000), 100)
		s.compact(everything)
		for range 100 {
			ok(t, errorOf(s.Get(key(500))))
		}
		rows := count(t, s, everything)
		synctest.Wait()
		if stats := s.Stats(); rows != 10_000 || stats.Memory.CacheBytes != 0 || stats.Memory.IndexBytes == 0 {
			t.Errorf("%d rows left %+v", rows, stats.Memory)
		}
	})
}

// Shared prefixes make these keys small on disk, and large once they are read.
func TestLongPrefixesDoNotFoolTheBudget(t *testing.T) {
	const n, hot, budget = 60_000, 100, 8 * mib
	keyOf := func(i int) []byte { return append(bytes.Repeat([]byte("p"), 800), key(i)...) }
	s := open(t, sift.Options{NoSync: true, MemoryBytes: budget})
	for i := range n {
		ok(t, s.Put(keyOf(i), noise(i, 8)))
	}
	s.compact(everything)
	before, seen := liveHeapBytes(), 0
	for _, err := range s.Scan(everything) {
		ok(t, err)
		if seen++; seen%(n/10) == 0 {
			if grown := liveHeapBytes() - before; grown > budget/4 {
				t.Fatalf("after %d rows the scan holds %d bytes", seen, grown)
			}
		}
	}
	hits := s.Stats().Cache.Hits
	for i := range 3 * hot {
		ok(t, errorOf(s.Get(keyOf(i%hot*n/hot))))
	}
	if hits = s.Stats().Cache.Hits - hits; seen != n || hits < hot*9/10 {
		t.Errorf("a scan of %d rows left %d hits for %d hot keys", seen, hits, hot)
	}
}

func TestScansAndMergesDoNotFlushTheCache(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const n, hot = 20_000, 100 // ten times the budget
		s := open(t, sift.Options{InMemory: true, MemoryBytes: 2 * mib})
		s.fill(ascending(n), kib)
		s.compact(everything)
		hitsOnHotKeys := func() int64 {
			before := s.Stats().Cache.Hits
			for i := range hot {
				ok(t, errorOf(s.Get(key(i*n/hot))))
			}
			return s.Stats().Cache.Hits - before
		}
		hitsOnHotKeys()
		hitsOnHotKeys()
		for range 3 {
			count(t, s, everything)
		}
		s.verify()
		for i := range 3000 { // merged among themselves, beyond the hot keys' tables
			ok(t, s.Put(key(n+i*7%3000), noise(i, kib)))
		}
		s.compact(sift.Range{Start: key(n)})
		if hits := hitsOnHotKeys(); hits < hot*9/10 {
			t.Errorf("only %d of %d hot keys are still cached", hits, hot)
		}
	})
}
