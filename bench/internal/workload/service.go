package workload

import (
	"cmp"
	"context"
	"errors"
	"math"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siftkv/sift/bench/internal/dataset"
	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/host"
)

// A service is a workload in which one writer puts beside a paced reader.
type service struct {
	passes   *passes
	puts     int
	schedule schedule      // a rate of 0 means full speed
	box      time.Duration // after which the writer stops; 0 means no limit
	// finish runs after the last put, while the reader goes on and costs are still counted.
	finish func(start time.Time) (uncharged time.Duration, err error)
	// timeFinish charges finish to the rate of puts.
	timeFinish bool
}

func (s *session) serviceConfig() engine.Config {
	c := s.defaults()
	c.CountFilters = true
	return c
}

// serve runs a service on the open store, reports its rows and returns the number of puts.
func (s *session) serve(name string, v service) (int, error) {
	path := engine.PlainGet
	if pass, _ := v.passes.position(); pass > 0 {
		var err error
		if path, err = s.bestPath(s.store, loop{box: time.Second, limit: s.data.Keys}, v.passes.get, true); err != nil {
			return 0, err
		}
	}
	r := &reader{
		store: s.store, present: s.newWorker(s.store, path), absent: s.absentWorker(),
		get: v.passes.get, schedule: schedule{rate: s.Pace.ReadRate},
	}
	var g gauge
	interval := 50 * time.Millisecond
	if v.schedule.rate > 0 {
		interval *= 10 // or the gauge would be a tenth of the CPU time
	}
	var writing time.Duration
	t, err := timed(func() (t timing, err error) {
		stopReader := background(r.run)
		stopGauge := background(func(ctx context.Context) error { return g.run(ctx, s.store, s.scratchDir(), interval) })
		start := time.Now()
		t, err = v.write(s.worker())
		writing = time.Since(start)
		uncharged, finishErr := v.finish(start)
		if v.timeFinish {
			writing = time.Since(start) - uncharged
		}
		return t, errors.Join(err, finishErr, stopReader(), stopGauge())
	})
	if err = errors.Join(err, v.passes.readBack(s.worker())); err != nil {
		return 0, err
	}
	t.elapsed = writing
	s.reportService(name, t, r, g, t.operations() < v.puts)
	return t.operations(), nil
}

func (v service) write(w *Worker) (timing, error) {
	if v.schedule.rate == 0 {
		return loop{limit: v.puts, box: v.box}.run(w, time.Now(), v.passes.put)
	}
	return v.schedule.run(w, v.puts, cmp.Or(v.box, math.MaxInt64), v.passes.put)
}

func (s *session) reportService(name string, t timing, r *reader, g gauge, partial bool) {
	report := func(row string, sample Sample) {
		sample.Partial = partial
		s.report(name+"/"+row, sample)
	}
	puts := float64(t.operations())
	report("puts", t.rate(1))
	report("put-tail", Sample{Value: percentile(t.latency, 99.99).Seconds()})
	report("get-tail", tailSample(r.latency))
	report("get-late", Sample{Value: percentile(r.sinceDue, 99).Seconds()})
	if r.waste.gets > 0 {
		report("wasted", Sample{Value: r.waste.perThousand()})
		report("wasted-worst", Sample{Value: r.worstSecond})
		report("bits", Sample{Value: g.bitsSum / float64(max(1, g.bitsSamples))})
		report("bits-most", Sample{Value: g.maxBits})
	}
	report("write-amp", Sample{Value: t.writtenBytes() / (puts * s.worker().entryBytes())})
	report("peak-disk", Sample{Value: float64(g.peakDiskBytes)})
	report("cpu", Sample{Value: t.cpu().Seconds() / puts})
}

// flatOut is a service that ends once flushes and merges have caught up.
func (s *session) flatOut(done, puts int) service {
	box := s.Time
	if s.Uncut {
		box = 0
	}
	return service{
		passes: newPasses(s.data, done), puts: puts, schedule: schedule{rate: s.Pace.Rate}, box: box,
		finish: func(time.Time) (time.Duration, error) { return s.store.Settle() },
	}
}

// loadInService is a fill beside the reader.
func loadInService(s *session, name string) error {
	if err := s.openEmpty(s.serviceConfig()); err != nil {
		return err
	}
	v := s.flatOut(0, s.data.Keys)
	v.timeFinish = true
	n, err := s.serve(name, v)
	if err != nil || n < s.data.Keys {
		return err
	}
	return s.finishLoading(n)
}

