package main

import (
	"github.com/bits-and-blooms/bloom/v3"
	parquet "github.com/parquet-go/parquet-go/bloom"
	"github.com/zeebo/xxh3"

	"github.com/siftkv/sift/filter"
)

// A lookup sets found[i] for each key. Each has its own loop, so that none pays for an indirect call a key.
type lookup func(found []bool, keys [][]byte)

// A built filter holds members(n).
type built struct {
	bits    uint64
	single  lookup
	batched lookup // nil if batches gain it nothing
}

type contender struct {
	name  string
	build func(n uint64, rate float64) (built, error)
}

var (
	siftBloom     = contender{"filter.Bloom", buildBloom}
	siftClassic   = contender{"filter.Classic", buildClassic}
	siftRibbon    = contender{"filter.Ribbon", buildRibbon}
	bitsAndBlooms = contender{"bits-and-blooms", buildBitsAndBlooms}
	splitBlock    = contender{"parquet-go + XXH3", buildSplitBlock}
)

func buildBloom(n uint64, rate float64) (built, error) {
	f, err := filter.New(n, rate)
	if err != nil {
		return built{}, err
	}
	for keys := range members(n) {
		f.AddMany(keys)
	}
	return built{
		bits: f.M(),
		single: func(found []bool, keys [][]byte) {
			for i, key := range keys {
				found[i] = f.MayContain(key)
			}
		},
		batched: func(found []bool, keys [][]byte) { f.MayContainMany(found[:0], keys) },
	}, nil
}

func buildClassic(n uint64, rate float64) (built, error) {
	f, err := filter.NewClassic(n, rate)
	if err != nil {
		return built{}, err
	}
	for keys := range members(n) {
		for _, key := range keys {
			f.Add(key)
		}
	}
	return built{bits: f.M(), single: func(found []bool, keys [][]byte) {
		for i, key := range keys {
			found[i] = f.MayContain(key)
		}
	}}, nil
}

func buildRibbon(n uint64, rate float64) (built, error) {
	hashes := make([]filter.Hash, 0, n)
	for keys := range members(n) {
		for _, key := range keys {
			hashes = append(hashes, filter.Sum(key))
		}
	}
	f, err := filter.NewRibbonFromHashes(hashes, rate)
	if err != nil {
		return built{}, err
	}
	return built{bits: f.M(), single: func(found []bool, keys [][]byte) {
		for i, key := range keys {
			found[i] = f.MayContain(key)
		}
	}}, nil
}

func buildBitsAndBlooms(n uint64, rate float64) (built, error) {
	f := bloom.NewWithEstimates(uint(n), rate)
	for keys := range members(n) {
		for _, key := range keys {
			f.Add(key)
		}
	}
	return built{bits: uint64(f.Cap()), single: func(found []bool, keys [][]byte) {
		for i, key := range keys {
			found[i] = f.Test(key)
		}
	}}, nil
}

// buildSplitBlock gives Parquet's AVX2 filter as many bits as filter.Bloom takes, and a faster hash
// than Parquet's own. It has no batched lookup, so it gets the nearest thing: hash all, then probe all.
func buildSplitBlock(n uint64, rate float64) (built, error) {
	sized, err := filter.New(n, rate)
	if err != nil {
		return built{}, err
	}
	f := make(parquet.SplitBlockFilter, sized.M()/8/parquet.BlockSize)
	var scratch [batchKeys]uint64
	hash := func(keys [][]byte) []uint64 {
		for i, key := range keys {
			scratch[i] = xxh3.Hash(key)
		}
		return scratch[:len(keys)]
	}
	for keys := range members(n) {
		f.InsertBulk(hash(keys))
	}
	return built{
		bits: sized.M(),
		single: func(found []bool, keys [][]byte) {
			for i, key := range keys {
				found[i] = f.Check(xxh3.Hash(key))
			}
		},
		batched: func(found []bool, keys [][]byte) {
			for i, h := range hash(keys) {
				found[i] = f.Check(h)
			}
		},
	}, nil
}
