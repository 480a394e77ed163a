package main

import (
	"math"
	"slices"

	"github.com/siftkv/sift/bench/internal/engine"
)

const (
	defaultBits   = 10
	defaultSweeps = "filter,load,engines,bits"
)

// A sweep varies one thing about a setup, to answer one question.
type sweep struct {
	name, title string
	// setups may name more once the results of the first are known.
	setups func(base setup, known results) []setup
	// explain is given the results that there are for the setups, in their order, and at least one.
	explain func(results) lesson
	chart   func(found results, path string) error // may be nil
}

var sweeps = []sweep{
	{"filter", "No filter against a filter", filterSetups, explainFilter, nil},
	{"load", "Wasted reads through a load", loadSetups, explainLoad, saveLoadChart},
	{"engines", "Settled stores, engine by engine", func(base setup, _ results) []setup { return contenders(base) }, explainEngines, nil},
	{"bits", "What more bits buy", bitsSetups, explainBits, saveBitsChart},
	{"split", "Compaction strategies, with split and even bits", splitSetups, explainSplit, saveSplitChart},
	{"size", "Smaller and larger stores", sizeSetups, explainSize, saveSizeChart},
	{"one-run", "Stores with one run over any key", oneRunSetups, explainEngines, nil},
}

// contenders returns each engine with each kind of filter that it has, sift first.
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

func bloomPeers(base setup) []setup {
	return slices.DeleteFunc(contenders(base), func(s setup) bool { return s.Engine == engine.Sift || s.Ribbon })
}

func filterSetups(base setup, _ results) []setup {
	unfiltered := base
	unfiltered.Bits = 0
	return []setup{unfiltered, base}
}

// loadSetups has each peer twice: with sift's budget, and with the bits that sift was seen to use.
func loadSetups(base setup, known results) []setup {
	all := append([]setup{base}, bloomPeers(base)...)
	for _, own := range known.of(base) {
		if used := math.Round(own.Loading.StoredBits); used > base.Bits { // Pebble takes whole bits
			base.Bits = used
			all = append(all, bloomPeers(base)...)
		}
	}
	return all
}

func bitsSetups(base setup, _ results) (all []setup) {
	for _, base.Bits = range []float64{4, 7, defaultBits, 13} {
		all = append(all, contenders(base)...)
	}
	return all
}

func splitSetups(base setup, _ results) (all []setup) {
	// Under a writer at full speed, every strategy's merges fall equally far behind.
	base.Paced = true
	peers := bloomPeers(base)
	for _, base.Strategy = range []string{"", "leveled", "tiered"} {
		for _, base.Even = range []bool{false, true} {
			all = append(all, base)
		}
	}
	return append(all, peers...)
}

func sizeSetups(base setup, _ results) (all []setup) {
	for _, base.Keys = range []int{base.Keys / 3, base.Keys, 3 * base.Keys} {
		all = append(all, contenders(base)...)
	}
	return all
}

func oneRunSetups(base setup, _ results) []setup {
	inOrder := base
	inOrder.Sequential, base.Compacted = true, true
	return append(contenders(base), contenders(inOrder)[:2]...)
}
