package behaviour

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/siftkv/sift"
)

// A loaded store holds key(0) to key(n-1), settled in tables.
type loaded struct {
	*store
	n      int
	sample [][]byte // random present keys
	absent [][]byte
}

const samples = 1 << 16

var benchmarkValue = append(noise(0, 50), make([]byte, 50)...)

// atEachSize runs a benchmark on a small store and on a large one.
func atEachSize(b *testing.B, opts sift.Options, run func(*testing.B, loaded)) {
	for _, n := range []int{10_000, size(1_000_000, 50_000)} {
		b.Run(fmt.Sprintf("keys=%d", n), func(b *testing.B) {
			s := loaded{store: open(b, opts), n: n}
			batch := sift.Batch{NoSync: true}
			for i := range n {
				batch.Put(key(i), append(noise(i, 50), benchmarkValue[50:]...))
				if batch.Len() == 1000 {
					ok(b, s.Apply(&batch))
					batch.Reset()
				}
			}
			s.waitIdle()
			random := seeded(3)
			for range samples {
				i := random.IntN(n)
				s.sample, s.absent = append(s.sample, key(i)), append(s.absent, absentKey(i))
			}
			b.ReportAllocs()
			run(b, s)
		})
	}
}

// each benchmarks one call at each size; i cycles through the samples.
func each(b *testing.B, name string, opts sift.Options, call func(s loaded, i int) error) {
	b.Run(name, func(b *testing.B) {
		atEachSize(b, opts, func(b *testing.B, s loaded) {
			for i := 0; b.Loop(); i++ {
				ok(b, call(s, i%samples))
			}
		})
	})
}

func BenchmarkPointRead(b *testing.B) {
	buffer := make([]byte, 0, len(benchmarkValue))
	each(b, "Get", unsynced, func(s loaded, i int) error { return errorOf(s.Get(s.sample[i])) })
	each(b, "GetEntry", unsynced, func(s loaded, i int) error { return errorOf(s.GetEntry(s.sample[i])) })
	each(b, "AppendValue", unsynced, func(s loaded, i int) error { return errorOf(s.AppendValue(buffer, s.sample[i])) })
	each(b, "Explain", unsynced, func(s loaded, i int) error { return errorOf(s.Explain(s.sample[i])) })
	each(b, "InMemory", sift.Options{InMemory: true}, func(s loaded, i int) error { return errorOf(s.Get(s.sample[i])) })
	each(b, "PagedIndex", sift.Options{MemoryBytes: mib}, func(s loaded, i int) error { return errorOf(s.Get(s.sample[i])) })
	for _, kind := range []sift.FilterKind{sift.Bloom, sift.Ribbon, sift.NoFilter} {
		each(b, "Absent/"+kind.String(), sift.Options{Filter: sift.FilterOptions{Kind: kind}},
			func(s loaded, i int) error { return errorOf(s.Has(s.absent[i])) })
	}
}

func BenchmarkHundredKeys(b *testing.B) {
	hundred := func(s loaded, i int) [][]byte { return s.sample[i*100%(samples-100):][:100] }
	each(b, "GetMany", unsynced, func(s loaded, i int) error { return errorOf(s.GetMany(hundred(s, i))) })
	each(b, "LoopOfGets", unsynced, func(s loaded, i int) error {
		for _, key := range hundred(s, i) {
			if _, err := s.Get(key); err != nil {
				return err
			}
		}
		return nil
	})
}

func BenchmarkFiftyRows(b *testing.B) {
	each(b, "Scan", unsynced, func(s loaded, i int) error {
		collect(s.t, s.Scan(sift.Range{Start: s.sample[i]}), 50)
		return nil
	})
	each(b, "ScanBackward", unsynced, func(s loaded, i int) error {
		collect(s.t, s.ScanBackward(sift.Range{End: s.sample[i]}), 50)
		return nil
	})
	each(b, "Cursor", unsynced, func(s loaded, i int) error {
		cursor, err := s.NewCursor(everything)
		if err != nil {
			return err
		}
		for rows, valid := 1, cursor.Seek(s.sample[i]); valid && rows < 50; rows++ {
			valid = cursor.Next()
		}
		return cursor.Close()
	})
}

func BenchmarkAbsentPrefix(b *testing.B) {
	for name, prefixBytes := range map[string]int{"Filtered": len(absentKey(0)), "Unfiltered": -1} {
		each(b, name, sift.Options{Filter: sift.FilterOptions{PrefixBytes: prefixBytes}},
			func(s loaded, i int) error { return lastError(s.Scan(sift.Prefix(s.absent[i]))) })
	}
}

