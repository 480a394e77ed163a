package main

import (
	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/filter"
)

// predict returns sift's number of runs, and the blocks that an absent key would cost
// if each spanned all keys and had its ideal share of the budget, or an even one.
func (t *trial) predict() (runs int, blocks float64) {
	store, ok := t.store.(*engine.SiftStore)
	if !ok {
		return 0, 0
	}
	var keys []float64
	for _, run := range store.DB.Stats().Runs {
		keys = append(keys, float64(run.Keys))
	}
	switch {
	case t.Sequential: // the runs lie side by side, so a key meets one
		return len(keys), filter.Rate(t.kind(), t.Bits)
	case t.Bits == 0:
		return len(keys), float64(len(keys))
	case t.Even:
		return len(keys), float64(len(keys)) * filter.Rate(t.kind(), t.Bits)
	}
	for _, bits := range filter.Split(t.kind(), t.Bits, keys) {
		blocks += filter.Rate(t.kind(), bits)
	}
	return len(keys), blocks
}

func (s setup) kind() filter.Kind {
	if s.Ribbon {
		return filter.KindRibbon
	}
	return filter.KindBloom
}
