package main

import (
	"encoding/binary"
	"math"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/bench/internal/engine"
)

// predict returns sift's number of runs, and the blocks that an absent key should cost if each
// filter has its designed rate.
func (t *trial) predict() (runs int, blocks float64) {
	store, ok := t.store.(*engine.SiftStore)
	if !ok {
		return 0, 0
	}
	all := store.DB.Stats().Runs
	first, last := math.Inf(1), math.Inf(-1)
	for _, run := range all {
		for _, table := range run.Tables {
			start, end := span(table.Range)
			first, last, blocks = min(first, start), max(last, end), blocks+(end-start)*table.DesignedRate
		}
	}
	if last <= first {
		return len(all), 0
	}
	return len(all), blocks / (last - first)
}

// span places a range's bounds on a line along which random keys are spread evenly.
func span(r sift.Range) (start, end float64) {
	place := func(key []byte) float64 {
		var head [8]byte
		copy(head[:], key)
		return float64(binary.BigEndian.Uint64(head[:]))
	}
	return place(r.Start), place(r.End)
}
