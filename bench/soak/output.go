package main

import (
	"io"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/report"
	"github.com/siftkv/sift/bench/internal/workload"
)

// A figure is something that is sampled at every step.
type figure struct {
	id, title   string
	scale       float64 // from the sample's unit to the title's
	logarithmic bool
}

var figures = []figure{
	{"calls", "Calls a second, thousands", 1e-3, false},
	{"cpu", "CPU, % of a core", 100, false},
	{"get-p99", "Get p99, µs", 1e6, true},
	{"scan-p99", "Scan of 20 rows p99, µs", 1e6, true},
	{"write-p99", "Unsynced write p99, µs", 1e6, true},
	{"sync-p99", "Synced write p99, ms", 1e3, true},
	{"disk", "Peak disk, MB", 1e-6, false},
	{"write-amp", "Bytes written per byte put, so far", 1, false},
	{"memory", "Anonymous memory, MB", 1e-6, false},
	{"wasted", "Wasted reads per 1,000 absent keys", 1, false},
	{"bits", "Filter bits a key", 1, false},
}

// series returns an engine's values by minute.
func (f figure) series(samples []workload.Sample, name string) (points plotter.XYs) {
	for _, s := range samples {
		if s.Row == f.id && s.Engine == name && (s.Value > 0 || !f.logarithmic) {
			points = append(points, plotter.XY{X: s.At.Minutes(), Y: s.Value * f.scale})
		}
	}
	return points
}

func sortedValues(points plotter.XYs) (values []float64) {
	for _, p := range points {
		values = append(values, p.Y)
	}
	slices.Sort(values)
	return values
}

// writeSummary shows drift by the medians of the two halves, and spikes by the highest value.
func writeSummary(w io.Writer, samples []workload.Sample) {
	var lines [][]string
	for _, f := range figures {
		for _, name := range engine.Order {
			points := f.series(samples, name)
			if points == nil {
				continue
			}
			// The halves hold whole rounds of the traffic, where the run is long enough.
			half := (len(points) + 1) / 2
			if half > workload.SoakRound {
				half -= half % workload.SoakRound
			}
			early, late := sortedValues(points[:half]), sortedValues(points[len(points)-half:])
			lines = append(lines, []string{
				f.title, name, report.Number(early[half/2]), report.Number(late[half/2]), report.Number(slices.Max(sortedValues(points))),
			})
		}
	}
	report.Table(w, "A mixed service on "+samples[0].Data.String(), []string{"Figure", "Engine", "Median, first half", "Median, second half", "Highest"}, lines)
}

// saveChart draws a panel for each figure, and the legend in the last place.
func saveChart(path string, samples []workload.Sample) error {
	var panels []*plot.Plot
	key := plot.New()
	key.HideAxes()
	key.Legend.Top, key.Legend.Left, key.Legend.XOffs, key.Legend.YOffs = true, true, vg.Inch, -vg.Inch/2
	for _, f := range figures {
		p := report.NewChart(f.title, "minutes", "")
		for i, name := range slices.Backward(engine.Order) { // so that sift is drawn on top
			if points := f.series(samples, name); points != nil {
				line := &plotter.Line{XYs: points, LineStyle: draw.LineStyle{Color: report.Marker(i).Color, Width: 1.2}}
				if p.Add(line); panels == nil {
					key.Legend.Add(name, line)
				}
			}
		}
		if p.X.Min = 0; f.logarithmic && p.Y.Max > 0 {
			report.LogAxis(&p.Y)
		} else {
			p.Y.Min, p.Y.Max = 0, 1.05*p.Y.Max
		}
		panels = append(panels, p)
	}
	return report.SavePanels(append(panels, key), 2, path, 13*vg.Inch, 14*vg.Inch)
}
