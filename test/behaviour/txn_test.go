package behaviour

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/engine"
)

func increment(txn *sift.Txn, key []byte) error {
	n := 0
	value, err := txn.Get(key)
	if err == nil {
		n, err = strconv.Atoi(string(value))
	}
	if err != nil && !errors.Is(err, sift.ErrNotFound) {
		return err
	}
	return txn.Put(key, []byte(strconv.Itoa(n+1)))
}

// concurrently runs work(0) to work(n-1) at once and reports their errors.
func concurrently(t testing.TB, n int, work func(i int) error) {
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() {
			if err := work(i); err != nil {
				t.Errorf("goroutine %d: %v", i, err)
			}
		})
	}
	group.Wait()
}

// incrementConcurrently has each goroutine increment its counter, rounds times.
func (s *store) incrementConcurrently(goroutines, rounds int, counter func(goroutine int) []byte) {
	concurrently(s.t, goroutines, func(i int) (err error) {
		for round := 0; round < rounds && err == nil; round++ {
			err = s.Update(s.t.Context(), func(txn *sift.Txn) error { return increment(txn, counter(i)) })
		}
		return err
	})
}

// openWithSlowSyncs makes a sync last long enough for other writers to queue behind it.
func openWithSlowSyncs(t *testing.T) *store {
	logSync := faultfs.On("*.log", faultfs.Sync)
	return openIn(t, engine.Env{FS: faultfs.Watch(vfs.OS, func(op faultfs.Op) error {
		if logSync(op) {
			time.Sleep(2 * time.Millisecond)
		}
		return nil
	})}, sift.Options{})
}

// transactionReads are ways to learn that nothing is stored under a one-letter key.
var transactionReads = map[string]func(txn *sift.Txn, key []byte) (found bool, err error){
	"Has": (*sift.Txn).Has,
	"GetMany": func(txn *sift.Txn, key []byte) (bool, error) {
		values, err := txn.GetMany([][]byte{key})
		return err == nil && values[0] != nil, err
	},
	"Scan": func(txn *sift.Txn, key []byte) (bool, error) {
		for _, err := range txn.Scan(sift.Prefix(key)) {
			return true, err
		}
		return false, nil
	},
	"ScanBackward": func(txn *sift.Txn, key []byte) (bool, error) {
		for _, err := range txn.ScanBackward(sift.Prefix(key)) {
			return true, err
		}
		return false, nil
	},
	"Seek": func(txn *sift.Txn, key []byte) (bool, error) {
		cursor, err := txn.NewCursor(everything)
		if err != nil {
			return false, err
		}
		return cursor.Seek(key) && cursor.Key()[0] == key[0], cursor.Close()
	},
}

func TestWriteSkewMakesOneTransactionRunAgain(t *testing.T) {
	t.Parallel()
	for name, read := range transactionReads {
		t.Run(name, func(t *testing.T) {
			s := openWithSlowSyncs(t)
			keys := letters("ab").keys()
			var bothHaveRead sync.WaitGroup
			bothHaveRead.Add(2)
			concurrently(t, 2, func(i int) error {
				meet := sync.OnceFunc(func() { bothHaveRead.Done(); bothHaveRead.Wait() })
				return s.Update(t.Context(), func(txn *sift.Txn) error {
					found, err := read(txn, keys[1-i])
					if meet(); found || err != nil {
						return err
					}
					return txn.Put(keys[i], nil)
				})
			})
			if live, conflicts := count(t, s, everything), s.Stats().Writes.Conflicts; live != 1 || conflicts == 0 {
				t.Errorf("%d transactions inserted, with %d conflicts; want one, and a conflict", live, conflicts)
			}
		})
	}
}

// attemptsWith counts the runs of a transaction that reads, and then, the first time, has
// interfere called before it commits.
func (s *store) attemptsWith(read func(*sift.Txn) error, interfere func() error) (attempts int) {
	s.t.Helper()
	s.update(func(txn *sift.Txn) error {
		ok(s.t, read(txn))
		if attempts++; attempts == 1 {
			ok(s.t, interfere())
		}
		return txn.Put([]byte("result"), nil)
	})
	return attempts
}

