package memtable_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/memtable"
)

type olderFunc func(key []byte) bool

func (f olderFunc) MayHold(key []byte, _ filter.Hash) bool { return f(key) }

// The reads run inside Apply, so one that waited for the writer would never end.
func TestReadsDoNotWaitForABatch(t *testing.T) {
	for _, size := range []int{10, 5000} {
		table, m := memtable.New(1<<20, 0), &model{records: map[string]base.Record{}}
		for i := range 3000 {
			r := base.Record{Kind: base.KindValue, Key: []byte(shapes["url"](i)), Value: []byte("old")}
			table.Apply(1, r.Append(nil, 0), nil)
			m.apply(r)
		}
		deletion := base.RangeDelete(base.Prefix([]byte("https://example.com/3")))
		batch := deletion.Append(nil, 0)
		for i := range size {
			batch = put(batch, shapes["url"](i))
		}
		batch = (&base.Record{Kind: base.KindTombstone, Key: []byte("last")}).Append(batch, 0)
		table.Apply(2, batch, olderFunc(func([]byte) bool {
			for i := range 5000 {
				m.checkGet(t, table, []byte(shapes["url"](i)))
			}
			m.checkWalks(t, table.Clone(), base.Range{})
			if table.Bridge(base.Prefix([]byte("none"))) || table.Clone().Commit() != 1 {
				t.Error("a reader met the batch")
			}
			return true
		}))
	}
}

// No time passes in a bubble, so the writer is fast enough for a backlog.
func TestBacklogsBatchesAndErasuresMatchAModel(t *testing.T) {
	for _, name := range []string{"random", "url", "nested", "decimal"} {
		synctest.Test(t, func(t *testing.T) {
			const keys = 3000
			random, shape := rand.New(rand.NewPCG(5, 6)), shapes[name]
			table, m := memtable.New(1<<20, 0), &model{records: map[string]base.Record{}}
			older := olderFunc(func(key []byte) bool { return filter.Sum(key)%4 == 0 })
			clones := map[*memtable.Memtable]*model{}
			for commit := base.Commit(1); commit <= 600; commit++ {
				var batch []byte
				first, deletes := random.IntN(keys), random.IntN(3) == 0
				for i := range []int{1, 1, 2, 3, 5, 20, 20, 40, 300, 1100}[random.IntN(9)+random.IntN(20)/19] {
					r := base.Record{Kind: base.KindValue, Key: []byte(shape((first + i) % keys)), Value: fmt.Appendf(nil, "%d %60d", commit, i)}
					if random.IntN(5000) == 0 && len(r.Key) > 2 {
						r = base.RangeDelete(base.Prefix(r.Key[:len(r.Key)-2]))
					} else if deletes {
						r.Kind, r.Value = base.KindTombstone, nil
					}
					batch = r.Append(batch, 0)
					if m.apply(r); r.Kind == base.KindTombstone && !older(r.Key) {
						delete(m.records, string(r.Key))
					}
				}
				if commit%2 == 0 {
					table.Apply(commit, batch, older)
				} else {
					table.Take(commit, batch, older)
				}
				if commit%37 == 0 {
					m.checkGet(t, table, []byte(shape(first)))
				}
				if commit%150 == 0 {
					clones[table.Clone()] = &model{maps.Clone(m.records), slices.Clone(m.deletes)}
				}
				if table.Commit() != commit {
					t.Fatalf("commit %d shows as %d", commit, table.Commit())
				}
			}
			for clone, then := range clones {
				then.checkWalks(t, clone, base.Range{})
				a, b := shape(random.IntN(keys/2)), shape(keys/2+random.IntN(keys/2))
				then.checkWalks(t, clone, base.Range{Start: []byte(min(a, b)), End: []byte(max(a, b))})
				for i := range keys {
					then.checkGet(t, clone, []byte(shape(i)))
				}
			}
		})
	}
}

func TestACloneBesideAFastWriterIsOneCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const commits, perBatch = 20_000, 3
		table := memtable.New(1<<20, 0)
		var last atomic.Uint64
		var reader sync.WaitGroup
		reader.Go(func() {
			for next := uint64(0); next < commits; runtime.Gosched() {
				seen := last.Load()
				if seen < next {
					continue
				}
				clone := table.Clone()
				all := walk(clone, base.Range{}, false)
				if commit := uint64(clone.Commit()); commit < seen || uint64(len(all)) != perBatch*commit ||
					!slices.IsSortedFunc(all, func(a, b base.Record) int { return bytes.Compare(a.Key, b.Key) }) {
					t.Errorf("after commit %d, a clone of commit %d has %d keys", seen, commit, len(all))
				}
				next = seen + 2000 // so that a backlog forms again
			}
		})
		for i := range commits {
			var batch []byte
			for j := range perBatch {
				batch = put(batch, shapes["random"](perBatch*i+j))
			}
			table.Apply(base.Commit(i+1), batch, nil)
			last.Store(uint64(i + 1))
		}
		reader.Wait()
	})
}

func TestAMemtableStartsSmall(t *testing.T) {
	const memtables = 100
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range memtables {
		memtable.New(64<<20, 0).Apply(1, put(nil, "key"), nil)
	}
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / memtables; each > 8<<10 {
		t.Errorf("a memtable of one key takes %d bytes", each)
	}
}
