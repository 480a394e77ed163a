package workload

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/host"
)

// listKeys repeats a walk of every key, without values.
func listKeys(s *session, row string) error {
	if err := s.openLoaded(s.defaults(), false); err != nil {
		return err
	}
	t, err := s.measure(s.store, engine.PlainGet, loop{box: s.Time / 2, slow: true}, func(w *Worker, _ int) error {
		lister, ok := w.client.(engine.Lister)
		if !ok {
			return errors.ErrUnsupported
		}
		return w.verdict(lister.List(func(key []byte) {
			if !bytes.Equal(key, w.rowKeys.Key(w.data.Loaded(w.seen))) {
				w.wrong = fmt.Errorf("%w: a list gave key %q in place of rank %d", ErrWrongAnswer, key, w.seen)
			}
			w.seen++
		}), s.data.Keys)
	})
	if err == nil {
		t.latency, t.longest = nil, 0
		s.report(row, t.rate(s.data.Keys))
	}
	return err
}

// coldScan reads rows in order from a store that is not in the page cache, an eighth at a time.
func coldScan(s *session, row string) error {
	c := s.defaults()
	c.Cold = true
	err := steps(
		func() error { return s.copyLoaded(false) },
		func() error { return host.Evict(s.scratchDir()) },
		func() error { return s.open(c) },
	)
	if err != nil {
		return err
	}
	const parts = 8
	rows := s.data.Keys / parts
	t, err := s.measure(s.store, engine.PlainGet, loop{limit: parts, box: 2 * s.Time, slow: true}, func(w *Worker, i int) error {
		return w.scan(engine.Query{From: w.keys.Key(w.data.Loaded(i * rows)), Limit: rows}, i*rows, rows)
	})
	if err == nil {
		t.latency, t.longest = nil, 0
		s.report(row, t.rate(rows))
	}
	return err
}
