package behaviour

import (
	"bytes"
	"errors"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/engine"
)

func openPooled(t *testing.T, pool *sift.Pool, n int) (stores []*store) {
	for range n {
		stores = append(stores, open(t, sift.Options{InMemory: true, Pool: pool}))
	}
	return stores
}

func heldBytes(stores ...*store) (total int64) {
	for _, s := range stores {
		stats := s.Stats()
		m := stats.Memory
		total += m.MemtableBytes + m.MemtableOverheadBytes + m.IndexBytes + m.CacheBytes + m.ReadAheadBytes + stats.Views.MemtableBytes
	}
	return total
}

func TestBadPoolsAreInvalidAndCreateNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "store")
	for name, opts := range map[string]sift.Options{
		"a budget of its own":    {Pool: sift.NewPool(mib), MemoryBytes: mib},
		"negative budget":        {Pool: sift.NewPool(-1)},
		"tiny budget":            {Pool: sift.NewPool(100)},
		"memtable beyond budget": {Pool: sift.NewPool(mib), MemtableBytes: 2 * mib},
		"not from NewPool":       {Pool: new(sift.Pool)},
	} {
		wantError(t, name, errorOf(sift.Open(dir, opts)), sift.ErrInvalid)
		wantNoFile(t, dir)
	}
}

// The stores have the same keys, and tables of the same shape.
func TestPoolKeepsItsStoresWithinItsBudgetAndApart(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const budget, n = 2 * mib, 200
		stores := openPooled(t, sift.NewPool(budget), size(50, 12))
		check := func() {
			synctest.Wait()
			if held := heldBytes(stores...); held > budget {
				t.Fatalf("the stores hold %d bytes", held)
			}
		}
		for i := range n {
			for round, s := range stores {
				ok(t, s.Put(key(i), noise(round*n+i, kib)))
			}
			check()
		}
		for range 3 {
			for round, s := range stores {
				wantRound(t, s, n, round)
			}
			check()
		}
	})
}

func TestWritersThatOutrunAPoolsFlushesWaitWithinItsBudget(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const budget, n = 2 * mib, 400
		pool, disk := sift.NewPool(budget), new(tableGate)
		var stores []*store
		for range 8 {
			stores = append(stores, openIn(t, engine.Env{FS: faultfs.Watch(vfs.OS, disk.before)}, sift.Options{NoSync: true, Pool: pool}))
		}
		resume := disk.pause()
		var writers sync.WaitGroup
		for round, s := range stores {
			writers.Go(func() {
				for i := range n {
					_ = s.Put(key(i), noise(round*n+i, kib)) // wantRound will tell
				}
			})
		}
		time.Sleep(time.Minute)
		held := heldBytes(stores...)
		resume()
		writers.Wait()
		for round, s := range stores {
			wantRound(t, s, n, round)
		}
		if held > budget {
			t.Errorf("while no flush ended, the stores came to hold %d bytes", held)
		}
	})
}

func TestStoreWhoseDiskHangsStopsNoOtherInItsPool(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const budget, n = mib, 3000
		pool, disk := sift.NewPool(budget), new(tableGate)
		hung := openIn(t, engine.Env{FS: faultfs.Watch(vfs.OS, disk.before)}, sift.Options{NoSync: true, Pool: pool})
		var writer sync.WaitGroup
		defer writer.Wait()
		defer disk.pause()()
		writer.Go(func() {
			for i := range 600 {
				_ = hung.Put(key(i), noise(i, kib)) // It only has to take memory.
			}
		})
		time.Sleep(time.Minute)
		healthy := openPooled(t, pool, 1)[0]
		healthy.overwrite(n, 0)
		healthy.compact(everything)
		wantRound(t, healthy, n, 0)
	})
}

func TestPoolGivesMemtablesToTheBusyStore(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const budget = 4 * mib
		stores := openPooled(t, sift.NewPool(budget), 25)
		busy, idle := stores[0], stores[1:]
		for _, s := range idle {
			s.overwrite(60, 0) // together, about all that a pool lets memtables take
		}
		for i := range 6000 {
			busy.fill([]int{i}, kib)
			synctest.Wait()
		}
		// Alone it would flush six times, and if it had only what the others left, a hundred.
		if flushes := busy.Stats().Compaction.Flushes; flushes > 25 {
			t.Errorf("the busy store flushed %d times", flushes)
		}
	})
}

