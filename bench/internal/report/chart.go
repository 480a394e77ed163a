package report

import (
	"bytes"
	"image/color"
	"io"
	"math"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	_ "gonum.org/v1/plot/vg/vgimg" // registers PNG
)

func init() {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	plotter.DefaultFont = plot.DefaultFont
}

// Marker returns the i-th series' colour and shape. The colours are Okabe and Ito's,
// which colour-blind readers can tell apart.
func Marker(i int) draw.GlyphStyle {
	colours := []color.RGBA{
		{0, 114, 178, 255}, {230, 159, 0, 255}, {213, 94, 0, 255}, {0, 158, 115, 255},
		{204, 121, 167, 255}, {90, 90, 90, 255}, {86, 180, 233, 255},
	}
	shapes := []draw.GlyphDrawer{
		draw.CircleGlyph{}, draw.BoxGlyph{}, draw.PyramidGlyph{}, draw.CrossGlyph{},
		draw.PlusGlyph{}, draw.RingGlyph{}, draw.SquareGlyph{},
	}
	return draw.GlyphStyle{Color: colours[i%len(colours)], Shape: shapes[i%len(shapes)], Radius: vg.Points(3.5)}
}

// NewChart returns an empty chart with a faint grid.
func NewChart(title, xLabel, yLabel string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = title, xLabel, yLabel
	p.Title.Padding = vg.Points(8)
	p.Legend.TextStyle.Font.Size, p.Legend.Padding = vg.Points(10), vg.Points(4)
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 210}, color.Gray{Y: 210}
	p.Add(grid)
	return p
}

// LogAxis makes an axis that has all its data logarithmic, with plain numbers at 1, 2
// and 5 times the powers of ten.
func LogAxis(axis *plot.Axis) {
	axis.Scale, axis.Min, axis.Max = plot.LogScale{}, axis.Min/1.2, axis.Max*1.2
	axis.Label.Position = draw.PosRight // plot pads a centred label as if the axis were linear
	axis.Tick.Marker = plot.TickerFunc(func(low, high float64) (ticks []plot.Tick) {
		for power := math.Floor(math.Log10(low)); power <= math.Log10(high); power++ {
			for _, step := range []float64{1, 2, 5} {
				if at := step * math.Pow(10, power); at >= low && at <= high && (step == 1 || high/low < 5e3) {
					ticks = append(ticks, plot.Tick{Value: at, Label: strconv.FormatFloat(at, 'f', max(0, -int(power)), 64)})
				}
			}
		}
		return ticks
	})
}

// SaveChart writes a PNG with the legend to the right of the data, where it hides none.
func SaveChart(p *plot.Plot, path string, width, height vg.Length) error {
	canvas, err := draw.NewFormattedCanvas(width, height, "png")
	if err != nil {
		return err
	}
	const margin = 8
	whole := draw.Crop(draw.New(canvas), margin, -margin, margin, -margin)
	legend := p.Legend
	legend.Top, legend.Left, legend.YOffs = true, true, -3*margin
	box := legend.Rectangle(whole)
	legendWidth := box.Max.X - box.Min.X
	legend.Draw(draw.Crop(whole, whole.Size().X-legendWidth, 0, 0, 0))
	p.Legend = plot.NewLegend()
	p.Draw(draw.Crop(whole, 0, -legendWidth-2*margin, 0, 0))
	return savePNG(canvas, path)
}

// SavePanels writes a PNG of charts in rows, which must all be full.
func SavePanels(panels []*plot.Plot, columns int, path string, width, height vg.Length) error {
	canvas, err := draw.NewFormattedCanvas(width, height, "png")
	if err != nil {
		return err
	}
	const gap = 12
	tiles := draw.Tiles{Rows: len(panels) / columns, Cols: columns, PadX: gap, PadY: gap, PadTop: gap, PadBottom: gap, PadLeft: gap, PadRight: gap}
	for i, panel := range panels { // plot.Align would misplace the titles over logarithmic axes.
		panel.Draw(tiles.At(draw.New(canvas), i%columns, i/columns))
	}
	return savePNG(canvas, path)
}

func savePNG(canvas io.WriterTo, path string) error {
	var png bytes.Buffer
	if _, err := canvas.WriteTo(&png); err != nil {
		return err
	}
	return Save(path, png.Bytes())
}
