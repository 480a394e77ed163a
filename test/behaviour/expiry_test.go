package behaviour

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/engine"
)

// checkEveryReader checks the DB, a new snapshot and a new transaction.
func (o *oracle) checkEveryReader(t *testing.T, s *store, others ...[]byte) {
	t.Helper()
	o.check(t, s, others...)
	snapshot := s.snapshot()
	o.check(t, snapshot, others...)
	ok(t, snapshot.Close())
	s.update(func(txn *sift.Txn) error {
		o.check(t, txn, others...)
		return nil
	})
}

func TestExpiryNeverUncoversAnOlderValue(t *testing.T) {
	withEveryStrategy(t, engine.Env{}, unsynced, func(t *testing.T, s *store) {
		k := key(2500)
		neverOld := func(when string) {
			t.Helper()
			if value, _ := s.Get(k); string(value) == "old" {
				t.Fatalf("%s: Get returned the older value", when)
			}
			for e := range s.Scan(sift.Prefix(k)) {
				if string(e.Value) == "old" {
					t.Fatalf("%s: Scan returned the older value", when)
				}
			}
		}
		s.fill(ascending(5000), 200)
		ok(t, s.Put(k, []byte("old")))
		s.compact(everything)
		oldest := s.tables()[0].File

		ok(t, s.PutTTL(k, []byte("new"), time.Second))
		s.flush() // a table that will be wholly expired
		time.Sleep(time.Second)
		new(oracle).checkKeys(t, s, k)
		for i := 0; s.Stats().Compaction.Merges < 4; i++ {
			s.fill([]int{i, 4999 - i}, 10)
			s.flush()
			synctest.Wait()
			neverOld("while newer runs merge")
		}
		if runs := s.Stats().Runs; runs[len(runs)-1].Tables[0].File != oldest {
			t.Fatal("the oldest run was merged too, so nothing was tested")
		}

		s.reopen()
		new(oracle).checkKeys(t, s, k)
		s.env.ClockSkew = func() time.Duration { return -time.Hour }
		s.reopen()
		neverOld("reopened with the clock set back")
		s.compact(everything)
		neverOld("compacted")
	})
}

func TestExpiryIsExactOnEveryReadPath(t *testing.T) {
	inEveryLayout(t, func(t *testing.T, s *store, l layout) {
		want := letters("abcde")
		s.load(want)
		l.settle(s)
		keys := want.keys()
		deadline := time.Now().Add(time.Second)
		want.mirror(t, s, func(w writer) error { return w.PutTTL(keys[0], []byte("ttl"), time.Second) })
		want.mirror(t, s, func(w writer) error { return w.PutEntry(sift.Entry{Key: keys[2], Expires: deadline}) })
		want.mirror(t, s, func(w writer) error { return w.PutTTL(keys[3], nil, time.Second) })
		want.mirror(t, s, func(w writer) error { return w.Put(keys[3], []byte("clears the expiry")) })
		want.mirror(t, s, func(w writer) error { return w.PutTTL(keys[4], nil, time.Second+1) })
		l.settle(s)

		time.Sleep(time.Until(deadline) - 1)
		for _, live := range []int{5, 3, 2} { // a nanosecond apart
			if want.expire(); len(want.entries) != live {
				t.Fatalf("the oracle holds %d keys, want %d", len(want.entries), live)
			}
			want.checkEveryReader(t, s, keys...)
			time.Sleep(time.Nanosecond)
		}
	})
}

func TestDistantExpiriesDoNotOverflow(t *testing.T) {
	const year = 365 * 24 * time.Hour
	inEveryLayout(t, func(t *testing.T, s *store, l layout) {
		ok(t, s.PutTTL(key(0), nil, 100*year))
		ok(t, s.PutTTL(key(1), nil, math.MaxInt64))
		ok(t, s.PutEntry(sift.Entry{Key: key(2), Expires: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}))
		for i, past := range []time.Time{time.Unix(0, 0), time.Unix(-1, 0), time.Date(1500, 1, 1, 0, 0, 0, 0, time.UTC)} {
			s.fill([]int{3 + i}, 1)
			ok(t, s.PutEntry(sift.Entry{Key: key(3 + i), Expires: past}))
		}
		l.settle(s)
		time.Sleep(time.Hour)
		for i := range 3 {
			e, err := s.GetEntry(key(i))
			if err != nil || time.Until(e.Expires) < 99*year {
				t.Errorf("GetEntry(%s) = %s, %v", key(i), describe(&e), err)
			}
		}
		if live := count(t, s, everything); live != 3 {
			t.Errorf("%d keys are live, want 3", live)
		}
	})
}

func TestBatchTTLCountsFromTheCallAndNotFromApply(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s, want := open(t, unsynced), new(oracle)
		var batch sift.Batch
		want.mirror(t, batchWriter{&batch}, func(w writer) error { return w.PutTTL(key(1), nil, time.Minute) })
		time.Sleep(time.Second)
		ok(t, s.Apply(&batch))
		want.check(t, s)
	})
}

func TestWhollyExpiredTablesAreDroppedUnread(t *testing.T) {
	opts := sift.Options{InMemory: true, MemtableBytes: 64 * kib}
	withEveryStrategy(t, engine.Env{TableBytes: 32 * kib}, opts, func(t *testing.T, s *store) {
		deadline := time.Now().Add(time.Hour)
		for _, i := range shuffled(5000) {
			ok(t, s.PutEntry(sift.Entry{Key: key(i), Value: noise(i, 100), Expires: deadline}))
		}
		s.waitIdle()
		before, tables := s.Stats(), int64(len(s.tables()))
		time.Sleep(time.Until(deadline) + time.Minute)
		after := s.Stats()
		dropped := after.Compaction.TablesDropped - before.Compaction.TablesDropped
		if merges := after.Compaction.Merges - before.Compaction.Merges; dropped != tables || merges > 0 || len(after.Runs) > 0 {
			t.Errorf("%d of %d tables dropped, with %d merges, leaving %d runs", dropped, tables, merges, len(after.Runs))
		}
	})
}
