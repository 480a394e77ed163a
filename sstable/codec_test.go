package sstable

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cache"
)

func alikeValue(random *rand.Rand) []byte {
	return fmt.Appendf(nil, `{"customer":%d,"status":"awaiting payment","delivery":{"method":"by courier","window":"evening"},"total":%d}`,
		random.Uint32(), random.Uint32())
}

func noise(random *rand.Rand, n int) []byte {
	p := make([]byte, n)
	for i := range p {
		p[i] = byte(random.Uint32())
	}
	return p
}

// alikeRecords resemble each other enough to be compressed with a dictionary.
func alikeRecords(n int) []base.Record {
	random, records := rand.New(rand.NewPCG(1, 2)), make([]base.Record, n)
	for i := range records {
		records[i] = base.Record{Kind: base.KindValue, Key: testKey(2 * i), Value: alikeValue(random)}
	}
	return records
}

func TestDictionaryIsUsedOnlyWhereItPays(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	alike := func() []byte { return alikeValue(random) }
	selfSimilar := func() []byte { return bytes.Repeat(noise(random, 40), 2) }
	var c compressor
	distance := uint32(0)
	for _, phase := range []struct {
		record func() []byte
		want   byte
	}{{alike, codecDictionary}, {selfSimilar, codecSnappy}, {alike, codecDictionary}} {
		for i := range 20 * trialEvery {
			var contents []byte
			for len(contents) < blockBytes {
				contents = append(contents, phase.record()...)
			}
			codec, payload := c.compress(contents, distance)
			if distance += uint32(len(payload)); i >= 15*trialEvery && codec != phase.want {
				t.Fatalf("block %d has codec %d, want %d", i, codec, phase.want)
			}
		}
	}
}

// Every kind of Snappy element must get to straddle the dictionary's end.
func TestAnyBlockSurvivesAnyDictionary(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 3000 {
		var joined []byte
		for size := 2 + random.IntN(maxDictionaryBytes+ordinaryBlockBytes/2); len(joined) < size; {
			n := 1 + random.IntN(1<<random.IntN(10))
			if from := random.IntN(2*len(joined) + 1); from < len(joined) {
				joined = append(joined, joined[from:min(from+n, len(joined))]...)
			} else {
				joined = append(joined, noise(random, n+1)...)
			}
		}
		cut := 1 + random.IntN(min(len(joined)-1, maxDictionaryBytes))
		c := compressor{joined: bytes.Clone(joined[:cut]), dictionaryBytes: cut}
		b := block{codec: codecDictionary, payload: c.withDictionary(joined[cut:], 7)}
		if got, ok := new(expander).expand(&b, joined[:cut]); !ok || !bytes.Equal(got, joined[cut:]) || b.distance() != 7 {
			t.Fatalf("%d bytes after a dictionary of %d came back as %d", len(joined)-cut, cut, len(got))
		}
	}
}

func TestSalvageNeedsEitherCopyOfADictionary(t *testing.T) {
	want := alikeRecords(2 * segmentKeys)
	sound := write(t, testFormats[0], want)
	d, err := readerOf(sound, nil).directory()
	if err != nil || len(d.segments) != 2 {
		t.Fatal(d, err)
	}
	second := &d.segments[1]
	firstBlock, index := second.dataOffset+10, second.filterOffset+int64(second.filterSize)+10
	for _, c := range []struct {
		flips            []int64
		minLost, maxLost int
	}{
		{[]int64{index}, 0, 0},
		{[]int64{firstBlock}, 1, maxBlockRecords},
		{[]int64{firstBlock, index}, int(second.keys), int(second.keys)}, // and never read with the first segment's
	} {
		data := bytes.Clone(sound)
		for _, at := range c.flips {
			data[at] ^= 1
		}
		s, got := salvage(t, data)
		kept := slices.DeleteFunc(slices.Clone(want), func(r base.Record) bool {
			_, lost := s.Lost(nil).Find(r.Key)
			return lost
		})
		if lost := len(want) - len(got); lost < c.minLost || lost > c.maxLost || !slices.EqualFunc(got, kept, sameRecord) {
			t.Errorf("damage at %v lost %d records, and reported %d", c.flips, lost, len(want)-len(kept))
		}
	}
}

// Every later release must read this table, so it is never written again.
func TestGoldenTableWithADictionary(t *testing.T) {
	data, err := os.ReadFile("testdata/dictionary-v1.sst")
	if err != nil {
		t.Fatal(err)
	}
	want, r := alikeRecords(40), readerOf(data, cache.New(1<<20))
	if _, err := r.Verify(t.Context()); err != nil || !cacheAll(r) {
		t.Fatal(err)
	}
	x, _ := r.index(&r.loaded.Load().segments[0], new(Buffers))
	got, err := walk(r, base.Range{}, false)
	if _, salvaged := salvage(t, data); err != nil || len(x.dictionary) != minDictionaryBytes ||
		!slices.EqualFunc(got, want, sameRecord) || !slices.EqualFunc(salvaged, want, sameRecord) {
		t.Errorf("a dictionary of %d bytes gave %d and %d records, %v", len(x.dictionary), len(got), len(salvaged), err)
	}
}