func TestPoolGivesItsCacheToTheBusyStoreAndTakesItBack(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const budget, n = 2 * mib, 12_000 // A store's entries take over half of it when cached.
		stores := openPooled(t, sift.NewPool(budget), 6)
		missRate := func(s *store) float64 {
			before := s.Stats().Cache.Misses
			for _, i := range shuffled(n) {
				ok(t, errorOf(s.Get(key(i))))
			}
			time.Sleep(3 * time.Second)
			return float64(s.Stats().Cache.Misses-before) / n
		}
		for _, s := range stores {
			s.fill(ascending(n), 50)
			s.compact(everything)
		}
		for i, s := range stores[:3] {
			for range 5 {
				missRate(s)
			}
			if rate := missRate(s); rate > 0.1 || heldBytes(stores...) > budget {
				t.Errorf("store %d misses %.2f of the time, with %d of %d bytes", i, rate, heldBytes(s), heldBytes(stores...))
			}
		}
		for _, s := range stores {
			if ok(t, s.Close()); heldBytes(s) != 0 {
				t.Errorf("a closed store holds %+v", s.Stats().Memory)
			}
		}
	})
}

func TestClosedStoresGiveTheirMemtablesBackToThePool(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const budget, n = mib, 200
		pool := sift.NewPool(budget)
		s := open(t, sift.Options{NoSync: true, Pool: pool})
		for round := range 6 {
			s.overwrite(n, round)
			readOnly, err := sift.Open(s.dir, sift.Options{ReadOnly: true, Pool: pool})
			ok(t, err)
			snapshot := s.snapshot()
			s.reopen()
			ok(t, errors.Join(readOnly.Close(), snapshot.Close()))
		}
		s.compact(everything)
		for i := range 3 * n {
			ok(t, errorOf(s.Get(key(i%n))))
			synctest.Wait()
		}
		s.overwrite(n, 0)
		if stats := s.Stats(); stats.Memory.CacheBytes < n*kib || stats.Memory.MemtableBytes < n*kib {
			t.Errorf("the last store gets only %+v", stats.Memory)
		}
	})
}

func TestModelAgreesInAPoolWithANeighbour(t *testing.T) {
	t.Parallel()
	for _, shape := range keyShapes[:size(3, 1)] {
		for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
			t.Run(shape.name+"/seed"+strconv.FormatUint(seed, 10), func(t *testing.T) {
				inBubble(t, func(t *testing.T) {
					// The budget is so small that every memtable which a view keeps is spilled.
					pool := sift.NewPool(32 * kib)
					neighbour, stop := openPooled(t, pool, 1)[0], make(chan struct{})
					var running sync.WaitGroup
					defer running.Wait()
					defer close(stop)
					running.Go(func() { useTheSameKeys(t, neighbour, shape, stop) })
					runModel(t, setup{"pooled", sift.Options{NoSync: true, Pool: pool}, 2 * kib, 300, 500, 40}, shape, seed)
				})
			})
		}
	}
}

func useTheSameKeys(t *testing.T, s *store, shape keyShape, stop <-chan struct{}) {
	for step := 0; ; step++ {
		select {
		case <-stop:
			return
		case <-time.After(5 * time.Second):
		}
		for id := step % 30; id < 300; id += 30 {
			key, want := shape.key(id, 0), noise(id, 200)
			err := s.Put(key, want)
			if got, _ := s.Get(key); err != nil || !bytes.Equal(got, want) {
				t.Errorf("the neighbour's %q is %q, %v", key, got, err)
			}
		}
	}
}

// idleStores returns what each of n stores in a pool costs, once each has been written, flushed and read.
func idleStores(t testing.TB, env engine.Env, n int, settle time.Duration) (heapBytes int64, goroutines int) {
	pool := sift.NewPool(0)
	heapBytes, goroutines = liveHeapBytes(), runtime.NumGoroutine()
	for range n {
		s := openIn(t, env, sift.Options{NoSync: true, Pool: pool})
		s.fill(ascending(100), 100)
		s.flush()
		s.fill(ascending(10), 100)
		count(t, s, everything)
	}
	time.Sleep(settle)
	return (liveHeapBytes() - heapBytes) / int64(n), runtime.NumGoroutine() - goroutines
}

// countClockReads returns surroundings that count how often stores ask the time, as every wake-up does.
func countClockReads(reads *atomic.Int64) engine.Env {
	return engine.Env{ClockSkew: func() time.Duration { reads.Add(1); return 0 }}
}

func TestIdleStoresInAPoolCostLittleAndNeverWake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Int64
		n := size(20, 10)
		heap, goroutines := idleStores(t, countClockReads(&reads), n, time.Hour)
		reads.Store(0)
		if time.Sleep(24 * time.Hour); heap >= 100*kib || goroutines >= n || reads.Load() != 0 {
			t.Errorf("each takes %d bytes, and together %d goroutines and %d looks at the clock", heap, goroutines, reads.Load())
		}
	})
}

func BenchmarkIdleStoresInAPool(b *testing.B) {
	var reads atomic.Int64
	heap, goroutines := idleStores(b, countClockReads(&reads), 500, 35*time.Second) // A store is idle after 30.
	reads.Store(0)
	for b.Loop() {
		time.Sleep(5 * time.Second)
	}
	b.ReportMetric(float64(heap)/kib, "KiB/store")
	b.ReportMetric(float64(goroutines), "goroutines")
	b.ReportMetric(float64(reads.Load()), "wake-ups")
}