func overwriteInService(passes int) runner {
	return func(s *session, name string) error {
		if err := s.openLoaded(s.serviceConfig(), true); err != nil {
			return err
		}
		_, err := s.serve(name, s.flatOut(s.data.Keys, cmp.Or(s.Pace.Passes, passes)*s.data.Keys))
		return err
	}
}

// bursts runs whole cycles of a burst and a pause, and counts nothing after the last.
func bursts(s *session, name string) error {
	if err := s.openLoaded(s.serviceConfig(), true); err != nil {
		return err
	}
	plan := schedule{rate: cmp.Or(s.Pace.Rate, 50_000), burst: s.Pace.Burst, pause: s.Pace.Pause}
	cycle := plan.burst + plan.pause
	cycles := int((cmp.Or(s.Time, time.Minute) + cycle - 1) / cycle)
	total := time.Duration(cycles) * cycle
	_, err := s.serve(name, service{
		passes: newPasses(s.data, s.data.Keys), puts: cycles * plan.perBurst(), schedule: plan, timeFinish: true,
		box: total + total/10, // for a writer that falls behind
		finish: func(start time.Time) (time.Duration, error) {
			time.Sleep(time.Until(start.Add(total)))
			return 0, nil
		},
	})
	return err
}

// trickle makes one synced put after each pause. It has no reader, whose CPU time would
// hide the store's.
func trickle(s *session, name string) error {
	c := s.defaults()
	c.Sync = true
	if err := s.openLoaded(c, true); err != nil {
		return err
	}
	p, w := newPasses(s.data, s.data.Keys), s.worker()
	// What a store does once, such as making its log, is no cost of each put.
	if err := p.put(w, 0); err != nil {
		return err
	}
	debug.FreeOSMemory() // which the runtime would otherwise do meanwhile
	puts := max(1, int(cmp.Or(s.Time, 20*time.Second)/max(tick, s.Pace.Pause)))
	t, err := timed(func() (t timing, err error) {
		for i := 0; i < puts && err == nil; i++ {
			err = p.put(w, i)
			time.Sleep(s.Pace.Pause)
		}
		return t, err
	})
	if err != nil {
		return err
	}
	s.report(name+"/written", Sample{Value: t.writtenBytes() / float64(puts)})
	s.report(name+"/cpu", Sample{Value: t.cpu().Seconds() / float64(puts)})
	return p.readBack(w)
}

// syncedWhileBusy reports the median synced put of four writers, beside goroutines that only compute.
func syncedWhileBusy(busy int) runner {
	return func(s *session, row string) error {
		c := s.defaults()
		c.Sync, c.Writers = true, 4
		if err := s.openEmpty(c); err != nil {
			return err
		}
		var stop atomic.Bool
		var group sync.WaitGroup
		for range busy {
			group.Go(func() {
				for !stop.Load() { //nolint:staticcheck // spinning is the point
				}
			})
		}
		l := loop{workers: c.Writers, limit: s.data.Keys / c.Writers, box: cmp.Or(s.Time, 2*time.Second), slow: true}
		t, err := s.measure(s.store, engine.PlainGet, l, putLoaded)
		stop.Store(true)
		group.Wait()
		if err != nil {
			return err
		}
		s.report(row, t.sample(percentile(t.latency, 50).Seconds()))
		return s.worker().readBack(slices.Min(t.done) * c.Writers)
	}
}

func onOneCore(run runner) runner {
	return func(s *session, name string) error {
		if runtime.NumCPU() != 1 {
			return errors.New("this workload runs only in the service suite, which gives it one core")
		}
		return run(s, name)
	}
}

func inLittleMemory(run runner) runner {
	return func(s *session, name string) error {
		if s.SpareBytes == 0 {
			return errors.New("this workload runs only in the oversize suite, which takes the memory away")
		}
		return run(s, name)
	}
}

// oversizeReads starts with nothing in the page cache, which its warm-up then fills.
func oversizeReads(op func(*dataset.Set) operation, point bool) runner {
	return func(s *session, name string) error {
		err := steps(
			func() error { return s.copyLoaded(false) },
			func() error { return host.Evict(s.scratchDir()) },
			func() error { return s.open(s.defaults()) },
		)
		if err != nil {
			return err
		}
		l, read := loop{workers: 32, box: cmp.Or(s.Time, 10*time.Second), slow: true}, op(s.data)
		if _, err := s.repeat(s.store, engine.PlainGet, l, read); err != nil {
			return err
		}
		return s.timeReads(name, l, read, point, 1)
	}
}
