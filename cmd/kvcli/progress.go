package main

import (
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

const (
	progressDelay    = 300 * time.Millisecond // quick work shows nothing
	progressInterval = 100 * time.Millisecond
)

// A progress shows long work on standard error. It is nil if that is no terminal.
type progress struct {
	done     atomic.Int64
	stopping chan struct{}
	stopped  chan struct{}
}

// startProgress replaces any earlier display. A total of 0 is unknown, and amount, if
// not nil, puts the work done into words. Output, unless to a file, ends the display.
func (s *session) startProgress(label string, total int64, amount func(int64) string) *progress {
	s.progress.stop()
	if isTerminal(os.Stderr) {
		s.progress = &progress{stopping: make(chan struct{}), stopped: make(chan struct{})}
		go s.progress.draw(label, total, amount)
	}
	return s.progress
}

func (p *progress) draw(label string, total int64, amount func(int64) string) {
	defer close(p.stopped)
	started := time.Now()
	select {
	case <-p.stopping:
		return
	case <-time.After(progressDelay):
	}
	var style mpb.BarFillerBuilder = mpb.SpinnerStyle()
	width := 3
	figures := []decor.Decorator{decor.NewElapsed(decor.ET_STYLE_GO, started, decor.WCSyncSpace)}
	if amount != nil {
		figures = append(figures, decor.Any(func(decor.Statistics) string { return amount(p.done.Load()) }, decor.WCSyncSpace))
	}
	if total > 0 {
		style, width = mpb.BarStyle(), 32
		figures = append(figures, decor.Percentage(decor.WCSyncSpace))
	}
	display := mpb.New(mpb.WithOutput(os.Stderr), mpb.WithRefreshRate(progressInterval))
	bar := display.New(total, style, mpb.BarWidth(width), mpb.BarRemoveOnComplete(),
		mpb.PrependDecorators(decor.Name(label)), mpb.AppendDecorators(figures...))
	for {
		if total > 0 {
			bar.SetCurrent(min(p.done.Load(), total-1)) // only stop ends the bar
		}
		select {
		case <-time.After(progressInterval):
		case <-p.stopping:
			bar.Abort(true)
			display.Wait()
			return
		}
	}
}

func (p *progress) add(n int64) {
	if p != nil {
		p.done.Add(n)
	}
}

// stop erases the display. It may be called again.
func (p *progress) stop() {
	if p == nil {
		return
	}
	select {
	case <-p.stopped:
	default:
		close(p.stopping)
		<-p.stopped
	}
}

// await shows that work of unknown length is running.
func (s *session) await(label string, work func() error) error {
	defer s.startProgress(label, 0, nil).stop()
	return work()
}

// track returns a reader of f whose progress is shown.
func (s *session) track(label string, f *os.File) io.Reader {
	if isTerminal(f) {
		return f
	}
	var total int64
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		total = info.Size()
	}
	return io.TeeReader(f, s.startProgress(label, total, size))
}

// Write counts bytes as work done.
func (p *progress) Write(b []byte) (int, error) {
	p.add(int64(len(b)))
	return len(b), nil
}
