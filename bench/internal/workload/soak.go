package workload

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/siftkv/sift/bench/internal/dataset"
)

// Soak describes a long mixed service, which lasts for the job's Time.
type Soak struct {
	Step  time.Duration // between samples
	Scale float64       // of every rate
}

// A phase is a kind of traffic. Its rates are of calls a second.
type phase struct {
	writes, reads int
	burst, pause  float64 // of the writer, in steps
}

// phases follow each other for stepsPerPhase steps each, and then start again. They are
// light enough for three engines to share two cores.
var phases = []phase{
	{writes: 4000, reads: 2000},
	{writes: 15_000, reads: 2000},
	{writes: 400, reads: 8000},
	{writes: 30_000, reads: 2000, burst: 0.2, pause: 0.8},
	{writes: 2, reads: 2000},
	{writes: 12_000, reads: 4000, burst: 0.03, pause: 0.07},
}

// SoakRound is the number of steps after which the traffic repeats.
var SoakRound = len(phases) * stepsPerPhase

const (
	stepsPerPhase = 3
	soakBatchKeys = 20
	batchEvery    = 50  // write calls
	syncEvery     = 500 // write calls
)

// A soaker runs the steps of a soak.
type soaker struct {
	*session
	model            *model
	zipf             *dataset.Zipf
	writer           *Worker
	reader           reader
	unsynced, synced *hdrhistogram.Histogram
	written          int // keys
}

// soak sends an empty sample when it is ready, and starts when its input ends.
func soak(s *session) error {
	if err := s.openLoaded(s.serviceConfig(), true); err != nil {
		return err
	}
	k := &soaker{session: s, model: newModel(s.data), zipf: dataset.NewZipf(s.data.Keys), writer: s.worker()}
	path, err := s.bestPath(s.store, loop{box: time.Second, limit: s.data.Keys}, getUniform(s.data), true)
	if err = errors.Join(err, k.model.prepare(k.writer), s.settle()); err != nil {
		return err
	}
	k.reader = reader{
		store: s.store, present: s.newWorker(s.store, path), absent: s.absentWorker(),
		get:  func(w *Worker, _ int) error { return k.model.get(w, k.pick(w)) },
		scan: func(w *Worker, _ int) error { return k.model.scan(w, k.pick(w)) },
	}
	s.emit(Sample{})
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	start := time.Now()
	var writtenBytes float64
	for i := range int(s.Time / s.Soak.Step) {
		at := time.Duration(i+1) * s.Soak.Step
		t, figures, err := k.step(phases[i/stepsPerPhase%len(phases)], start.Add(at))
		if err != nil {
			return err
		}
		writtenBytes += t.writtenBytes()
		figures["write-amp"] = writtenBytes / (float64(k.written) * k.writer.entryBytes())
		for row, value := range figures {
			s.report(row, Sample{Value: value, At: at})
		}
	}
	for rank := 0; rank < s.data.Keys && err == nil; rank += 1 + s.data.Keys/100_000 {
		err = k.model.get(k.writer, rank)
	}
	return errors.Join(err, s.discard())
}

// pick returns a popular key half of the time, and any key otherwise.
func (k *soaker) pick(w *Worker) int {
	if w.Rand.Below(2) == 0 {
		return scatter(k.zipf.Draw(&w.Rand), k.data.Keys)
	}
	return w.randomRank()
}

func (k *soaker) write(w *Worker, i int) error {
	rank := k.pick(w)
	if i%syncEvery == 0 {
		k.written++
		defer record(k.synced, time.Now())
		return errors.Join(k.model.write(w, rank), k.store.Sync())
	}
	defer record(k.unsynced, time.Now())
	if i%batchEvery == 0 {
		k.written += soakBatchKeys
		from := min(rank, k.data.Keys-soakBatchKeys)
		return k.model.writeBatch(w, from, from+soakBatchKeys)
	}
	k.written++
	return k.model.write(w, rank)
}

// step runs a phase until a deadline. What an engine has not done by then is dropped.
func (k *soaker) step(p phase, deadline time.Time) (timing, map[string]float64, error) {
	scaled := func(rate int) int { return max(1, int(float64(rate)*k.Soak.Scale)) }
	inSteps := func(n float64) time.Duration { return time.Duration(n * float64(k.Soak.Step)) }
	writes, r := schedule{scaled(p.writes), inSteps(p.burst), inSteps(p.pause)}, k.reader
	r.schedule, k.unsynced, k.synced = schedule{rate: scaled(p.reads)}, newHistogram(), newHistogram()
	var g gauge
	t, err := metered(func() (timing, error) {
		stopReader := background(r.run)
		stopGauge := background(func(ctx context.Context) error { return g.run(ctx, k.store, k.scratchDir(), time.Second/2) })
		t, err := writes.run(k.writer, math.MaxInt, time.Until(deadline), k.write)
		time.Sleep(time.Until(deadline))
		return t, errors.Join(err, stopReader(), stopGauge())
	})
	figures := map[string]float64{
		"calls":     float64(t.operations()+r.reads) / k.Soak.Step.Seconds(),
		"get-p99":   percentile(r.latency, 99).Seconds(),
		"scan-p99":  percentile(r.scanLatency, 99).Seconds(),
		"write-p99": percentile(k.unsynced, 99).Seconds(),
		"sync-p99":  percentile(k.synced, 99).Seconds(),
		"disk":      float64(g.peakDiskBytes),
		"memory":    float64(t.after.AnonymousBytes),
		"cpu":       t.cpu().Seconds() / t.elapsed.Seconds(),
	}
	if r.waste.gets > 0 {
		figures["wasted"], figures["bits"] = r.waste.perThousand(), g.maxBits
	}
	return t, figures, err
}

// RunSoak runs a soak for each job, in processes that all start their traffic at one
// moment. It calls emit from one goroutine at a time.
func RunSoak(jobs []Job, emit func(Sample)) error {
	var children []*child
	for _, job := range jobs {
		job.Role = soaking
		c, err := startReady(job)
		if err != nil {
			for _, c := range children {
				c.kill()
			}
			return job.failed(err)
		}
		children = append(children, c)
	}
	var mu sync.Mutex
	var group sync.WaitGroup
	errs := make([]error, len(jobs))
	for i, c := range children {
		c.stdin.Close()
		group.Go(func() {
			errs[i] = jobs[i].failed(c.drain(func(s Sample) {
				mu.Lock()
				defer mu.Unlock()
				emit(s)
			}))
		})
	}
	group.Wait()
	return errors.Join(errs...)
}