func TestTransactionConflictsWithEveryKindOfWriteToWhatItRead(t *testing.T) {
	t.Parallel()
	m := []byte("m")
	for write, test := range map[string]struct {
		interfere func(*store) error
		attempts  int
	}{
		"Put":                   {func(s *store) error { return s.Put(m, []byte("new")) }, 2},
		"Delete":                {func(s *store) error { return s.Delete(m) }, 2},
		"DeleteRange":           {func(s *store) error { return s.DeleteRange(span("c", "x")) }, 2},
		"DeleteAll":             {func(s *store) error { return s.DeleteAll() }, 2},
		"Put and Flush":         {func(s *store) error { return errors.Join(s.Put(m, []byte("new")), s.Flush()) }, 2},
		"expiry":                {func(*store) error { time.Sleep(time.Hour); return nil }, 2},
		"Put elsewhere":         {func(s *store) error { return s.Put([]byte("b"), nil) }, 1},
		"DeleteRange elsewhere": {func(s *store) error { return s.DeleteRange(span("a", "m")) }, 1},
		"Compact":               {func(s *store) error { return s.Compact(s.t.Context(), everything) }, 1},
		"nested Update": {func(s *store) error {
			return s.Update(s.t.Context(), func(txn *sift.Txn) error { return txn.Delete(m) })
		}, 2},
	} {
		for name, read := range transactionReads {
			t.Run(write+"/"+name, func(t *testing.T) {
				inBubble(t, func(t *testing.T) {
					s := open(t, sift.Options{InMemory: true})
					ok(t, s.PutTTL(m, nil, time.Hour))
					attempts := s.attemptsWith(
						func(txn *sift.Txn) error { return errorOf(read(txn, m)) },
						func() error { return test.interfere(s) })
					if attempts != test.attempts {
						t.Errorf("the transaction ran %d times, want %d", attempts, test.attempts)
					}
				})
			})
		}
	}
}

func TestTransactionThatOutlivesTheHistoryStillSeesItsConflict(t *testing.T) {
	t.Parallel()
	s := open(t, sift.Options{InMemory: true, MemoryBytes: mib})
	attempts := s.attemptsWith(
		func(txn *sift.Txn) error { return errorOf(txn.Has([]byte("m"))) },
		func() error {
			s.put("m", "")
			s.fill(ascending(size(300_000, 30_000)), 0)
			return nil
		})
	if attempts != 2 {
		t.Errorf("the transaction ran %d times, want 2", attempts)
	}
}

func TestFiftyGoroutinesOnOneCounterAllFinish(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]*store{
		"synced":   open(t, sift.Options{}),
		"unsynced": open(t, tinyMemtable),
	} {
		s.incrementConcurrently(50, 20, func(int) []byte { return []byte("counter") })
		if total, err := s.Get([]byte("counter")); string(total) != "1000" {
			t.Errorf("%s: the counter is %q, %v; want 1000", name, total, err)
		}
	}
}

func TestIncrementsThatShareASyncAreNotLost(t *testing.T) {
	t.Parallel()
	s := openWithSlowSyncs(t)
	s.incrementConcurrently(8, 10, func(i int) []byte { return []byte{"ab"[i%2]} })
	holding("a", "40", "b", "40").check(t, s)
}

func TestTransactionsOnSeparateKeysShareSyncs(t *testing.T) {
	t.Parallel()
	s := openWithSlowSyncs(t)
	s.incrementConcurrently(32, 10, key)
	if w := s.Stats().Writes; w.Batches != 320 || w.Conflicts != 0 || w.Syncs > w.Batches/3 {
		t.Errorf("%d commits took %d syncs, with %d conflicts", w.Batches, w.Syncs, w.Conflicts)
	}
}

