package workload

import (
	"errors"
	"math"

	"github.com/siftkv/sift/bench/internal/dataset"
	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/host"
)

const (
	cachedBytes = 2 << 30
	seekRows    = 50
	manyKeys    = 32
	coldGets    = 20_000
)

// A reading is a workload that only reads the loaded store.
type reading struct {
	op      func(*dataset.Set) operation
	workers int
	cached  bool
	point   bool // it depends on the engine's read path
	units   int  // that each operation counts for; 0 means 1
}

func (r reading) run(s *session, row string) error {
	c := s.defaults()
	if r.cached {
		c.CacheBytes = cachedBytes
	}
	if err := s.openLoaded(c, false); err != nil {
		return err
	}
	return s.timeReads(row, loop{workers: r.workers, box: s.Time}, r.op(s.data), r.point, max(1, r.units))
}

// timeReads reports the rate of a loop on the open store, by the best read path.
func (s *session) timeReads(row string, l loop, op operation, point bool, units int) error {
	path, err := s.bestPath(s.store, l, op, point)
	if err != nil {
		return err
	}
	t, err := s.measure(s.store, path, l, op)
	if err != nil {
		return err
	}
	sample := t.rate(units)
	sample.Path = path
	s.report(row, sample)
	return nil
}

// scatter spreads numbers over [0, n), in an order unrelated to that of loading.
func scatter(i, n int) int { return dataset.Shuffle(i, n, 1) }

func getUniform(data *dataset.Set) operation {
	return func(w *Worker, _ int) error { return w.Get(data.Loaded(w.randomRank()), 0) }
}

func getZipf(data *dataset.Set) operation {
	zipf := dataset.NewZipf(data.Keys)
	return func(w *Worker, _ int) error { return w.Get(data.Loaded(scatter(zipf.Draw(&w.Rand), data.Keys)), 0) }
}

func getAbsent(*dataset.Set) operation {
	return func(w *Worker, _ int) error { return w.GetAbsent() }
}

func getMany(data *dataset.Set) operation {
	return func(w *Worker, _ int) error {
		w.batch.reset()
		for range manyKeys {
			w.addKey(data.Loaded(w.randomRank()))
		}
		return w.verdict(w.client.GetMany(w.batch.keys, w.onIndexed), manyKeys)
	}
}

func seekForward(*dataset.Set) operation {
	return func(w *Worker, _ int) error { return w.seek(seekRows, false) }
}

func seekBackward(*dataset.Set) operation {
	return func(w *Worker, _ int) error { return w.seek(seekRows, true) }
}

func scanPrefix(data *dataset.Set) operation {
	return func(w *Worker, _ int) error {
		rank := w.randomRank()
		n, from, to := data.PrefixGroup(rank)
		return w.scan(engine.Query{Prefix: w.keys.Key(data.Loaded(rank))[:n], Limit: math.MaxInt}, from, to-from)
	}
}

// fullScan repeats whole scans for half the time box, so a large store gets one.
func fullScan(reverse bool) runner {
	return func(s *session, row string) error {
		if err := s.openLoaded(s.defaults(), false); err != nil {
			return err
		}
		t, err := s.measure(s.store, engine.PlainGet, loop{box: s.Time / 2, slow: true},
			func(w *Worker, _ int) error { return w.scanAll(reverse) })
		if err == nil {
			t.latency, t.longest = nil, 0
			s.report(row, t.rate(s.data.Keys))
		}
		return err
	}
}

// memory reports what the process holds after the workloads so far. Allocators keep
// much of what a fill used, so a process that ran none has a row of its own.
func memory(s *session, row string) error {
	if err := s.openLoaded(s.defaults(), false); err != nil {
		return err
	}
	if !s.filled {
		row = "memory-no-fill"
	}
	t, err := timed(func() (timing, error) { return timing{}, nil })
	s.report(row, Sample{Value: float64(t.after.AnonymousBytes)})
	return err
}

// coldReads does a fixed number of gets, as each one warms the page cache a little.
func coldReads(workers int) runner {
	return func(s *session, row string) error {
		if err := s.openUnwarmed(s.defaults(), false); err != nil {
			return err
		}
		c, paths := s.defaults(), s.store.ReadPaths()
		c.Cold = true
		l := loop{workers: workers, limit: max(1, min(coldGets, s.data.Keys/10)/workers), box: 2 * s.Time, slow: true}
		var best Sample
		fetched := math.Inf(1)
		for _, path := range paths {
			if err := errors.Join(s.close(), host.Evict(s.scratchDir())); err != nil {
				return err
			}
			t, err := timed(func() (timing, error) {
				if err := s.open(c); err != nil {
					return timing{}, err
				}
				return s.repeat(s.store, path, l, getUniform(s.data))
			})
			if err != nil {
				return err
			}
			if sample := t.rate(1); sample.Value > best.Value {
				best = sample
				best.Path = path
			}
			fetched = min(fetched, float64(t.after.ReadBytes-t.before.ReadBytes)/float64(t.operations()))
		}
		s.report(row, best)
		if workers == 1 {
			s.report("cold-bytes", Sample{Value: fetched})
		}
		return nil
	}
}
