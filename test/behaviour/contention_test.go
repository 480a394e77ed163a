package behaviour

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/engine"
)

// openWithHeldSyncs returns a store in a bubble, and a function that starts each write in turn
// while a sync is held up, calls meanwhile, and then lets them all finish.
func openWithHeldSyncs(t *testing.T, opts sift.Options) (*store, func(n int, write func(i int) error, meanwhile func())) {
	disk := faultfs.New()
	s := openIn(t, engine.Env{FS: disk}, opts)
	return s, func(n int, write func(int) error, meanwhile func()) {
		hold, release := faultfs.On("*.log", faultfs.Sync).Block()
		disk.Inject(hold)
		var writers sync.WaitGroup
		for i := range n {
			writers.Go(func() {
				if err := write(i); err != nil {
					t.Errorf("writer %d: %v", i, err)
				}
			})
			synctest.Wait()
		}
		meanwhile()
		release(faultfs.Fault{})
		writers.Wait()
	}
}

// appendAfterLast learns the next number from a scan, and moves a marker with a range delete.
func appendAfterLast(txn *sift.Txn) error {
	n := 0
	for e, err := range txn.ScanBackward(sift.Prefix([]byte("key"))) {
		if err != nil {
			return err
		}
		n, _ = strconv.Atoi(string(e.Value))
		break
	}
	sum := []byte(strconv.Itoa(n + 1))
	return errors.Join(txn.DeleteRange(keyRange(0, n+1)), txn.Put(key(n+1), sum), txn.Put([]byte("counter"), sum))
}

func TestWritesToOneKeyShareASyncAndStayHiddenUntilIt(t *testing.T) {
	t.Parallel()
	counter := []byte("counter")
	ways := map[string]func(s *store, i int) error{
		"Update": func(s *store, _ int) error {
			return s.Update(s.t.Context(), func(txn *sift.Txn) error { return increment(txn, counter) })
		},
		"a scan": func(s *store, _ int) error { return s.Update(s.t.Context(), appendAfterLast) },
		"Add":    func(s *store, _ int) error { return errorOf(s.Add(counter, 1)) },
		"Begin": func(s *store, _ int) error {
			txn, err := s.Begin(s.t.Context())
			if err != nil {
				return err
			}
			return errors.Join(errorOf(txn.Add(counter, 1)), txn.Commit())
		},
	}
	ways["between plain puts"] = func(s *store, i int) error {
		if i%2 == 1 {
			return s.Put(counter, []byte(strconv.Itoa(i+1)))
		}
		return errorOf(s.Add(counter, 1))
	}
	for name, write := range ways {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, behindASync := openWithHeldSyncs(t, sift.Options{})
				behindASync(200, func(i int) error { return write(s, i) }, func() {
					new(oracle).check(t, s, counter)
					new(oracle).check(t, s.snapshot(), counter)
				})
				holding("counter", "200").checkKeys(t, s, counter)
				if w := s.Stats().Writes; w.Syncs != 2 || w.Conflicts != 0 || count(t, s, everything) > 2 {
					t.Errorf("%d commits took %d syncs, with %d conflicts", w.Batches, w.Syncs, w.Conflicts)
				}
			})
		})
	}
}

func TestThousandsOfOpenTransactionsOnSeparateKeysNeverConflict(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s, n := open(t, sift.Options{InMemory: true}), size(5000, 500)
		var allHaveRead sync.WaitGroup
		allHaveRead.Add(n)
		concurrently(t, n, func(i int) error {
			meet := sync.OnceFunc(func() { allHaveRead.Done(); allHaveRead.Wait() })
			return s.Update(t.Context(), func(txn *sift.Txn) error {
				defer meet()
				return increment(txn, key(i+count(t, txn, keyRange(i, i+1))))
			})
		})
		if live, conflicts := count(t, s, everything), s.Stats().Writes.Conflicts; live != n || conflicts != 0 {
			t.Errorf("%d keys for %d, with %d conflicts", live, n, conflicts)
		}
	})
}

func TestLongTransactionIsNotRerunForWritesThatItNeverRead(t *testing.T) {
	t.Parallel()
	s := open(t, sift.Options{InMemory: true, MemoryBytes: mib})
	s.fill(ascending(3000), 10)
	var finished atomic.Bool
	flooded, attempts := make(chan struct{}), 0
	concurrently(t, 2, func(role int) (err error) {
		if role == 0 {
			for i := 0; err == nil && !finished.Load(); i++ {
				if err = s.Put(key(3000+i%5000), nil); i == size(50_000, 5000) {
					close(flooded)
				}
			}
			return err
		}
		defer finished.Store(true)
		return s.Update(t.Context(), func(txn *sift.Txn) error {
			attempts++
			live := count(t, txn, keyRange(0, 3000))
			<-flooded
			return errorOf(txn.Add([]byte("total"), int64(live)))
		})
	})
	if holding("total", "3000").checkKeys(t, s, []byte("total")); attempts != 1 {
		t.Errorf("the transaction ran %d times", attempts)
	}
}

