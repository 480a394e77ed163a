package main

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/adapters/migrate/internal/source"
)

// amount counts entries, and the bytes of their keys and values.
type amount struct{ entries, bytes int64 }

func (a amount) String() string {
	noun := english.PluralWord(int(min(a.entries, 2)), "entry", "entries")
	return fmt.Sprintf("%s %s (%s)", humanize.Comma(a.entries), noun, humanize.IBytes(uint64(a.bytes)))
}

// meter counts the work of one stage at a time, and shows it if the output is a terminal.
type meter struct {
	done    amount
	shown   atomic.Pointer[amount]
	display *mpb.Progress
	bar     *mpb.Bar
}

func newMeter(out io.Writer, stage string) *meter {
	m := &meter{display: mpb.New(mpb.WithOutput(out))}
	m.begin(stage, 0)
	return m
}

// begin starts a stage. A total of 0 is unknown.
func (m *meter) begin(stage string, totalBytes int64) {
	if m.bar != nil {
		m.bar.Abort(true)
	}
	m.done = amount{}
	m.shown.Store(nil)
	var style mpb.BarFillerBuilder = mpb.SpinnerStyle()
	width := 3
	if totalBytes > 0 {
		style, width = mpb.BarStyle(), 32
	}
	m.bar = m.display.New(totalBytes, style, mpb.BarWidth(width), mpb.BarRemoveOnComplete(), mpb.PrependDecorators(decor.Name(stage)),
		mpb.AppendDecorators(decor.Elapsed(decor.ET_STYLE_GO), decor.Any(func(decor.Statistics) string {
			if shown := m.shown.Load(); shown != nil {
				return " " + shown.String()
			}
			return ""
		})))
}

// watch returns a walk that is counted, and that ends with ctx.
func (m *meter) watch(ctx context.Context, walk source.Walk) source.Walk {
	const stepBytes = 1 << 20
	return func(visit func(sift.Entry) error) ([]string, error) {
		var nextStep int64
		return walk(func(e sift.Entry) error {
			m.done.entries++
			if m.done.bytes += int64(len(e.Key) + len(e.Value)); m.done.bytes >= nextStep {
				nextStep = m.done.bytes + stepBytes
				m.shown.Store(new(m.done))
				m.bar.SetCurrent(m.done.bytes)
				if err := ctx.Err(); err != nil {
					return err
				}
			}
			return visit(e)
		})
	}
}

// stop erases the display.
func (m *meter) stop() {
	m.bar.Abort(true)
	m.display.Wait()
}
