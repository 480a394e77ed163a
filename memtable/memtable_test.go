package memtable_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/memtable"
)

func scrambled(i int) uint64 { return uint64(i) * 0x9e3779b97f4a7c15 }

// shapes make the i'th key.
var shapes = map[string]func(i int) string{
	"random":  func(i int) string { return string(binary.BigEndian.AppendUint64(nil, scrambled(i))) },
	"decimal": func(i int) string { return fmt.Sprintf("%020d", i) },
	"url": func(i int) string {
		return fmt.Sprintf("https://example.com/%d/articles/and/more/%x", i%7, scrambled(i)>>40)
	},
	"nested": func(i int) string {
		return strings.Repeat("\x00", i%20) + strings.Repeat("\xff", i/20%20) + strings.Repeat("\x00\x01", i/400)
	},
	"drifting": func(i int) string {
		return []string{"shared/prefix/m/", "shared/prefix/", "sh", "", "\xff\xff"}[min(i/4500*(1+i%4), 4)] + fmt.Sprint(i)
	},
}

type model struct {
	records map[string]base.Record
	deletes base.Ranges
}

func (m *model) apply(r base.Record) {
	if r.Kind != base.KindRangeDelete {
		m.records[string(r.Key)] = r
		return
	}
	maps.DeleteFunc(m.records, func(_ string, old base.Record) bool { return r.Range().Contains(old.Key) })
	m.deletes = base.Union(append(m.deletes, r.Range()))
}

func (m *model) checkGet(t *testing.T, table *memtable.Memtable, key []byte) {
	want, held := m.records[string(key)]
	if deleted, ok := m.deletes.Find(key); ok && !held {
		want, held = base.RangeDelete(deleted), true
	}
	var got base.Record
	if found := table.Get(key, filter.Sum(key), &got).Found; found != held || held && (got.Kind != want.Kind || !bytes.Equal(got.Value, want.Value)) {
		t.Fatalf("%q: got %v %+v, want %v %+v", key, found, got, held, want)
	}
}

func walk(clone *memtable.Memtable, keys base.Range, backward bool) (all []base.Record) {
	var source memtable.Source
	source.Reset(clone)
	source.Seek(keys, backward)
	for records, _ := source.Next(); len(records) > 0; records, _ = source.Next() {
		all = append(all, records...)
	}
	return all
}

func (m *model) checkWalks(t *testing.T, clone *memtable.Memtable, keys base.Range) {
	want := slices.DeleteFunc(slices.Sorted(maps.Keys(m.records)), func(key string) bool { return !keys.Contains([]byte(key)) })
	for _, backward := range []bool{false, true} {
		if got := walk(clone, keys, backward); !slices.EqualFunc(got, want, func(r base.Record, key string) bool {
			return string(r.Key) == key && bytes.Equal(r.Value, m.records[key].Value)
		}) {
			t.Fatalf("%q, backward %v: %d records differ from the model's %d", keys, backward, len(got), len(want))
		}
		slices.Reverse(want)
	}
}

func TestMemtableAndItsClonesMatchAModel(t *testing.T) {
	for name, shape := range shapes {
		if testing.Short() && name != "drifting" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			table, m := memtable.New(4<<20, 0), &model{records: map[string]base.Record{}}
			clones := map[*memtable.Memtable]*model{}
			for i := range 16_000 {
				old := []byte(shape(random.IntN(i + 1)))
				r := base.Record{Kind: base.KindValue, Key: []byte(shape(i)), Value: fmt.Append(nil, i)}
				switch roll := random.IntN(1000); {
				case roll < 3 && i > 6000 && len(old) > 1:
					r = base.RangeDelete(base.Prefix(old[:len(old)-1]))
				case roll < 50:
					r = base.Record{Kind: base.KindTombstone, Key: old}
				case roll < 200:
					r.Key = old
				}
				table.Apply(base.Commit(i+1), r.Append(nil, 0), nil)
				// Periods with no read let writes pile up.
				if m.apply(r); i/3000%2 == 1 {
					m.checkGet(t, table, old)
					m.checkGet(t, table, base.Successor(r.Key))
				}
				if i%3999 == 3998 {
					clones[table.Clone()] = &model{maps.Clone(m.records), slices.Clone(m.deletes)}
				}
			}
			for clone, then := range clones {
				then.checkWalks(t, clone, base.Range{})
				a, b := shape(random.IntN(3000)), shape(3000+random.IntN(13_000))
				then.checkWalks(t, clone, base.Range{Start: []byte(min(a, b)), End: []byte(max(a, b))})
				for i := 0; i < 16_000; i += 5 {
					then.checkGet(t, clone, []byte(shape(i)))
				}
			}
		})
	}
}

type nothingOlder struct{}