func TestLongTransactionFinishesUnderAStreamOfConflictingPuts(t *testing.T) {
	t.Parallel()
	s := open(t, sift.Options{InMemory: true})
	s.fill(ascending(100), 1)
	var finished atomic.Bool
	wrote := make(chan struct{})
	concurrently(t, 2, func(role int) (err error) {
		if role == 0 {
			for i := 0; err == nil && !finished.Load(); i++ {
				err = s.Put(key(i%100), nil)
				select {
				case wrote <- struct{}{}:
				default:
				}
			}
			return err
		}
		defer finished.Store(true)
		attempts := 0
		return s.Update(t.Context(), func(txn *sift.Txn) error {
			if attempts++; attempts > 100 {
				return errors.New("starved for 100 attempts")
			}
			live := count(t, txn, keyRange(0, 100))
			for range 2 { // long enough for a whole Put, unless the store holds it back
				select {
				case <-wrote:
				case <-time.After(10 * time.Millisecond):
				}
			}
			return txn.Put([]byte("count"), []byte(strconv.Itoa(live)))
		})
	})
	holding("count", "100").checkKeys(t, s, []byte("count"))
}

func TestTransactionOfSecondsGetsItsTurnToo(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := open(t, sift.Options{InMemory: true})
		var finished atomic.Bool
		concurrently(t, 2, func(role int) (err error) {
			if role == 0 {
				for ; err == nil && !finished.Load(); time.Sleep(100 * time.Millisecond) {
					err = s.Put([]byte("counter"), []byte("0"))
				}
				return err
			}
			defer finished.Store(true)
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			return s.Update(ctx, func(txn *sift.Txn) error {
				defer time.Sleep(5 * time.Second)
				return increment(txn, []byte("counter"))
			})
		})
	})
}

func TestWritingToTheDBInsideUpdateNeverDeadlocks(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := open(t, sift.Options{InMemory: true})
		// Enough conflicts that the transaction comes to hold other writers back.
		attempts, start := 0, time.Now()
		s.update(func(txn *sift.Txn) error {
			if attempts++; time.Since(start) > 10*time.Second { // of the bubble's clock
				return fmt.Errorf("writers were held back for %v in %d attempts", time.Since(start), attempts)
			}
			ok(t, increment(txn, []byte("counter")))
			if attempts < 20 {
				s.put("counter", strconv.Itoa(attempts))
			}
			s.put("other", "x")
			s.update(func(inner *sift.Txn) error { return inner.Put([]byte("nested"), nil) })
			return s.Flush()
		})
		holding("counter", "20", "other", "x", "nested", "").check(t, s)
	})
}

func TestErrorPanicOrCancellationRollsBack(t *testing.T) {
	t.Parallel()
	s := open(t, unsynced)
	write := func(txn *sift.Txn) { ok(t, txn.Put([]byte("k"), nil)) }
	failure := errors.New("failure")
	wantError(t, "Update", s.Update(t.Context(), func(txn *sift.Txn) error { write(txn); return failure }), failure)

	func() {
		defer func() {
			if recovered := recover(); recovered != "from fn" {
				t.Errorf("recovered %v, want fn's panic", recovered)
			}
		}()
		_ = s.Update(t.Context(), func(txn *sift.Txn) error { write(txn); panic("from fn") })
	}()

	ctx, cancel := context.WithCancel(t.Context())
	attempts := 0
	wantError(t, "Update that always conflicts", s.Update(ctx, func(txn *sift.Txn) error {
		if attempts++; attempts == 3 {
			cancel()
		}
		write(txn)
		return errors.Join(errorOf(txn.Has([]byte("x"))), s.Delete([]byte("x")))
	}), context.Canceled)

	new(oracle).check(t, s, []byte("k"))
	if pinned := s.Stats().Views.Pinned; pinned != 0 {
		t.Errorf("%d views are still pinned", pinned)
	}
	s.update(func(txn *sift.Txn) error { write(txn); return nil })
	holding("k", "").check(t, s)
}
