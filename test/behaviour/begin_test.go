package behaviour

import (
	"context"
	"errors"
	"math"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
)

func (s *store) begin(ctx context.Context) *sift.Txn {
	s.t.Helper()
	txn, err := s.Begin(ctx)
	ok(s.t, err)
	return txn
}

func TestBegunTransactionEndsOnce(t *testing.T) {
	t.Parallel()
	s, k := open(t, sift.Options{}), []byte("k")
	winner, loser, dropped, reading := s.begin(t.Context()), s.begin(t.Context()), s.begin(t.Context()), s.begin(t.Context())
	for _, txn := range []*sift.Txn{winner, loser, dropped} {
		ok(t, errorOf(txn.Add(k, 1)))
	}
	ok(t, winner.Commit())
	wantError(t, "the second Commit", loser.Commit(), sift.ErrConflict)
	dropped.Rollback()
	new(oracle).check(t, reading, k)
	ok(t, reading.Commit())
	for _, txn := range []*sift.Txn{winner, loser, dropped, reading} {
		txn.Rollback()
		for _, err := range []error{txn.Commit(), txn.Put(k, nil), txn.Apply(new(sift.Batch)), errorOf(txn.Get(k)), errorOf(txn.Add(k, 1))} {
			wantError(t, "a call after the end", err, sift.ErrClosed)
		}
	}
	holding("k", "1").check(t, s)
	if stats := s.Stats(); stats.Writes.Conflicts != 1 || stats.Views.Pinned != 0 {
		t.Errorf("%d conflicts and %d pinned views", stats.Writes.Conflicts, stats.Views.Pinned)
	}

	late := s.begin(t.Context())
	ok(t, errors.Join(late.Put(k, nil), s.Close()))
	wantError(t, "Commit after Close", late.Commit(), sift.ErrClosed)
	wantError(t, "Begin after Close", errorOf(s.Begin(t.Context())), sift.ErrClosed)
	s.opts.ReadOnly = true
	s.start()
	wantError(t, "Begin", errorOf(s.Begin(t.Context())), sift.ErrReadOnly)
	wantError(t, "Add", errorOf(s.Add(k, 1)), sift.ErrReadOnly)
}

func TestZeroTransactionAndBucketAreClosed(t *testing.T) {
	t.Parallel()
	var txn sift.Txn
	var bucket sift.Bucket
	k := []byte("k")
	for i, err := range []error{
		errorOf(txn.Get(k)), errorOf(txn.NewCursor(everything)), errorOf(txn.Add(k, 1)), txn.PutTTL(k, k, time.Hour),
		txn.PutEntry(sift.Entry{Key: k, Expires: time.Now()}), txn.Apply(new(sift.Batch)), txn.Commit(),
		txn.Bucket("b").DeleteAll(), errorOf(bucket.Get(k)), errorOf(bucket.NewCursor(everything)),
		bucket.Put(k, k), bucket.DeleteAll(),
	} {
		if !errors.Is(err, sift.ErrClosed) {
			t.Errorf("call %d: %v", i, err)
		}
	}
	txn.Rollback()
	(*sift.Txn)(nil).Rollback() // as when it is deferred before Begin's error is checked
}

func TestUpdateEndsItsOwnTransaction(t *testing.T) {
	t.Parallel()
	s := open(t, unsynced)
	s.update(func(txn *sift.Txn) error {
		wantError(t, "Commit", txn.Commit(), sift.ErrInvalid)
		return txn.Put([]byte("kept"), nil)
	})
	wantError(t, "Update", s.Update(t.Context(), func(txn *sift.Txn) error {
		defer txn.Rollback()
		return txn.Put([]byte("dropped"), nil)
	}), sift.ErrInvalid)
	holding("kept", "").check(t, s)
}

func TestTransactionRollsBackWhenItsContextEnds(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := open(t, sift.Options{InMemory: true})
		ctx, cancel := context.WithCancel(t.Context())
		txn := s.begin(ctx)
		ok(t, txn.Put([]byte("k"), nil))
		cancel()
		if synctest.Wait(); s.Stats().Views.Pinned != 0 {
			t.Error("its view is still pinned")
		}
		wantError(t, "Get", errorOf(txn.Get([]byte("k"))), sift.ErrClosed)
		wantError(t, "Commit", txn.Commit(), context.Canceled)
		new(oracle).check(t, s)
	})
}

func TestForgottenTransactionIsReleasedWhenCollected(t *testing.T) {
	t.Parallel()
	s := open(t, sift.Options{InMemory: true})
	s.put("b/k", "v")
	bucket := s.begin(t.Context()).Bucket("b")
	ok(t, errorOf(s.begin(t.Context()).NewCursor(everything)))
	awaitPinned := func(want int) {
		for start := time.Now(); int(s.Stats().Views.Pinned) != want; time.Sleep(time.Millisecond) {
			if runtime.GC(); time.Since(start) > time.Minute {
				t.Fatalf("%d views are pinned, want %d", s.Stats().Views.Pinned, want)
			}
		}
	}
	awaitPinned(1)
	holding("k", "v").check(t, bucket) // Its bucket keeps a transaction in use.
	awaitPinned(0)
}

