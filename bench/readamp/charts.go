package main

import (
	"cmp"
	"errors"
	"fmt"
	"image/color"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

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
		save("loading", lineChart("During the load, "+size, "stored filter bits a key", swept("bits"), loading, bits)),
		save("size", bySize),
		save("split", splitChart("sift's Bloom filters at 10 bits a key, "+size, swept("split"))),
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

// splitChart draws split and even budgets side by side, for each strategy and phase.
func splitChart(title string, found results) *plot.Plot {
	if len(found) != 2*len(strategies) {
		return nil
	}
	p := report.NewChart(title, "", wastedLabel)
	var labels []string
	var theory plotter.XYs
	for i, budget := range []string{"split budget", "even budget"} {
		labels = nil
		offset := 0.35 * (float64(i) - 0.5)
		bars := &plotter.BarChart{XMin: offset, Width: 24, Color: report.Marker(i).Color}
		for _, phase := range []struct {
			name  string
			state func(result) state
		}{{"loading", loading}, {"settled", settled}} {
			for j, strategy := range strategies {
				s := phase.state(found[2*j+i])
				theory = append(theory, plotter.XY{X: float64(len(labels)) + offset, Y: 1000 * s.Theory})
				bars.Values = append(bars.Values, 1000*s.Absent.Blocks)
				labels = append(labels, fmt.Sprintf("%s\n%s", cmp.Or(strategy, "adaptive"), phase.name))
			}
		}
		p.Add(bars)
		p.Legend.Add(budget, bars)
	}
	marks := &plotter.Scatter{XYs: theory, GlyphStyle: draw.GlyphStyle{Color: color.Black, Radius: 3, Shape: draw.CrossGlyph{}}}
	p.Add(marks)
	p.Legend.Add("theory", marks)
	p.NominalX(labels...)
	return p
}
