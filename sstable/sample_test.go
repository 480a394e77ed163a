package sstable

import (
	"bytes"
	"slices"
	"testing"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/formattest"
)

func TestLayoutOfASample(t *testing.T) {
	var s sampleWriter
	var last []byte
	for i := range 3 * SampleEvery {
		key := testKey(i)
		s.add(&base.Record{Kind: base.KindValue, Key: key, Value: key}, base.SharedPrefix(last, key), true)
		last = key
	}
	formattest.Golden(t, s.drain(nil), `00 01 07 00 6b303030303234  05 01 02 00 3334`)
}

func TestSampleIsSpreadOverItsRange(t *testing.T) {
	const n = 12 * segmentKeys
	records := testRecords(n) // Two in three are not lasting values, and so are sampled.
	r, keys := readerOf(write(t, testFormats[0], records), nil), base.Range{Start: testKey(n / 3)}
	for _, every := range []int{1, 5, 32} {
		var halves [2]int
		err := r.Sample(keys, every, new(Buffers), func(got *base.Record) {
			i, found := slices.BinarySearchFunc(records, got.Key, func(r base.Record, key []byte) int { return bytes.Compare(r.Key, key) })
			if !found || !keys.Contains(got.Key) || got.Kind != records[i].Kind || got.Expires != records[i].Expires {
				t.Fatalf("%+v is not a record in the range", got)
			}
			halves[(i-n/6)/(5*n/12)]++
		})
		want := 5 * n / 12 * 2 / 3 / SampleEvery / every
		if err != nil || min(halves[0], halves[1]) < want*2/3 || max(halves[0], halves[1]) > want*4/3 {
			t.Errorf("one in %d gave %v, want about %d in each half: %v", every, halves, want, err)
		}
	}
}
