package sstable

import (
	"bytes"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cache"
)

func mustGet(t *testing.T, r *Reader, q *Query, want base.Record) {
	q.SetKey(want.Key)
	if probe, err := r.Get(q); err != nil || !probe.Found || !sameRecord(q.Record, want) {
		t.Errorf("%s gave %+v, %v", want.Key, q.Record, err)
	}
}

// The tables have the same name, identity, keys and offsets.
func TestStoresThatShareACacheReadTheirOwnTables(t *testing.T) {
	first := cache.New(1 << 20)
	var tables [2]*Reader
	var want [2][]base.Record
	for i, c := range []*cache.Cache{first, first.Share()} {
		for key := range 200 {
			want[i] = append(want[i], base.Record{Kind: base.KindValue, Key: testKey(key), Value: bytes.Repeat([]byte{byte(i)}, 500)})
		}
		tables[i] = readerOf(write(t, testFormats[2], want[i]), c)
	}
	var q Query
	for _, key := range []int{7, 7, 7} {
		for i, r := range tables {
			mustGet(t, r, &q, want[i][key])
		}
	}
	if q.Hits < 2 || !cacheAll(tables[0]) || !cacheAll(tables[1]) {
		t.Fatalf("%d hits left %+v", q.Hits, first.Usage())
	}
	for i, r := range tables {
		for _, record := range want[i] {
			mustGet(t, r, &q, record)
		}
		held := r.cache.Usage().DataBytes
		if err := r.Close(); err != nil || held == 0 || r.cache.Usage().DataBytes != 0 {
			t.Errorf("closing table %d left %+v of %d bytes, %v", i, r.cache.Usage(), held, err)
		}
	}
}

func TestConcurrentReadsFindTheirRecordsWhileTheCacheChanges(t *testing.T) {
	const budget = 256 << 10
	want := testRecords(3 * segmentKeys)
	r := readerOf(write(t, testFormats[0], want), cache.New(budget))
	var wg sync.WaitGroup
	for seed := range uint64(4) {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			var q Query
			for i := range 8000 {
				mustGet(t, r, &q, want[random.IntN(len(want)/10)*10])
				if i%1000 == 999 {
					r.cache.SetMemtableBytes(random.Int64N(budget))
				}
			}
			if q.Hits == 0 || q.Misses == 0 {
				t.Errorf("%d hits and %d misses", q.Hits, q.Misses)
			}
		})
	}
	wg.Wait()
	if err := r.Close(); err != nil || r.cache.Usage().DataBytes+r.cache.Usage().IndexBytes != 0 {
		t.Errorf("Close left %+v, %v", r.cache.Usage(), err)
	}
}

func TestHotRecordsFollowTheReadsWithoutChurning(t *testing.T) {
	const budget, hot = 128 << 10, 100 // The table is one segment, of four times the budget.
	var want []base.Record
	for key := range 4000 {
		want = append(want, base.Record{Kind: base.KindValue, Key: testKey(key), Value: make([]byte, 120)})
	}
	r := readerOf(write(t, testFormats[0], want), cache.New(budget))
	read := func(records []base.Record, times int) (hits int64) {
		var q Query
		for range times {
			for _, record := range records {
				mustGet(t, r, &q, record)
			}
		}
		return q.Hits
	}
	if read(want, 5); r.cache.Usage().Admitted > 5*int64(len(want))/4 {
		t.Errorf("even reads left %+v", r.cache.Usage())
	}
	for _, records := range [][]base.Record{want[:hot], want[len(want)-hot:]} {
		if read(records, 100); read(records, 1) != hot {
			t.Errorf("the keys from %s on are not all cached", records[0].Key)
		}
	}
}