func TestTransactionChoosesWhetherToSync(t *testing.T) {
	t.Parallel()
	s := open(t, sift.Options{})
	for _, noSync := range []bool{true, false} {
		write := func(txn *sift.Txn) error { txn.NoSync = noSync; return txn.Put(nil, nil) }
		txn := s.begin(t.Context())
		ok(t, errors.Join(write(txn), txn.Commit(), s.Update(t.Context(), write)))
		if syncs := s.Stats().Writes.Syncs; noSync && syncs != 0 || !noSync && syncs != 2 {
			t.Errorf("%d syncs with NoSync %t", syncs, noSync)
		}
	}
}

func TestAdd(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s, k := open(t, sift.Options{InMemory: true}), []byte("k")
		inUpdate := func(key []byte, delta int64) (sum int64, err error) {
			err = s.Update(t.Context(), func(txn *sift.Txn) (err error) { sum, err = txn.Add(key, delta); return err })
			return sum, err
		}
		for _, add := range []func([]byte, int64) (int64, error){s.Add, inUpdate} {
			for _, c := range []struct {
				before string
				delta  int64
				after  string // empty if it is refused
			}{
				{"41", 1, "42"}, {"-1", -1, "-2"}, {"7", 0, "7"}, {"-1", math.MinInt64 + 1, "-9223372036854775808"},
				{"9223372036854775807", math.MinInt64, "-1"}, {"1", math.MaxInt64, ""}, {"-2", math.MinInt64 + 1, ""},
				{"9223372036854775808", -1, ""}, {"", 1, ""}, {"1.5", 1, ""}, {" 1", 1, ""}, {"0x10", 1, ""}, {"1_000", 1, ""},
			} {
				s.put("k", c.before)
				if _, err := add(k, c.delta); c.after == "" {
					wantError(t, "Add to "+c.before, err, sift.ErrInvalid)
					c.after = c.before
				}
				holding("k", c.after).check(t, s)
			}
			wantError(t, "a long key", errorOf(add(make([]byte, sift.MaxKeyBytes+1), 1)), sift.ErrInvalid)

			ok(t, s.PutTTL(k, []byte("5"), time.Minute))
			for _, want := range []int64{6, 7, 1, 2, 3} { // It expires after two, and then never.
				if sum, err := add(k, 1); sum != want || err != nil {
					t.Errorf("got %d, %v; want %d", sum, err, want)
				}
				time.Sleep(30 * time.Second)
			}
		}
	})
}

func TestConcurrentAddsEachGetTheirOwnSum(t *testing.T) {
	t.Parallel()
	for _, opts := range []sift.Options{{InMemory: true}, tinyMemtable} {
		const goroutines, rounds = 16, 100
		s, sums := open(t, opts), make([]int, goroutines*rounds)
		concurrently(t, goroutines, func(i int) error {
			other := sift.Batch{NoSync: true}
			other.Put(key(i), nil)
			for round := range rounds {
				sum, err := s.Add([]byte("n"), 1)
				if sums[i*rounds+round] = int(sum - 1); err != nil {
					return err
				}
				if i == 0 {
					ok(t, s.Apply(&other))
				}
			}
			return nil
		})
		if slices.Sort(sums); !slices.Equal(sums, ascending(len(sums))) {
			t.Errorf("with %+v, a sum was given twice or never", opts)
		}
	}
}

func TestBatchYieldsItsWrites(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		a, z, none := []byte("a"), []byte("z"), []byte{}
		var b sift.Batch
		b.Put(a, z)
		b.PutTTL(z, nil, time.Hour)
		b.PutEntry(sift.Entry{Key: a, Expires: time.Unix(-5, 0)})
		b.Delete(a)
		b.DeleteRange(span("a", "z"))
		b.DeleteFrom(z)
		b.DeleteAll()
		want := []sift.Op{
			{Kind: sift.OpPut, Entry: sift.Entry{Key: a, Value: z}},
			{Kind: sift.OpPut, Entry: sift.Entry{Key: z, Value: none, Expires: time.Unix(time.Now().Unix()+3600, 0)}},
			{Kind: sift.OpPut, Entry: sift.Entry{Key: a, Value: none, Expires: time.Unix(0, 1)}},
			{Kind: sift.OpDelete, Entry: sift.Entry{Key: a}},
			{Kind: sift.OpDeleteRange, Entry: sift.Entry{Key: a}, End: z},
			{Kind: sift.OpDeleteRange, Entry: sift.Entry{Key: z}},
			{Kind: sift.OpDeleteRange, Entry: sift.Entry{Key: none}},
		}
		time.Sleep(time.Minute)
		if got := slices.Collect(b.All()); !reflect.DeepEqual(got, want) {
			t.Errorf("got  %v\nwant %v", got, want)
		}
	})
}

func TestBadBatchChangesNeitherStoreNorTransaction(t *testing.T) {
	t.Parallel()
	s := open(t, unsynced)
	for name, spoil := range map[string]func(*sift.Batch){
		"a negative Grow":     func(b *sift.Batch) { b.Grow(-1) },
		"too large a Grow":    func(b *sift.Batch) { b.Grow(math.MaxInt) },
		"an empty DeleteFrom": func(b *sift.Batch) { b.DeleteFrom(nil) },
	} {
		var b sift.Batch
		b.Put([]byte("k"), nil)
		spoil(&b)
		wantError(t, name, s.Apply(&b), sift.ErrInvalid)
		s.update(func(txn *sift.Txn) error {
			for _, err := range []error{txn.Apply(&b), txn.Apply(nil), txn.DeleteFrom(nil), s.DeleteFrom([]byte{})} {
				wantError(t, name, err, sift.ErrInvalid)
			}
			return nil
		})
	}
	new(oracle).check(t, s)
}
