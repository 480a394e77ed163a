package main

import (
	"fmt"
	"io"
	"slices"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"

	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/report"
)

func enginesIn(group []comparison) []string {
	return slices.DeleteFunc(slices.Clone(engine.Order), func(name string) bool {
		return !slices.ContainsFunc(group, func(c comparison) bool { return c.cells[name].Engine != "" })
	})
}

// writeSummary writes each engine's figures, and sift's lead against its floor.
func writeSummary(w io.Writer, group []comparison) {
	names := enginesIn(group)
	var lines [][]string
	partial, once, mostRuns := false, false, 0
	for _, c := range group {
		mostRuns = max(mostRuns, c.cells[c.best].runs)
	}
	for _, c := range group {
		line := []string{c.title}
		for _, name := range names {
			text := ""
			if s, ok := c.cells[name]; ok {
				text = c.unit.format(s.Value)
				if s.Partial {
					text, partial = text+" †", true
				} else if s.runs == 1 && mostRuns > 1 {
					text, once = text+" ‡", true
				}
			}
			line = append(line, text)
		}
		lines = append(lines, append(line, c.verdict()...))
	}
	report.Table(w, group[0].data.String(), slices.Concat([]string{"Workload"}, names, []string{"Lead", "Over", "Floor", "Met"}), lines)
	if partial {
		fmt.Fprint(w, "† Stopped at the time cap, so measured on a smaller store.\n\n")
	}
	if once {
		fmt.Fprint(w, "‡ One run, not a median.\n\n")
	}
}

func (c comparison) verdict() []string {
	var lead, floor, met string
	if ratio := c.lead(engine.Sift); ratio > 0 {
		lead = report.Number(ratio) + "x"
	}
	answer := map[bool]string{true: "yes", false: "NO"}
	switch own, ran := c.cells[engine.Sift]; {
	case c.atLeast > 0:
		if floor = "at least " + c.unit.format(c.atLeast); ran {
			met = answer[own.Value >= c.atLeast]
		}
	case c.atMost > 0:
		if floor = "at most " + c.unit.format(c.atMost); ran {
			met = answer[own.Value <= c.atMost]
		}
	case c.floorOn(c.data) > 0:
		if floor = fmt.Sprintf("%.2gx", c.floorOn(c.data)); lead != "" {
			met = answer[c.meetsFloor()]
		}
		if c.beatsBolt && hasFloors(c.data) {
			floor += ", bbolt"
		}
	}
	return []string{lead, c.best, floor, met}
}

// writeLatencies writes the latencies and the collector's share of each timed row.
func writeLatencies(w io.Writer, group []comparison) {
	var lines [][]string
	for _, c := range group {
		for _, name := range engine.Order {
			s := c.cells[name]
			if s.P50 == 0 {
				continue
			}
			line := []string{c.title, name}
			if s.Path != engine.PlainGet {
				line[1] += ", " + string(s.Path)
			}
			for _, d := range []time.Duration{s.P50, s.P99, s.P999, s.Longest} {
				line = append(line, seconds.format(d.Seconds()))
			}
			lines = append(lines, append(line, fmt.Sprintf("%.1f%%", 100*s.CollectorShare)))
		}
	}
	if lines != nil {
		report.Table(w, "Latency: "+group[0].data.String(), []string{"Workload", "Engine", "p50", "p99", "p99.9", "Longest", "GC"}, lines)
	}
}

// saveChart plots every engine's lead over the best LSM peer, a line for each row. It
// writes nothing if no peer ran.
func saveChart(path string, groups [][]comparison) error {
	const cutOff = 50.0 // what is further ahead or behind is drawn here
	p := report.NewChart(groups[0][0].data.String(),
		fmt.Sprintf("times better than the best LSM peer (log scale, cut off at %gx either way)", cutOff), "")
	if len(groups) > 1 {
		p.Title.Text = ""
	}
	var labels []plot.Tick
	points := map[string]plotter.XYs{}
	y := 0.0
	for _, group := range groups {
		if len(groups) > 1 {
			y -= 1.5
			labels = append(labels, plot.Tick{Value: y, Label: "— " + group[0].data.String() + " —"})
		}
		for _, c := range group {
			if c.lead(c.best) == 0 || c.floorOn(c.data) == 0 || c.id == "space-amp" { // which would repeat the disk row
				continue
			}
			y--
			labels = append(labels, plot.Tick{Value: y, Label: c.title})
			for name, cell := range c.cells {
				if !cell.Partial || c.unit == perSecond {
					points[name] = append(points[name], plotter.XY{X: min(max(1/cutOff, c.lead(name)), cutOff), Y: y})
				}
			}
		}
	}
	if len(points) == 0 {
		return nil
	}
	for i, name := range slices.Backward(engine.Order) { // so that sift is drawn on top
		if points[name] != nil {
			scatter := &plotter.Scatter{XYs: points[name], GlyphStyle: report.Marker(i)}
			p.Add(scatter)
			p.Legend.Add(name, scatter)
		}
	}
	report.LogAxis(&p.X)
	p.Y.Tick.Marker, p.Y.Min, p.Y.Max = plot.ConstantTicks(labels), y-0.5, labels[0].Value+0.5
	return report.SaveChart(p, path, 10*vg.Inch, vg.Points(90-16*y))
}