func BenchmarkWrite(b *testing.B) {
	put := func(s loaded, i int) error { return s.Put(s.sample[i], benchmarkValue) }
	each(b, "PutSynced", sift.Options{}, put)
	for _, strategy := range strategies {
		each(b, "Put/"+strategy.String(), sift.Options{NoSync: true, Compaction: strategy}, put)
	}
	each(b, "PutTTL", unsynced, func(s loaded, i int) error { return s.PutTTL(s.sample[i], benchmarkValue, time.Hour) })
	each(b, "Delete", unsynced, func(s loaded, i int) error { return s.Delete(s.sample[i]) })
	each(b, "DeleteRange", unsynced, func(s loaded, i int) error { return s.DeleteRange(sift.Range{End: s.sample[i]}) })
	each(b, "DeleteAll", unsynced, func(s loaded, _ int) error { return s.DeleteAll() })
	var batch sift.Batch
	each(b, "ApplyHundred", unsynced, func(s loaded, i int) error {
		batch.Reset()
		for j := range 100 {
			batch.Put(s.sample[(i*100+j)%samples], benchmarkValue)
		}
		return s.Apply(&batch)
	})
	each(b, "PutAndSnapshot", unsynced, func(s loaded, i int) error {
		ok(s.t, put(s, i))
		return s.snapshot().Close()
	})
}

func BenchmarkUpdate(b *testing.B) {
	for name, counters := range map[string]int64{"OneCounter": 1, "SeparateCounters": samples} {
		b.Run(name, func(b *testing.B) {
			atEachSize(b, sift.Options{}, func(b *testing.B, s loaded) {
				var next atomic.Int64
				b.ResetTimer()
				concurrently(b, 50, func(int) (err error) {
					for i := next.Add(1); i <= int64(b.N) && err == nil; i = next.Add(1) {
						err = s.Update(b.Context(), func(txn *sift.Txn) error { return increment(txn, s.absent[i%counters]) })
					}
					return err
				})
			})
		})
	}
}

func BenchmarkQueue(b *testing.B) {
	atEachSize(b, unsynced, func(b *testing.B, s loaded) {
		for i := 0; b.Loop(); i++ {
			ok(b, s.Put(key(s.n+i), benchmarkValue))
			s.popQueue(i)
		}
	})
}

func BenchmarkWholeStore(b *testing.B) {
	// intoNewDir benchmarks a call that makes a store, and the store's removal.
	intoNewDir := func(name string, call func(s loaded, dir string) error) {
		each(b, name, unsynced, func(s loaded, _ int) error {
			dir := filepath.Join(s.root, "new")
			defer os.RemoveAll(dir)
			return call(s, dir)
		})
	}
	export := func(s loaded, w io.Writer) error {
		snapshot := s.snapshot()
		defer snapshot.Close()
		return errorOf(snapshot.WriteTo(w))
	}
	each(b, "Scan", unsynced, func(s loaded, _ int) error { return lastError(s.Scan(everything)) })
	each(b, "Stats", unsynced, func(s loaded, _ int) error { s.Stats(); return nil })
	each(b, "Verify", unsynced, func(s loaded, _ int) error { return s.Verify(s.t.Context()) })
	each(b, "WriteTo", unsynced, func(s loaded, _ int) error { return export(s, io.Discard) })
	each(b, "Reopen", unsynced, func(s loaded, _ int) error { s.reopen(); return nil })
	each(b, "OpenReadOnly", unsynced, func(s loaded, _ int) error {
		db, err := sift.Open(s.dir, sift.Options{ReadOnly: true})
		ok(s.t, err)
		return db.Close()
	})
	each(b, "Compact", unsynced, func(s loaded, _ int) error {
		for i := 0; i < s.n; i += 1000 { // a write to every table
			ok(s.t, s.Put(key(i), benchmarkValue))
		}
		return s.Compact(s.t.Context(), everything)
	})
	intoNewDir("Checkpoint", func(s loaded, dir string) error { return s.Checkpoint(s.t.Context(), dir) })
	intoNewDir("WriteToAndRestore", func(s loaded, dir string) error {
		var stream bytes.Buffer
		ok(s.t, export(s, &stream))
		return sift.Restore(s.t.Context(), dir, &stream)
	})
	intoNewDir("Repair", func(s loaded, dir string) error {
		_ = s.Close() // only the first call closes it
		return errorOf(sift.Repair(s.t.Context(), s.dir, dir))
	})
}

func BenchmarkEmptyStore(b *testing.B) {
	root := b.TempDir()
	for i := 0; b.Loop(); i++ {
		db, err := sift.Open(filepath.Join(root, fmt.Sprint(i)), sift.Options{})
		ok(b, err)
		ok(b, db.Close())
	}
}
