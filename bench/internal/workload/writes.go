package workload

import (
	"fmt"
	"math"
	"slices"

	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/host"
)

func putLoaded(w *Worker, i int) error { return w.put(w.loadedID(i*w.count+w.index), 0) }

// timeFill runs a loop on the open store until flushes and merges have caught up.
func (s *session) timeFill(l loop, op operation) (timing, error) {
	switch s.Engine {
	case engine.Bolt, engine.LMDB: // it would take minutes, and no floor depends on it
		l.box = min(s.FillCap, 2*s.Time)
	case engine.Badger, engine.LevelDB: // which are far behind on large fills
		l.box = s.FillCap
	}
	return timed(func() (timing, error) {
		t, err := s.repeat(s.store, engine.PlainGet, l, op)
		if err != nil {
			return t, err
		}
		confirming, err := s.store.Settle()
		t.elapsed -= confirming
		return t, err
	})
}

func fill(s *session, row string) error {
	if err := s.openEmpty(s.defaults()); err != nil {
		return err
	}
	t, err := s.timeFill(loop{limit: s.data.Keys}, putLoaded)
	if err != nil {
		return err
	}
	n, w := t.operations(), s.worker()
	if err := w.readBack(n); err != nil {
		return err
	}
	s.filled = true
	report := func(row string, sample Sample) {
		sample.Partial = n < s.data.Keys
		s.report(row, sample)
	}
	report(row, t.rate(1))
	report("pause", Sample{Value: t.longest.Seconds()})
	report("write-amp", Sample{Value: t.writtenBytes() / (float64(n) * w.entryBytes())})
	if n == s.data.Keys || !s.hasLoaded() {
		if err := s.finishLoading(n); err != nil {
			return err
		}
	}
	disk, err := host.DiskBytes(s.loadedDir())
	s.report("disk", Sample{Value: float64(disk)})
	s.report("space-amp", Sample{Value: float64(disk) / (float64(s.data.Keys) * w.entryBytes())})
	return err
}

// entryBytes estimates the mean size of a key and its value.
func (w *Worker) entryBytes() float64 {
	n, total := min(w.data.Keys, 1000), 0
	for i := range n {
		key, value := w.entry(w.loadedID(i), 0)
		total += len(key) + len(value)
	}
	return float64(total) / float64(n)
}

func fillInBatches(s *session, row string) error {
	if err := s.openEmpty(s.defaults()); err != nil {
		return err
	}
	keys, size := s.data.Keys, s.worker().batchSize()
	t, err := s.timeFill(loop{limit: (keys + size - 1) / size, slow: true},
		func(w *Worker, i int) error { return w.Load(i*size, min(keys, (i+1)*size)) })
	if err != nil {
		return err
	}
	n := min(keys, t.operations()*size)
	sample := t.sample(float64(n) / t.elapsed.Seconds())
	sample.Partial = n < keys
	s.report(row, sample)
	return s.worker().readBack(n)
}

// putInEmptyStore times puts for the time box, and reads some back.
func (s *session) putInEmptyStore(row string, c engine.Config, put operation) error {
	if err := s.openEmpty(c); err != nil {
		return err
	}
	writers := max(1, c.Writers)
	t, err := s.measure(s.store, engine.PlainGet, loop{workers: writers, limit: s.data.Keys / writers, box: s.Time, slow: c.Sync}, put)
	if err != nil {
		return err
	}
	s.report(row, t.rate(1))
	return s.worker().readBack(slices.Min(t.done) * writers)
}

func syncedPuts(writers int) runner {
	return func(s *session, row string) error {
		c := s.defaults()
		c.Sync, c.Writers = true, writers
		return s.putInEmptyStore(row, c, putLoaded)
	}
}

func expiringPuts(s *session, row string) error {
	c := s.defaults()
	c.Expiry = true
	return s.putInEmptyStore(row, c, func(w *Worker, i int) error {
		return w.client.PutExpiring(w.entry(w.loadedID(i), 0))
	})
}

// queue leaves a trail of tombstones ahead of its first key. An engine that walks
// them slows as it goes, so its figure depends on the length of the run.
func queue(s *session, row string) error {
	if err := s.openEmpty(s.defaults()); err != nil {
		return err
	}
	depth, w := min(1000, s.data.Keys/2), s.worker()
	for rank := range depth {
		if err := w.put(s.data.Loaded(rank), 0); err != nil {
			return err
		}
	}
	t, err := s.measure(s.store, engine.PlainGet, loop{limit: s.data.Keys - depth, box: 2 * s.Time}, func(w *Worker, head int) error {
		if err := w.put(w.data.Loaded(head+depth), 0); err != nil {
			return err
		}
		if err := w.scan(engine.Query{Limit: 1}, head, 1); err != nil {
			return err
		}
		return w.client.Delete(w.keys.Key(w.data.Loaded(head)))
	})
	if err == nil {
		s.report(row, t.rate(1))
	}
	return err
}

// deleteRanges deletes the first ten keys of up to 20,000 groups of twenty, and then
// times a scan of the rest.
func deleteRanges(s *session, row string) error {
	const groupKeys, deletedKeys = 20, 10
	if err := s.openLoaded(s.defaults(), true); err != nil {
		return err
	}
	deleted := make([]bool, s.data.Keys/groupKeys+1)
	groups := len(deleted) - 1
	t, err := s.measure(s.store, engine.PlainGet, loop{limit: min(groups, 20_000), box: 10 * s.Time}, func(w *Worker, i int) error {
		group := scatter(i, groups)
		deleted[group] = true
		first := group * groupKeys
		return w.client.DeleteRange(w.keys.Key(w.data.Loaded(first)), w.rowKeys.Key(w.data.Loaded(first+deletedKeys)))
	})
	if err != nil {
		return err
	}
	s.report(row, t.rate(1))
	left := s.data.Keys - t.operations()*deletedKeys
	t, err = s.measure(s.store, engine.PlainGet, loop{limit: 1}, func(w *Worker, _ int) error {
		w.rows.deleted = func(rank int) bool { return rank%groupKeys < deletedKeys && deleted[min(groups, rank/groupKeys)] }
		return w.scan(engine.Query{Limit: math.MaxInt}, 0, left)
	})
	if err != nil {
		return fmt.Errorf("after range deletes: %w", err)
	}
	s.report("scan-deleted", t.rate(left))
	return nil
}
