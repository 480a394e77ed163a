package main

import (
	"errors"
	"fmt"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/report"
)

const (
	wastedLabel   = "wasted reads per 1,000 absent keys"
	width, height = 8 * vg.Inch, 4.5 * vg.Inch
)

var errNothingToDraw = errors.New("nothing to draw")

// addSeries draws a line in its engine's colour, which is the same in every chart. An engine's
// second line is dashed.
func addSeries(p *plot.Plot, name string, s setup, points plotter.XYs, second bool) {
	marker := report.Marker(slices.Index(engine.Order, s.Engine))
	line := &plotter.Line{XYs: points, LineStyle: draw.LineStyle{Color: marker.Color, Width: 1.5}}
	if marker.Radius = 2.5; second {
		line.Dashes = []vg.Length{3, 3}
	}
	scatter := &plotter.Scatter{XYs: points, GlyphStyle: marker}
	p.Add(line, scatter)
	if name != "" {
		p.Legend.Add(name, line, scatter)
	}
}

// ticksAt labels an axis at the given values alone.
func ticksAt(axis *plot.Axis, label func(float64) string, values ...float64) {
	var ticks plot.ConstantTicks
	for _, at := range values {
		ticks = append(ticks, plot.Tick{Value: at, Label: label(at)})
	}
	axis.Tick.Marker = ticks
}

// fromZero gives an axis that has all its data about ten round labels, where plot would give three.
func fromZero(axis *plot.Axis) {
	axis.Min, axis.Max = 0, max(1.05*axis.Max, 1)
	power := math.Pow(10, math.Floor(math.Log10(axis.Max/10)))
	steps := []float64{power, 2 * power, 5 * power, 10 * power}
	step := steps[slices.IndexFunc(steps, func(step float64) bool { return axis.Max/step < 11 })]
	var values []float64
	for n := range int(axis.Max/step) + 1 {
		values = append(values, float64(n)*step)
	}
	ticksAt(axis, func(at float64) string { return fmt.Sprintf("%.6g", at) }, values...)
}

// saveLoadChart sets the reads wasted at each pause beside the bits that were in use.
func saveLoadChart(found results, path string) error {
	loaded := "share of " + keysLabel(found[0].Setup) + " keys loaded"
	reads := report.NewChart("Wasted reads through a load", loaded, wastedLabel)
	memory := report.NewChart("Filter memory at the same moments", loaded, "bits a key in use")
	for _, r := range found {
		var wasted, used plotter.XYs
		for i, s := range r.Pauses {
			if s.StoredBits > 0 { // or nothing has been flushed yet
				wasted = append(wasted, plotter.XY{X: percentLoaded(i), Y: s.wasted()})
				used = append(used, plotter.XY{X: percentLoaded(i), Y: s.StoredBits})
			}
		}
		if wasted != nil {
			more := r.Setup.Bits != defaultBits
			addSeries(reads, "", r.Setup, wasted, more)
			addSeries(memory, fmt.Sprintf("%s, given %g bits", r.Setup.Engine, r.Setup.Bits), r.Setup, used, more)
		}
	}
	if memory.Y.Max <= 0 {
		return errNothingToDraw
	}
	panels := []*plot.Plot{reads, memory}
	for _, p := range panels {
		p.X.Min = 0
		fromZero(&p.Y)
		ticksAt(&p.X, func(at float64) string { return fmt.Sprintf("%g%%", at) }, 0, 25, 50, 75, 100)
	}
	memory.Legend.ThumbnailWidth, memory.Legend.YOffs = 30, 6
	return report.SavePanels(panels, len(panels), path, 9*vg.Inch, height)
}

func saveBitsChart(found results, path string) error {
	p := report.NewChart("Settled stores of "+keysLabel(found[0].Setup)+" keys", "bits a key", wastedLabel)
	return saveLines(p, found, path, func(s setup) float64 { return s.Bits }, func(at float64) string { return fmt.Sprint(at) })
}

func saveSizeChart(found results, path string) error {
	p := report.NewChart(fmt.Sprintf("Settled stores at %d bits a key", defaultBits), "keys", wastedLabel)
	return saveLines(p, found, path, func(s setup) float64 { return float64(s.Keys) }, roundCount)
}

// saveLines draws each family's wasted reads, once settled, against what a sweep varies.
func saveLines(p *plot.Plot, found results, path string, x func(setup) float64, label func(float64) string) error {
	var places []float64
	for _, family := range found.groupedBy(setup.family) {
		var points plotter.XYs
		for _, r := range family {
			if r.Settled.wasted() > 0 { // a logarithmic axis has no place for 0
				points, places = append(points, plotter.XY{X: x(r.Setup), Y: r.Settled.wasted()}), append(places, x(r.Setup))
			}
		}
		if s := family[0].Setup; points != nil {
			addSeries(p, s.family(), s, points, s.Ribbon)
		}
	}
	if places == nil {
		return errNothingToDraw
	}
	slices.Sort(places)
	ticksAt(&p.X, label, slices.Compact(places)...)
	report.LogAxis(&p.Y)
	p.Legend.ThumbnailWidth = 30
	return report.SaveChart(p, path, width, height)
}

// saveSplitChart draws split and even bits side by side for each of sift's strategies,
// and then the peers, whose bits are even.
func saveSplitChart(found results, path string) error {
	p := report.NewChart("A load of "+keysLabel(found[0].Setup)+" keys that merges keep up with", "sift's strategies, and the peers", wastedLabel)
	split := &plotter.BarChart{Width: 26, Color: report.Marker(0).Color}
	even := &plotter.BarChart{Width: 26, Color: report.Marker(1).Color}
	theory := &plotter.Scatter{GlyphStyle: draw.GlyphStyle{Color: color.Black, Radius: 3, Shape: draw.CrossGlyph{}}}
	var labels []string
	for place, group := range found.groupedBy(setup.strategy) {
		labels = append(labels, group[0].Setup.strategy())
		for i, r := range group {
			bar := *even
			if r.Setup.isSplit() {
				bar = *split
			}
			const barSpacing = 0.38
			bar.XMin = float64(place) + barSpacing*(float64(i)-float64(len(group)-1)/2)
			bar.Values = plotter.Values{r.Loading.wasted()}
			p.Add(&bar)
			if r.Loading.Theory > 0 {
				theory.XYs = append(theory.XYs, plotter.XY{X: bar.XMin, Y: 1000 * r.Loading.Theory})
			}
		}
	}
	p.Add(theory)
	p.Legend.Add("split bits", split)
	p.Legend.Add("even bits", even)
	p.Legend.Add("theory", theory)
	p.NominalX(labels...)
	fromZero(&p.Y)
	return report.SaveChart(p, path, width, height)
}
