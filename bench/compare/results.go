package main

import (
	"cmp"
	"slices"

	"github.com/siftkv/sift/bench/internal/dataset"
	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/workload"
)

// results are samples in the order that they were measured.
type results []workload.Sample

// overlay returns r with newer's samples in place of its own for the same cells.
func (r results) overlay(newer results) results {
	kept := slices.DeleteFunc(slices.Clone(r), func(old workload.Sample) bool {
		_, replaced := newer.median(old.Data, old.Row, old.Engine)
		return replaced
	})
	return append(kept, newer...)
}

// A cell is the middle sample of some runs, or the upper of the middle two.
type cell struct {
	workload.Sample
	runs int
}

func (r results) median(data dataset.Spec, row, engine string) (cell, bool) {
	var runs results
	for _, s := range r {
		if s.Row == row && s.Engine == engine && s.Data == data {
			runs = append(runs, s)
		}
	}
	if len(runs) == 0 {
		return cell{}, false
	}
	slices.SortFunc(runs, func(a, b workload.Sample) int { return cmp.Compare(a.Value, b.Value) })
	return cell{runs[len(runs)/2], len(runs)}, true
}

// outOfContention reports whether a peer is so far behind the best at a workload that
// more runs could not change the verdict.
func (r results) outOfContention(data dataset.Spec, workload, name string) bool {
	const farBehind = 0.6
	if name == engine.Sift {
		return false
	}
	if workload == "memory" { // which means little after only some of the workloads
		return r.outOfContention(data, "fill", name)
	}
	c := r.compareRow(data, rowNamed(workload))
	lead := c.lead(name)
	return name != c.best && (c.cells[name].Partial || lead > 0 && lead < farBehind)
}

// A comparison is one row on one data set.
type comparison struct {
	row
	data  dataset.Spec
	cells map[string]cell // by engine
	best  string          // the best peer that counts; "" if none ran
}

// compare returns a group of comparisons for each data set.
func (r results) compare() (groups [][]comparison) {
	var seen []dataset.Spec
	for _, s := range r {
		if slices.Contains(seen, s.Data) {
			continue
		}
		seen = append(seen, s.Data)
		var group []comparison
		for _, row := range rowsOn(s.Data) {
			if c := r.compareRow(s.Data, row); len(c.cells) > 0 && (row.of == "" || c.best != "") {
				group = append(group, c)
			}
		}
		if group != nil {
			groups = append(groups, group)
		}
	}
	return groups
}

func (r results) compareRow(data dataset.Spec, row row) comparison {
	c := comparison{row: row, data: data, cells: map[string]cell{}}
	for _, name := range engine.Order {
		if s, ok := r.median(data, cmp.Or(row.of, row.id), name); ok {
			c.cells[name] = s
		}
	}
	peers := row.against
	if peers == nil {
		peers = lsmPeers
	}
	whole := slices.ContainsFunc(peers, func(name string) bool { return c.cells[name].runs > 0 && !c.cells[name].Partial })
	for _, name := range peers {
		s, ok := c.cells[name]
		// Part of a fill writes far fewer bytes per byte than the whole would. It is also
		// a little faster, which is left in the peer's favour.
		if !ok || s.Partial && whole && row.unit != perSecond {
			continue
		}
		if c.best == "" || c.lead(name) > 1 {
			c.best = name
		}
	}
	return c
}

// lead returns how many times better an engine is than the best peer, or 0 if
// either has no figure.
func (c comparison) lead(name string) float64 {
	own, best := c.cells[name].Value, c.cells[c.best].Value
	if own == 0 || best == 0 {
		return 0
	}
	return c.unit.lead(own, best)
}

func (c comparison) meetsFloor() bool {
	if c.beatsBolt && hasFloors(c.data) && c.lead(engine.Sift) < c.lead(engine.Bolt) {
		return false
	}
	return c.lead(engine.Sift) >= c.floorOn(c.data)
}
