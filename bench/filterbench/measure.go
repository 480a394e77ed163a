package main

import (
	"fmt"
	"io"
	"iter"
	"math"
	"runtime/debug"
	"slices"
	"time"
)

// pass looks up every key, and returns the share found and the time that one took.
func pass(look lookup, keys iter.Seq[[][]byte]) (foundShare, nanos float64) {
	var found [batchKeys]bool
	var hits, total int
	var spent time.Duration
	for batch := range keys {
		start := time.Now()
		look(found[:], batch)
		spent += time.Since(start)
		total += len(batch)
		for _, yes := range found[:len(batch)] {
			if yes {
				hits++
			}
		}
	}
	return float64(hits) / float64(total), float64(spent) / float64(total)
}

// measureRates sets measured rates beside requested ones: a sweep on a hundredth of n keys, then Bloom on all.
func measureRates(w io.Writer, n uint64) ([]target, error) {
	fmt.Fprintf(w, "%-16s %10s %10s %10s %9s %12s\n", "filter", "keys", "asked %", "measured %", "bits/key", "over bound %")
	row := func(c contender, keys uint64, rate float64) (percent, bitsPerKey float64, err error) {
		f, err := c.build(keys, rate)
		if err != nil {
			return 0, 0, err
		}
		if share, _ := pass(f.single, members(keys)); share != 1 {
			return 0, 0, fmt.Errorf("%s denies keys that it holds", c.name)
		}
		measured, _ := pass(f.single, absent(keys, n/5))
		bitsPerKey = float64(f.bits) / float64(keys)
		fmt.Fprintf(w, "%-16s %10d %10g %10.4g %9.2f %12.1f\n",
			c.name, keys, 100*rate, 100*measured, bitsPerKey, 100*(bitsPerKey/-math.Log2(measured)-1))
		return 100 * measured, bitsPerKey, nil
	}
	for _, c := range []contender{siftBloom, siftClassic, siftRibbon} {
		for _, rate := range []float64{0.1, 0.01, 0.001, 0.0001} {
			if _, _, err := row(c, n/100, rate); err != nil {
				return nil, err
			}
		}
	}
	percent, bitsPerKey, err := row(siftBloom, n, 0.03)
	fmt.Fprintln(w)
	return []target{
		{"large Bloom at 3%, measured %", percent, 3.06, true},
		{"large Bloom at 3%, bits a key", bitsPerKey, 7.8, true},
	}, err
}

// A timing is the nanoseconds that a lookup takes.
type timing struct{ present, absent float64 }

// leadOver returns how many times faster t is, on the kind of key where it leads least.
func (t timing) leadOver(peer timing) float64 {
	return min(peer.present/t.present, peer.absent/t.absent)
}

// timeLookups returns the median of five passes of up to two million keys, and the false-positive rate.
func timeLookups(look lookup, n uint64) (t timing, rate float64, err error) {
	const passes = 5
	count := min(10*n, 2_000_000)
	var presents, absents [passes]float64
	for i := range passes {
		var share float64
		if share, presents[i] = pass(look, present(n, count)); share != 1 {
			return t, 0, fmt.Errorf("found %v of the keys that it holds", share)
		}
		rate, absents[i] = pass(look, absent(n, count))
	}
	slices.Sort(presents[:])
	slices.Sort(absents[:])
	return timing{presents[passes/2], absents[passes/2]}, rate, nil
}

// measureSpeed times the contenders on n keys, and on a hundredth of that, which stays in the cache.
func measureSpeed(w io.Writer, n uint64, rate float64) (targets []target, err error) {
	fmt.Fprintf(w, "%-18s %-8s %10s %9s %10s %9s %11s %10s\n",
		"filter", "calls", "keys", "bits/key", "measured %", "build ns", "present ns", "absent ns")
	for _, keys := range []uint64{n / 100, n} {
		times := map[string]timing{}
		contenders := []contender{siftBloom, splitBlock, bitsAndBlooms}
		if keys < n {
			contenders = append(contenders, siftClassic, siftRibbon) // slow to build, and held to no target
		}
		for _, c := range contenders {
			if err := timeContender(w, c, keys, rate, times); err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
		}
		compare := func(calls string, peer contender, peerCalls string, lead float64) {
			name := fmt.Sprintf("%d keys, %s Bloom lookups, times %s (%s)", keys, calls, peer.name, peerCalls)
			targets = append(targets, target{name, times[siftBloom.name+calls].leadOver(times[peer.name+peerCalls]), lead, false})
		}
		compare("single", bitsAndBlooms, "single", 2)
		if keys == n {
			compare("batched", splitBlock, "batched", 1)
		}
	}
	fmt.Fprintln(w)
	return targets, nil
}

func timeContender(w io.Writer, c contender, n uint64, rate float64, times map[string]timing) error {
	debug.FreeOSMemory() // so that none inherits another's huge or small pages
	start := time.Now()
	f, err := c.build(n, rate)
	if err != nil {
		return err
	}
	buildNanos := float64(time.Since(start)) / float64(n)
	for _, way := range []struct {
		calls string
		look  lookup
	}{{"single", f.single}, {"batched", f.batched}} {
		if way.look == nil {
			continue
		}
		t, measured, err := timeLookups(way.look, n)
		if err != nil {
			return err
		}
		times[c.name+way.calls] = t
		fmt.Fprintf(w, "%-18s %-8s %10d %9.2f %10.3f %9.1f %11.1f %10.1f\n",
			c.name, way.calls, n, float64(f.bits)/float64(n), 100*measured, buildNanos, t.present, t.absent)
	}
	return nil
}
