package merge_test

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/merge"
	"github.com/siftkv/sift/memtable"
)

// run returns a source of n records, each made from a random key.
func run(seed uint64, n int, record func(key []byte) base.Record) merge.Source {
	random := rand.New(rand.NewPCG(seed, 0))
	var batch []byte
	for range n {
		r := record(binary.BigEndian.AppendUint64(nil, random.Uint64()))
		batch = r.Append(batch, 0)
	}
	table, source := memtable.New(0, 0), new(memtable.Source)
	table.Apply(1, batch, nil)
	source.Reset(table.Clone())
	return source
}

func BenchmarkWalk(b *testing.B) {
	const n = 20_000
	put := func(key []byte) base.Record { return base.Record{Kind: base.KindValue, Key: key} }
	deletion := func(key []byte) base.Record { return base.RangeDelete(base.Prefix(key[:2])) }
	for name, sources := range map[string][]merge.Source{
		"OneSource":    {run(1, n, put)},                                                 // needs no tournament
		"FourSources":  {run(1, n, put), run(2, n, put), run(3, n, put), run(4, n, put)}, // heads decide it
		"ShortDeletes": {run(1, n, deletion), run(2, n, put)},                            // are read through, with no seek
	} {
		b.Run(name, func(b *testing.B) {
			var it merge.Iter
			it.Reset(sources)
			for b.Loop() {
				for r := it.Seek(base.Range{}, false); r != nil; {
					r = it.Next()
				}
			}
		})
	}
}
