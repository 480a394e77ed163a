package main

import (
	"cmp"
	"errors"
	"image/color"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/report"
)

const wastedLabel = "wasted block reads per 1,000 absent keys"

func loading(r result) state { return r.Loading }
func settled(r result) state { return r.Settled }

func (o options) saveCharts(all results) error {
	base := o.bases[0]
	swept := func(name string) results {
		if !slices.Contains(o.sweeps, name) {
			return nil
		}
		return all.of(sweeps[slices.IndexFunc(sweeps, func(s sweep) bool { return s.name == name })].setups(base)...)
	}
	save := func(name string, p *plot.Plot) error {
		if p == nil {
			return nil
		}
		return report.SaveChart(p, o.out+"-"+name+".png", 8*vg.Inch, 4.5*vg.Inch)
	}
	size := report.Count(float64(base.Keys)) + " keys"
	bits := func(_ setup, s state) float64 { return s.StoredBits }
	bySize := lineChart("After settling, at 10 bits a key", "thousands of keys", swept("size"), settled,
		func(s setup, _ state) float64 { return float64(s.Keys) / 1000 })
	if bySize != nil {
		report.LogAxis(&bySize.X)
	}
	return errors.Join(
		save("bits", lineChart("After settling, "+size, "stored filter bits a key", swept("bits"), settled, bits)),
		save("loading", lineChart("During a load at full speed, "+size, "stored filter bits a key", swept("bits"), loading, bits)),
		save("size", bySize),
		save("split", splitChart("During a load that merges keep up with: Bloom, 10 bits a key, "+size, swept("split"))),
	)
}

// lineChart draws a line for each contender, with a dashed one for sift's theory. It
// returns nil if there is nothing to draw.
func lineChart(title, xLabel string, found results, phase func(result) state, x func(setup, state) float64) *plot.Plot {
	p, drawn := report.NewChart(title, xLabel, wastedLabel), false
	dashes := []vg.Length{3, 3}
	for i, contender := range contenders(setup{Bits: defaultBits}) {
		var measured, theory plotter.XYs
		for _, r := range found {
			// A logarithmic axis has no place for 0.
			if s := phase(r); r.Setup.family() == contender.family() && s.Absent.Blocks > 0 {
				measured = append(measured, plotter.XY{X: x(r.Setup, s), Y: 1000 * s.Absent.Blocks})
				if s.Theory > 0 {
					theory = append(theory, plotter.XY{X: x(r.Setup, s), Y: 1000 * s.Theory})
				}
			}
		}
		if measured == nil {
			continue
		}
		marker := report.Marker(i)
		line := &plotter.Line{XYs: measured, LineStyle: draw.LineStyle{Color: marker.Color, Width: 1.5}}
		points := &plotter.Scatter{XYs: measured, GlyphStyle: marker}
		p.Add(line, points)
		p.Legend.Add(contender.family(), line, points)
		if drawn = true; theory != nil {
			dashed := &plotter.Line{XYs: theory, LineStyle: draw.LineStyle{Color: marker.Color, Width: 1, Dashes: dashes}}
			p.Add(dashed)
			p.Legend.Add("its theory", dashed)
		}
	}
	if !drawn {
		return nil
	}
	report.LogAxis(&p.Y)
	return p
}

// splitChart draws split and even budgets side by side for each of sift's strategies,
// and then the peers, whose budgets are even.
func splitChart(title string, found results) *plot.Plot {
	if found == nil {
		return nil
	}
	p := report.NewChart(title, "", wastedLabel)
	split := &plotter.BarChart{Width: 26, Color: report.Marker(0).Color}
	even := &plotter.BarChart{Width: 26, Color: report.Marker(1).Color}
	theory := &plotter.Scatter{GlyphStyle: draw.GlyphStyle{Color: color.Black, Radius: 3, Shape: draw.CrossGlyph{}}}
	var labels []string
	for _, r := range found {
		label, bar := r.Setup.Engine, *even
		if r.Setup.Engine == engine.Sift {
			label, bar.XMin = "sift, "+cmp.Or(r.Setup.Strategy, "adaptive"), 0.19
			if !r.Setup.Even {
				bar = *split
				bar.XMin = -0.19
			}
		}
		if !slices.Contains(labels, label) {
			labels = append(labels, label)
		}
		bar.XMin += float64(len(labels) - 1)
		bar.Values = plotter.Values{1000 * r.Loading.Absent.Blocks}
		p.Add(&bar)
		if r.Loading.Theory > 0 {
			theory.XYs = append(theory.XYs, plotter.XY{X: bar.XMin, Y: 1000 * r.Loading.Theory})
		}
	}
	p.Add(theory)
	p.Legend.Add("split budget", split)
	p.Legend.Add("even budget", even)
	p.Legend.Add("theory", theory)
	p.NominalX(labels...)
	return p
}
