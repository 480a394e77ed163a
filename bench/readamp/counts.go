package main

import (
	"fmt"
	"io"

	"github.com/siftkv/sift/bench/internal/report"
)

// ifKnown formats a figure that not every engine or state has.
func ifKnown(x float64) string {
	if x == 0 {
		return ""
	}
	return figure(x)
}

// writeCounts writes all that was counted in each store, in tables wider than a terminal.
func writeCounts(w io.Writer, found results) {
	writeWaste(w, found)
	writeCosts(w, found)
}

func writeWaste(w io.Writer, found results) {
	var lines [][]string
	for _, r := range found {
		line := []string{r.Setup.family(), keysLabel(r.Setup), bitsLabel(r.Setup)}
		for _, s := range []state{r.Loading, r.Settled} {
			line = append(line, fmt.Sprintf("%.2f", s.StoredBits), ifKnown(s.Absent.Probes), waste(s), ifKnown(1000*s.Theory))
		}
		lines = append(lines, line)
	}
	report.Table(w, "Wasted reads in every store", []string{
		"Store", "Keys", "Bits given", "Loading: bits", "filters asked", "wasted", "theory", "Settled: bits", "filters asked", "wasted", "theory",
	}, lines)
	fmt.Fprint(w, "Theory is what sift's filters should waste, given their sizes.\n\n")
}

func writeCosts(w io.Writer, found results) {
	var lines [][]string
	for _, r := range found {
		for _, lookup := range []struct {
			name string
			cost
		}{
			{"absent, loading", r.Loading.Absent}, {"absent, settled", r.Settled.Absent},
			{"stored, loading", r.Loading.Present}, {"stored, settled", r.Settled.Present},
		} {
			lines = append(lines, []string{
				r.Setup.family(), keysLabel(r.Setup), bitsLabel(r.Setup), lookup.name, ifKnown(lookup.Probes), report.Number(lookup.Blocks),
				ifKnown(lookup.FileReads), ifKnown(lookup.FileBytes), ifKnown(lookup.DeviceBytes),
			})
		}
	}
	report.Table(w, "Work for one lookup", []string{
		"Store", "Keys", "Bits given", "Key", "Filters asked", "Reads", "File reads", "File bytes", "Device bytes",
	}, lines)
	fmt.Fprintf(w, "%s\n\n", wrap("Reads are the engine's own count. File reads and bytes are what sift's cache did not spare. "+
		"Device bytes are with filters and indexes in memory, and data evicted from the page cache.", ""))
}
