package main

import (
	"cmp"
	"io"

	"github.com/siftkv/sift/filter"
)

// A keyFilter is a filter being built, in one of the file formats.
type keyFilter struct {
	add   func(key []byte)
	write func(io.Writer) error
}

func newKeyFilter(format string, keys uint64, rate float64) (keyFilter, error) {
	if format == "guava" {
		f, err := filter.NewClassic(keys, rate)
		return keyFilter{f.Add, f.WriteGuava}, err
	}
	f, err := filter.New(keys, rate)
	return keyFilter{f.Add, func(w io.Writer) error {
		_, err := f.WriteTo(w)
		return err
	}}, err
}

var filterFormats = []string{"sift", "guava"}

func (s *session) bloom(c *call) error {
	if s.isScreen(c.args[0]) {
		return usagef("a filter is binary, and would garble the terminal; name a file or a pipe")
	}
	if _, err := s.store.existing(); err != nil {
		return err
	}
	result := struct {
		Keys   int64   `json:"keys"`
		Format string  `json:"format"`
		Rate   float64 `json:"rate"`
	}{Format: cmp.Or(c.format, "sift"), Rate: cmp.Or(c.rate, 0.01)}
	// No key can appear between the two passes: we hold the lock, or a fixed view.
	n, err := s.countKeys(c)
	if err != nil {
		return err
	}
	f, err := newKeyFilter(result.Format, uint64(max(n, 1)), result.Rate)
	if err != nil {
		return usageError{err}
	}
	result.Keys, err = s.walk(c, "hashing", withoutValues, func(r *row) error {
		f.add(r.key)
		return nil
	})
	if err != nil {
		return err
	}
	return s.writeOutput(c, c.args[0], f.write, func() error {
		return report(s, result, func() {
			s.printf("wrote a %s filter of %s, for %s false positives\n", result.Format, counted(result.Keys, "key"), percent(result.Rate))
		})
	})
}
