package main

import (
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"

	"github.com/siftkv/sift/bench/internal/dataset"
	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/report"
)

var (
	// separating engines keep large values apart from keys.
	separating = []string{engine.Sift, engine.Pebble, engine.RocksDB, engine.Badger}
	// checking peers verify each value that they read.
	checking = []string{engine.Pebble, engine.RocksDB}

	largeSizes = []int{8 << 10, 256 << 10}
	// sweepSizes has one on each side of the size from which values are kept apart.
	sweepSizes = []int{100, 1 << 10, engine.LargeValueBytes - 1, engine.LargeValueBytes, 16 << 10, 64 << 10, 1 << 20, 16 << 20}
	sweepRows  = []string{"fill", "sync", "get", "scan", "cold", "cold-scan"}
)

// sizedData adds to dataSets one of about totalBytes for each size of value, and returns their names.
func sizedData(prefix string, totalBytes int, sizes []int) (names []string) {
	const maxKeys = 300_000
	for _, size := range sizes {
		name := fmt.Sprint(prefix, "-", size)
		dataSets[name] = dataset.Spec{Keys: min(totalBytes/size, maxKeys), KeyShape: dataset.Random, ValueBytes: size, ValueKind: dataset.Incompressible}
		names = append(names, name)
	}
	return names
}

var largeValues = onAnyData([]row{
	{id: "fill", title: "Fill", floor: 2, against: checking},
	{id: "fill-badger", of: "fill", title: "Fill, against Badger", floor: 1, against: onlyBadger},
	{id: "write-amp", title: "Bytes written per byte put", unit: factor, atMost: 1.1},
	{id: "get", title: "Get, uniform", floor: 1.5, against: checking},
	{id: "seek", title: "Seek and 50 rows", floor: 2, against: checking},
	{id: "scan", title: "Full scan, rows", floor: 2, against: checking},
	{id: "overwrite/puts", title: "Overwrites: puts", floor: 2},
	{id: "overwrite/write-amp", title: "Overwrites: bytes written per byte put", unit: factor, floor: 1.5, against: checking},
	{id: "overwrite/peak-disk", title: "Overwrites: peak disk", unit: byteCount, floor: 1.3},
})

// rowsOn returns the rows of a table, in which large values have floors of their own.
func rowsOn(data dataset.Spec) []row {
	if !slices.Contains(largeSizes, data.ValueBytes) {
		return rows
	}
	others := slices.DeleteFunc(slices.Clone(rows), func(r row) bool {
		return strings.HasPrefix(r.id, "overwrite/") || slices.ContainsFunc(largeValues, func(own row) bool { return own.id == r.id })
	})
	return slices.Concat(largeValues, others)
}

// saveSweep plots each engine's speed against the size of values, a panel for each row. It
// writes nothing unless several sizes of the sweep ran.
func (r results) saveSweep(path string) error {
	var sets []dataset.Spec
	for _, s := range r {
		if s.Data.ValueKind == dataset.Incompressible && slices.Contains(sweepSizes, s.Data.ValueBytes) && !slices.Contains(sets, s.Data) {
			sets = append(sets, s.Data)
		}
	}
	slices.SortFunc(sets, func(a, b dataset.Spec) int { return a.ValueBytes - b.ValueBytes })
	var panels []*plot.Plot
	for _, id := range sweepRows {
		p, drawn := report.NewChart(rowNamed(id).title, "KiB in each value", "MB a second"), false
		for i, name := range slices.Backward(engine.Order) { // so that sift is drawn on top
			var xys plotter.XYs
			for _, data := range sets {
				if c, ok := r.median(data, id, name); ok {
					xys = append(xys, plotter.XY{X: float64(data.ValueBytes) / 1024, Y: c.Value * float64(data.ValueBytes) / 1e6})
				}
			}
			if len(xys) < 2 {
				continue
			}
			line, points, err := plotter.NewLinePoints(xys)
			if err != nil {
				return err
			}
			points.GlyphStyle, drawn = report.Marker(i), true
			line.Color = points.Color
			if p.Add(line, points); len(panels) == 0 {
				p.Legend.Add(name, points)
			}
		}
		if drawn {
			report.LogAxis(&p.X)
			report.LogAxis(&p.Y)
			panels = append(panels, p)
		}
	}
	if len(panels) == 0 {
		return nil
	}
	columns := 2 - len(panels)%2
	return report.SavePanels(panels, columns, path, vg.Length(5*columns)*vg.Inch, vg.Length(3*len(panels)/columns)*vg.Inch)
}
