package main

import (
	"errors"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/siftkv/sift/bench/internal/engine"
)

var testBase = setup{Engine: engine.Sift, Keys: 300_000, Bits: defaultBits}

// madeUp returns a sweep's results, had each store wasted the given reads. sift loads with 16 bits a key.
func madeUp(s sweep, wasted func(setup) float64) (all results) {
	for range 2 { // the second round has the setups that follow from the first
		setups := s.setups(testBase, all)
		all = nil
		for _, store := range setups {
			r := result{Setup: store, Settled: state{StoredBits: store.Bits, Absent: cost{Blocks: wasted(store) / 1000}}}
			if r.Loading = r.Settled; store.isSift() {
				r.Loading.StoredBits = 16
			}
			for i := range r.Pauses {
				r.Pauses[i] = r.Loading
			}
			all = append(all, r)
		}
	}
	return all
}

func TestSentencesFollowTheResults(t *testing.T) {
	// Each two bits halve the reads, from 1,024 with no filter.
	halving := func(s setup) float64 { return 1024 / math.Exp2(s.Bits/2) }
	peersAt := func(pebble, rocksdb float64) func(setup) float64 {
		return func(s setup) float64 {
			return map[string]float64{engine.Sift: 10, engine.Pebble: pebble, engine.RocksDB: rocksdb}[s.Engine]
		}
	}
	for _, c := range []struct {
		sweep  string
		wasted func(setup) float64
		want   string
	}{
		{"filter", halving, "1,024 reads with no filter, and 32.0 with a Bloom filter: 32.0 times fewer"},
		{"load", halving, "Given 16 bits, the best peer (pebble) wasted 4.00 at its worst. sift wasted 8.0 times as many"},
		{"bits", halving, "halved for every 2.0 more bits"},
		{"engines", peersAt(30, 20), "(rocksdb) wasted 20.0 reads. sift wasted 10.0, which is 2.0 times fewer"},
		{"engines", peersAt(4, 20), "(pebble) wasted 4.00 reads. sift wasted 10.0, which is 2.5 times as many"},
		{"engines", peersAt(10.5, 20), "sift wasted 10.0, which is about as many"},
		{"size", func(s setup) float64 { return float64(s.Keys) / 1e4 }, "10.0 reads at 100k keys, and 90.0 at 900k"},
	} {
		chosen, err := sweepsNamed(c.sweep)
		if err != nil {
			t.Fatal(err)
		}
		contains(t, strings.Join(chosen[0].explain(madeUp(chosen[0], c.wasted)).findings, " "), c.want)
	}
}

func TestSweepsCopeWithMissingEnginesAndNoWaste(t *testing.T) {
	for _, s := range sweeps {
		for name, wasted := range map[string]float64{engine.Sift: 0, engine.Pebble: 5} {
			found := madeUp(s, func(setup) float64 { return wasted }).where(func(s setup) bool { return s.Engine == name })
			if len(found) == 0 {
				continue
			}
			var text strings.Builder
			s.explain(found).write(&text, s.title)
			if got := text.String(); strings.Contains(got, "NaN") || strings.Contains(got, "Inf") {
				t.Errorf("%s, %s alone:\n%s", s.name, name, got)
			}
			if s.chart == nil {
				continue
			}
			if err := s.chart(found, filepath.Join(t.TempDir(), "chart.png")); err != nil && (wasted > 0 || !errors.Is(err, errNothingToDraw)) {
				t.Errorf("%s, %s alone: %v", s.name, name, err)
			}
		}
	}
}
