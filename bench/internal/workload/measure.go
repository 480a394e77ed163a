package workload

import (
	"cmp"
	"errors"
	"math"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/host"
)

// An operation is a worker's i-th piece of work.
type operation func(w *Worker, i int) error

// A loop says how an operation is repeated.
type loop struct {
	workers int           // 0 means 1
	limit   int           // operations for each worker; 0 means no limit
	box     time.Duration // 0 means no limit
	// slow operations are all timed. Of the others one in sampleEvery is, as reading
	// the clock twice would add a tenth to the fastest.
	slow bool
}

const sampleEvery = 16

// A timing is the outcome of a loop.
type timing struct {
	done    []int // operations, for each worker
	elapsed time.Duration
	latency *hdrhistogram.Histogram
	// longest is the longest time between samples, so no pause can escape it.
	longest       time.Duration
	before, after host.Usage
}

func (t timing) operations() (total int) {
	for _, n := range t.done {
		total += n
	}
	return total
}

func (t timing) cpu() time.Duration    { return t.after.CPU - t.before.CPU }
func (t timing) writtenBytes() float64 { return float64(t.after.WrittenBytes - t.before.WrittenBytes) }

func newHistogram() *hdrhistogram.Histogram { return hdrhistogram.New(1, int64(time.Hour), 2) }

// timed collects an earlier workload's garbage, and then meters work.
func timed(work func() (timing, error)) (timing, error) {
	runtime.GC()
	return metered(work)
}

// metered runs work and records its time and what it used.
func metered(work func() (timing, error)) (timing, error) {
	before, beforeErr := host.Use()
	start := time.Now()
	t, err := work()
	t.elapsed += time.Since(start)
	after, afterErr := host.Use()
	t.before, t.after = before, after
	return t, errors.Join(err, beforeErr, afterErr)
}

func (s *session) newWorker(store engine.Store, path engine.ReadPath) *Worker {
	s.seed++
	return NewWorker(store.NewClient(path), s.data, s.seed)
}

// repeat runs a loop on new workers.
func (s *session) repeat(store engine.Store, path engine.ReadPath, l loop, op operation) (timing, error) {
	count := max(1, l.workers)
	parts, errs := make([]timing, count), make([]error, count)
	if s.data.ValueBytes >= engine.LargeValueBytes {
		l.slow = true
	}
	var group sync.WaitGroup
	start := time.Now()
	for i := range count {
		w := s.newWorker(store, path)
		w.index, w.count = i, count
		group.Go(func() { parts[i], errs[i] = l.run(w, start, op) })
	}
	group.Wait()
	total := parts[0]
	for _, part := range parts[1:] {
		total.done = append(total.done, part.done...)
		total.latency.Merge(part.latency)
		total.longest = max(total.longest, part.longest)
	}
	return total, cmp.Or(errs...)
}

func (l loop) run(w *Worker, start time.Time, op operation) (t timing, err error) {
	limit, box, every := cmp.Or(l.limit, math.MaxInt), cmp.Or(l.box, math.MaxInt64), sampleEvery
	if l.slow {
		every = 1
	}
	t.latency = newHistogram()
	i := 0
	// A worker that is first scheduled after the deadline still does one round.
	for last := time.Since(start); err == nil && i < limit && (last < box || i == 0); {
		for end := min(limit, i+every) - 1; err == nil && i < end; i++ {
			err = op(w, i)
		}
		before := time.Since(start)
		if err == nil {
			err = op(w, i)
			i++
		}
		after := time.Since(start)
		_ = t.latency.RecordValue(int64(after - before)) // fails only beyond an hour
		t.longest, last = max(t.longest, after-last), after
	}
	t.done = []int{i}
	return t, err
}

// measure times a loop.
func (s *session) measure(store engine.Store, path engine.ReadPath, l loop, op operation) (timing, error) {
	return timed(func() (timing, error) { return s.repeat(store, path, l, op) })
}

// bestPath warms the store up with op, and returns the read path that does it fastest.
func (s *session) bestPath(store engine.Store, l loop, op operation, point bool) (engine.ReadPath, error) {
	l.box /= 10
	paths := store.ReadPaths()
	if !point {
		paths = paths[:1]
	}
	done := make([]int, len(paths))
	// Two turns each, so that neither path alone pays for the cold cache.
	for turn := range len(paths) * min(2, len(paths)) {
		i := turn % len(paths)
		t, err := s.repeat(store, paths[i], l, op)
		if err != nil {
			return "", err
		}
		done[i] = t.operations()
	}
	return paths[slices.Index(done, slices.Max(done))], nil
}

// sample makes a sample of a value, with the timing's latencies beside it.
func (t timing) sample(value float64) Sample {
	s := Sample{Value: value, Longest: t.longest}
	if t.latency != nil {
		s.P50, s.P99, s.P999 = percentile(t.latency, 50), percentile(t.latency, 99), percentile(t.latency, 99.9)
	}
	if cpu := t.cpu(); cpu > 0 {
		s.CollectorShare = min(1, float64(t.after.CollectorCPU-t.before.CollectorCPU)/float64(cpu))
	}
	return s
}

// rate makes a sample of units a second, where each operation does that many units.
func (t timing) rate(units int) Sample {
	return t.sample(float64(t.operations()) * float64(units) / t.elapsed.Seconds())
}

// tailSample makes a sample of the 99th percentile.
func tailSample(latency *hdrhistogram.Histogram) Sample {
	return timing{latency: latency, longest: time.Duration(latency.Max())}.sample(percentile(latency, 99).Seconds())
}
