package memtable_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/memtable"
)

// Each benchmark names the speed tricks that it slows down without.

const (
	capacityBytes = 48 << 20
	capacityKeys  = 300_000
)

var value = make([]byte, 100)

func put(dst []byte, key string) []byte {
	return (&base.Record{Kind: base.KindValue, Key: []byte(key), Value: value}).Append(dst, 0)
}

// filled returns a memtable of a shape's first n keys.
func filled(n int, shape func(int) string) *memtable.Memtable {
	table := memtable.New(capacityBytes, 0)
	var batch []byte
	for i := range n {
		batch = put(batch[:0], shape(i))
		table.Apply(1, batch, nil)
	}
	table.Clone()
	return table
}

// The backlog, its helper and the shortcut; with URLs, the prefixes of pages.
func BenchmarkFill(b *testing.B) {
	for _, name := range []string{"random", "url", "decimal"} {
		for _, each := range []int{1, 1000, capacityKeys} {
			b.Run(fmt.Sprint(name, "/batch=", each), func(b *testing.B) {
				batches := make([][]byte, capacityKeys/each)
				for i := range capacityKeys {
					batches[i/each] = put(batches[i/each], shapes[name](i))
				}
				for b.Loop() {
					table := memtable.New(capacityBytes, 0)
					for _, batch := range batches {
						table.Prefetch(batch)
						table.Apply(1, batch, nil)
					}
					table.Clone()
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*capacityKeys), "ns/key")
			})
		}
	}
}

// Prefetch, whose filter here is too large for the cache. Making the next batch stands for writing the log.
func BenchmarkPutInLargeMemtable(b *testing.B) {
	var table *memtable.Memtable
	var batch, next []byte
	for i := 0; b.Loop(); i++ {
		if i%capacityKeys == 0 {
			table = memtable.New(4<<30, 0)
		}
		table.Prefetch(batch)
		next = put(next[:0], shapes["decimal"](i))
		table.Apply(1, batch, nil)
		batch, next = next, batch
	}
}

// Each range is a pointer, in a tree of small nodes.
func BenchmarkRangeDeletes(b *testing.B) {
	var batch []byte
	for i := range 20_000 {
		deletion := base.RangeDelete(base.Prefix([]byte(shapes["random"](i))))
		batch = deletion.Append(batch, 0)
	}
	for b.Loop() {
		table := memtable.New(0, 0)
		table.Apply(1, batch, nil)
		table.Clone()
	}
}

func BenchmarkAbsentGet(b *testing.B) {
	run := func(name string, table *memtable.Memtable) {
		b.Run(name, func(b *testing.B) {
			var r base.Record
			var key []byte
			for i := 0; b.Loop(); i++ {
				key = append(key[:0], shapes["random"](capacityKeys+i)...)
				table.Get(key, filter.Sum(key), &r)
			}
		})
	}
	table := filled(capacityKeys, shapes["random"])
	run("Full", table)                   // the filter
	run("Empty", memtable.New(4<<30, 0)) // no filter until there is a key

	deletion := base.RangeDelete(base.Prefix([]byte("abc")))
	table.Apply(1, deletion.Append(nil, 0), nil)
	run("AfterRangeDelete", table) // the hull of the deleted ranges

	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stop:
				return
			default:
				table.Apply(1, nil, nil)
			}
		}
	}()
	run("BesideWriter", table) // the padding
	close(stop)
	<-stopped
}

// Readers take no lock.
func BenchmarkConcurrentGetsAndPuts(b *testing.B) {
	for _, putPercent := range []int{0, 50} {
		b.Run(fmt.Sprint("puts=", putPercent, "%"), func(b *testing.B) {
			table := filled(1000, shapes["random"])
			table.Apply(1, nil, nil)
			var writer sync.Mutex
			b.RunParallel(func(pb *testing.PB) {
				var r base.Record
				for pb.Next() {
					key := shapes["random"](rand.IntN(1000))
					if rand.IntN(100) >= putPercent {
						table.Get([]byte(key), filter.SumString(key), &r)
						continue
					}
					writer.Lock()
					table.Apply(1, put(nil, key), nil)
					writer.Unlock()
				}
			})
		})
	}
}

// With one row, the shared clone; with fifty, the prefetching of records.
func BenchmarkSeek(b *testing.B) {
	table := filled(capacityKeys, shapes["random"])
	for _, rows := range []int{1, 50} {
		b.Run(fmt.Sprint("rows=", rows), func(b *testing.B) {
			b.RunParallel(func(pb *testing.PB) {
				var source memtable.Source
				for i := 0; pb.Next(); i++ {
					source.Reset(table.Clone())
					source.Seek(base.Range{Start: []byte(shapes["random"](i))}, false)
					for left := rows; left > 0; {
						records, _ := source.Next()
						left -= max(len(records), 1)
					}
				}
			})
		})
	}
}
