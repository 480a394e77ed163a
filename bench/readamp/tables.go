package main

import (
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/report"
)

const (
	leadFloor       = 2
	budgetTolerance = 0.03
)

func perThousand(x float64) string { return report.Number(1000 * x) }

// ifKnown formats a figure that not every engine or state has.
func ifKnown(x float64) string {
	if x == 0 {
		return ""
	}
	return report.Number(x)
}

func (o options) writeTables(w io.Writer, all results) {
	for _, sweep := range sweeps {
		if found := all.of(o.setups(sweep)...); found != nil {
			if writeWaste(w, sweep.title, found); sweep.name == "load" {
				writePauses(w, found)
			}
		}
	}
	var contending []setup
	for _, base := range o.bases {
		unfiltered := base
		unfiltered.Bits = 0
		contending = append(append(contending, unfiltered), contenders(base)...)
	}
	writeCosts(w, all.of(contending...))
	o.writeLeads(w, all)
	for _, r := range all {
		if s := r.Setup; s.Engine == engine.Sift && s.Bits > 0 && math.Abs(r.Settled.StoredBits/s.Bits-1) > budgetTolerance {
			fmt.Fprintf(w, "Off budget: %s, %d keys, stores %.2f bits a key for %g.\n", s.family(), s.Keys, r.Settled.StoredBits, s.Bits)
		}
	}
}

func writeWaste(w io.Writer, title string, found results) {
	var lines [][]string
	for _, r := range found {
		line := []string{r.Setup.family(), report.Count(float64(r.Setup.Keys)), fmt.Sprint(r.Setup.Bits)}
		for _, s := range []state{r.Loading, r.Settled} {
			line = append(line, fmt.Sprintf("%.2f", s.StoredBits), ifKnown(s.Absent.Probes), perThousand(s.Absent.Blocks), ifKnown(1000*s.Theory))
		}
		lines = append(lines, line)
	}
	report.Table(w, title+": wasted block reads per 1,000 absent keys", []string{
		"Store", "Keys", "Budget", "Loading: bits", "probes", "wasted", "theory", "Settled: bits", "probes", "wasted", "theory",
	}, lines)
}

func writePauses(w io.Writer, found results) {
	header, lines := []string{"Loaded"}, make([][]string, pauses)
	for i := range lines {
		lines[i] = []string{fmt.Sprintf("%d/%d", i+1, pauses)}
	}
	for _, r := range found {
		header = append(header, fmt.Sprintf("%s, %s keys, budget %g", r.Setup.family(), report.Count(float64(r.Setup.Keys)), r.Setup.Bits))
		for i, s := range r.Pauses {
			lines[i] = append(lines[i], fmt.Sprintf("%s (%.1f)", perThousand(s.Absent.Blocks), s.StoredBits))
		}
	}
	report.Table(w, "Through a load: wasted reads per 1,000 absent keys (bits a key in use)", header, lines)
}

func writeCosts(w io.Writer, found results) {
	var lines [][]string
	for _, r := range found {
		for _, lookup := range []struct {
			name string
			cost
		}{
			{"absent, loading", r.Loading.Absent}, {"absent, settled", r.Settled.Absent},
			{"present, loading", r.Loading.Present}, {"present, settled", r.Settled.Present},
		} {
			lines = append(lines, []string{
				r.Setup.family(), report.Count(float64(r.Setup.Keys)), lookup.name, ifKnown(lookup.Probes), report.Number(lookup.Blocks),
				ifKnown(lookup.FileReads), ifKnown(lookup.FileBytes), ifKnown(lookup.DeviceBytes),
			})
		}
	}
	if lines != nil {
		report.Table(w, "Work per lookup", []string{"Store", "Keys", "Lookup", "Filters probed", "Blocks", "File reads", "File bytes", "Device bytes"}, lines)
	}
}

// writeLeads compares sift with the best peer that has the same kind of filter.
func (o options) writeLeads(w io.Writer, all results) {
	var lines [][]string
	for _, ribbon := range []bool{false, true} {
		product, sizes, name := 1.0, 0, ""
		for _, base := range o.bases {
			found := slices.DeleteFunc(all.of(contenders(base)...), func(r result) bool { return r.Setup.Ribbon != ribbon })
			if len(found) < 2 || found[0].Setup.Engine != engine.Sift {
				continue
			}
			own, best := found[0], found[1]
			for _, peer := range found[2:] {
				if peer.Settled.Absent.Blocks < best.Settled.Absent.Blocks {
					best = peer
				}
			}
			lead := best.Settled.Absent.Blocks / own.Settled.Absent.Blocks
			product, sizes, name = product*lead, sizes+1, own.Setup.family()
			lines = append(lines, []string{
				name, report.Count(float64(base.Keys)), perThousand(own.Settled.Absent.Blocks),
				best.Setup.family(), perThousand(best.Settled.Absent.Blocks), report.Number(lead) + "x", "",
			})
		}
		if sizes > 0 {
			mean, met := math.Pow(product, 1/float64(sizes)), "NO"
			if mean >= leadFloor {
				met = "yes"
			}
			lines = append(lines, []string{name, "geometric mean", "", "", "", report.Number(mean) + "x", met})
		}
	}
	if lines != nil {
		report.Table(w, "Lead in wasted reads, settled", []string{"Store", "Keys", "Wasted", "Best peer", "Wasted", "Lead", fmt.Sprintf("%dx met", leadFloor)}, lines)
	}
}