func (nothingOlder) MayHold([]byte, filter.Hash) bool { return false }

func TestADeleteThatHidesNothingLeavesNoTombstone(t *testing.T) {
	table := memtable.New(4096, 0)
	for i, kind := range []base.Kind{base.KindValue, base.KindTombstone} {
		table.Apply(base.Commit(i+1), (&base.Record{Kind: kind, Key: []byte("k")}).Append(nil, 0), nothingOlder{})
	}
	if !table.Clone().Empty() {
		t.Error("a record is left")
	}
}

func TestReadersNeverSeeHalfABatch(t *testing.T) {
	table, pair := memtable.New(1<<20, 0), base.Prefix([]byte("pair/"))
	first, second := []byte("pair/1"), []byte("pair/2")
	var done atomic.Bool
	var readers sync.WaitGroup
	for range 2 {
		readers.Go(func() {
			for !done.Load() {
				var a, b base.Record
				found := table.Get(first, filter.Sum(first), &a).Found
				table.Get(second, filter.Sum(second), &b)
				if found && (a.Kind != base.KindValue || b.Kind != base.KindValue || bytes.Compare(b.Value, a.Value) < 0) {
					t.Errorf("read %+v and then %+v", a, b)
					return
				}
				if both := walk(table.Clone(), pair, false); found && (len(both) != 2 || !bytes.Equal(both[0].Value, both[1].Value)) {
					t.Errorf("a clone holds %+v", both)
					return
				}
			}
		})
	}
	for i := range 6000 {
		deletion := base.RangeDelete(pair)
		batch := deletion.Append(nil, 0)
		for _, key := range [][]byte{first, []byte(shapes["url"](i)), second} {
			batch = (&base.Record{Kind: base.KindValue, Key: key, Value: fmt.Appendf(nil, "%05d", i)}).Append(batch, 0)
		}
		table.Apply(base.Commit(i+1), batch, nil)
	}
	done.Store(true)
	readers.Wait()
}

// Enough writes with no read between them for the helper to take over.
func TestLongBacklogsKeepTheOrderOfWrites(t *testing.T) {
	const keys, ranges = 20_000, 10_000
	random, key := rand.New(rand.NewPCG(3, 4)), func(i int) []byte { return []byte(shapes["decimal"](i)) }
	table, values, deleted := memtable.New(4<<20, 0), make([][]byte, keys), make([]bool, keys)
	rounds := 4
	if testing.Short() {
		rounds = 2
	}
	for round := range rounds {
		for i := range rounds * keys {
			n := random.IntN(keys)
			values[n] = fmt.Append(nil, round, i)
			table.Apply(1, (&base.Record{Kind: base.KindValue, Key: key(n), Value: values[n]}).Append(nil, 0), nil)
		}
		for range ranges * (round % 2) {
			n := random.IntN(keys - 1)
			deletion := base.RangeDelete(base.Range{Start: key(n), End: key(n + 1)})
			table.Apply(1, deletion.Append(nil, 0), nil)
			values[n], deleted[n] = nil, true
		}
		for n, want := range values {
			var got base.Record
			found := table.Get(key(n), filter.Sum(key(n)), &got).Found
			if found != (want != nil || deleted[n]) || want != nil && !bytes.Equal(got.Value, want) ||
				found && want == nil && got.Kind != base.KindRangeDelete {
				t.Fatalf("round %d: key %d gave %v %+v, want %q", round, n, found, got, want)
			}
		}
	}
}

func TestSearchesDoNotAllocate(t *testing.T) {
	table, key := filled(5000, shapes["url"]), []byte(shapes["url"](7))
	clone, source, r := table.Clone(), new(memtable.Source), new(base.Record)
	source.Reset(clone)
	if n := testing.AllocsPerRun(10, func() {
		source.Seek(base.Range{Start: key}, false)
		records, _ := source.Next()
		if !table.Get(key, filter.Sum(key), r).Found || !bytes.Equal(records[0].Key, key) {
			t.Error("the key was not found")
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestBytesIsCloseToTheHeapUsed(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	// The difference leaves out the filter and the backlog, whose sizes are fixed.
	var used, counted, usedByHalf, countedByHalf int64
	synctest.Test(t, func(*testing.T) {
		grow := func(keys int) (used, counted int64) {
			table := filled(keys, shapes["random"])
			synctest.Wait() // for the helper, which holds the memtable
			with := heap()
			counted = table.Bytes()
			return with - heap(), counted
		}
		used, counted = grow(80_000)
		usedByHalf, countedByHalf = grow(40_000)
	})
	if ratio := float64(used-usedByHalf) / float64(counted-countedByHalf); ratio < 0.9 || ratio > 1.1 {
		t.Errorf("the heap grew %.2f times as much as Bytes", ratio)
	}
}
