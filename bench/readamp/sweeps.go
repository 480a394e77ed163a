package main

import (
	"slices"

	"github.com/siftkv/sift/bench/internal/engine"
)

const (
	defaultBits = 10
	// loadingBits is about what sift's filters take while its runs await a merge.
	loadingBits = 19
)

var strategies = []string{"", "leveled", "tiered"}

// A sweep varies one thing about a setup.
type sweep struct {
	name, title string
	setups      func(base setup) []setup
}

// contenders returns each engine with each kind of filter that it has.
func contenders(base setup) (all []setup) {
	for _, name := range []string{engine.Sift, engine.Pebble, engine.RocksDB} {
		base.Engine, base.Ribbon = name, false
		all = append(all, base)
		if name != engine.Pebble {
			base.Ribbon = true
			all = append(all, base)
		}
	}
	return all
}

var sweeps = []sweep{
	{"engines", "Engines at 10 bits a key", contenders},
	{"load", "Peers given as many bits as sift has during a load", func(base setup) (all []setup) {
		all = slices.DeleteFunc(contenders(base), func(s setup) bool { return s.Ribbon })
		for _, peer := range slices.Clone(all[1:]) {
			peer.Bits = loadingBits
			all = append(all, peer)
		}
		return all
	}},
	{"bits", "Filter kind and bits a key", func(base setup) (all []setup) {
		base.Bits = 0
		all = append(all, base)
		for _, base.Bits = range []float64{4, 7, defaultBits, 13} {
			all = append(all, contenders(base)...)
		}
		return all
	}},
	{"split", "Compaction strategy, with split and even budgets", func(base setup) (all []setup) {
		// Under a writer at full speed, every strategy's merges fall equally far behind.
		base.Paced = true
		peers := slices.DeleteFunc(contenders(base), func(s setup) bool { return s.Engine == engine.Sift || s.Ribbon })
		for _, base.Strategy = range strategies {
			for _, base.Even = range []bool{false, true} {
				all = append(all, base)
			}
		}
		return append(all, peers...)
	}},
	{"size", "Store size", func(base setup) (all []setup) {
		for _, base.Keys = range []int{base.Keys / 3, base.Keys, 3 * base.Keys} {
			all = append(all, contenders(base)...)
		}
		return all
	}},
	{"one-run", "Stores with one run over any key", func(base setup) []setup {
		base.Sequential = true
		all := contenders(base)[:2]
		base.Sequential, base.Compacted = false, true
		return append(all, contenders(base)...)
	}},
}