func TestContendersHoldBackNoOneElse(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const contenders, rounds, body = 8, 10, 5 * time.Millisecond
		s, start := open(t, sift.Options{InMemory: true}), time.Now()
		concurrently(t, 2*contenders+1, func(i int) (err error) {
			for n := 0; i == 2*contenders && n < 400 && err == nil; n++ {
				began := time.Now()
				if err = errors.Join(s.Put(key(n), nil), errorOf(s.Add([]byte("other"), 1))); time.Since(began) > 0 {
					err = fmt.Errorf("a write to another key waited %v", time.Since(began))
				}
				time.Sleep(time.Millisecond)
			}
			for n := 0; i < 2*contenders && n < rounds && err == nil; n++ {
				err = s.Update(t.Context(), func(txn *sift.Txn) error {
					defer time.Sleep(body)
					return errors.Join(errorOf(txn.Has([]byte("read by all"))), increment(txn, []byte{"ab"[i%2]}))
				})
			}
			return err
		})
		holding("a", "80", "b", "80").checkKeys(t, s, []byte("a"), []byte("b"))
		if took, inTurn := time.Since(start), 2*contenders*rounds*body; took >= inTurn {
			t.Errorf("two sets of contenders took %v, so one waited for the other", took)
		}
	})
}

func TestQueueStaysCheapWhenItsTransactionWritesBeforeItScans(t *testing.T) {
	t.Parallel()
	const entries = 2000
	s := open(t, sift.Options{InMemory: true, NoSync: true})
	s.fill(ascending(entries), 1)
	s.flush() // so that deletes leave tombstones
	for i := range entries {
		s.update(func(txn *sift.Txn) error {
			ok(t, txn.Put(key(entries+i), nil))
			for e, err := range txn.Scan(everything) {
				if err != nil || string(e.Key) != string(key(i)) {
					return fmt.Errorf("the head is %q, want %q: %w", e.Key, key(i), err)
				}
				return txn.Delete(e.Key)
			}
			return errors.New("the queue is empty")
		})
	}
	if skipped := s.Stats().Reads.EntriesSkipped; skipped > 20*entries {
		t.Errorf("%d pops passed %d dead entries", entries, skipped)
	}
}

func TestConcurrentSyncCallsShareSyncs(t *testing.T) {
	t.Parallel()
	s := openWithSlowSyncs(t)
	concurrently(t, 32, func(i int) (err error) {
		b := sift.Batch{NoSync: true}
		b.Put(key(i), nil)
		for round := 0; round < 10 && err == nil; round++ {
			err = errors.Join(s.Apply(&b), s.Sync())
		}
		return err
	})
	if w := s.Stats().Writes; w.Batches != 320 || w.Syncs > w.Batches/3 {
		t.Errorf("%d commits took %d syncs", w.Batches, w.Syncs)
	}
}

func TestManySyncedWritersOfLargeValuesOverfillNoMemtable(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const writers, valueBytes = 40, 256 * kib
		s, behindASync := openWithHeldSyncs(t, sift.Options{MemoryBytes: 4 * mib})
		value := noise(1, valueBytes)
		behindASync(writers, func(i int) error {
			var b sift.Batch
			if b.Put(key(i), value); i%2 == 0 {
				return s.Apply(&b)
			}
			return s.Put(key(i), value)
		}, func() {})
		s.flush()
		if flushes := s.Stats().Compaction.Flushes; flushes < writers*valueBytes/(mib+valueBytes) {
			t.Errorf("%d MiB went through %d memtables of 1 MiB", writers*valueBytes/mib, flushes)
		}
	})
}

func TestWaitingWritersOfLargeValuesHoldNoCopiesOfThem(t *testing.T) {
	for _, c := range []struct{ writers, valueBytes int }{{48, mib}, {6, 8 * mib}} {
		synctest.Test(t, func(t *testing.T) {
			const budget = 32 * mib
			s, behindASync := openWithHeldSyncs(t, sift.Options{MemoryBytes: budget})
			value := noise(1, c.valueBytes)
			before := liveHeapBytes()
			behindASync(c.writers, func(i int) error { return s.Put(key(i), value) }, func() {
				if heap := liveHeapBytes() - before; heap > int64(budget+c.valueBytes) {
					t.Errorf("%d writers of %d bytes hold %d", c.writers, c.valueBytes, heap)
				}
			})
		})
	}
}
