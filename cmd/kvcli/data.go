package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/cmd/kvcli/internal/jsonl"
)

func (s *session) put(c *call) error {
	value, err := s.valueOf(c)
	if err != nil {
		return err
	}
	e := sift.Entry{Key: []byte(c.args[0]), Value: value}
	if err := checkEntry(len(e.Key), len(e.Value)); err != nil {
		return usageError{err}
	}
	if c.ttl > 0 {
		e.Expires = time.Now().Add(c.ttl)
	}
	return s.acknowledgeWrite(s.putEntry(e))
}

// valueOf never reads standard input unasked: an unset variable would store a pipe.
func (s *session) valueOf(c *call) ([]byte, error) {
	switch inline := len(c.args) == 2; {
	case inline == c.has("file"):
		return nil, usagef("usage: put KEY VALUE, or put KEY --file FILE, where - is standard input")
	case inline:
		s.value = append(s.value[:0], c.args[1]...)
		return s.value, nil
	}
	f, err := s.openInput(c.ctx, c.file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return interruptibly(c.ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(f, sift.MaxValueBytes+1)) })
}

func (s *session) lookUpEntry(key string) (sift.Entry, error) {
	if err := checkEntry(len(key), 0); err != nil {
		return sift.Entry{}, usageError{err}
	}
	r, err := s.store.reader()
	if err != nil {
		return sift.Entry{}, err
	}
	e, err := r.GetEntry([]byte(key))
	if errors.Is(err, sift.ErrNotFound) {
		err = fmt.Errorf("%s: %w", brief([]byte(key)), err)
	}
	return e, err
}

func (s *session) get(c *call) error {
	if err := c.atMostOne("json", "hex", "pretty"); err != nil {
		return err
	}
	e, err := s.lookUpEntry(c.args[0])
	switch {
	case err != nil:
		return err
	case s.json:
		return s.write(jsonl.Append(nil, jsonl.Record(e)))
	case s.terminal:
		e.Value = append(c.appendValue(nil, e.Value, screenfulColumns), '\n')
	case c.hex || c.pretty:
		e.Value = append(c.appendValue(nil, e.Value, 0), '\n')
	case s.mode != modeSingle:
		e.Value = append(e.Value, '\n')
	}
	_, err = s.out.Write(e.Value)
	return err
}

func (s *session) ttl(c *call) error {
	e, err := s.lookUpEntry(c.args[0])
	if err != nil {
		return err
	}
	var result struct { // both are null for a key that never expires
		Seconds *float64   `json:"seconds"`
		Expires *time.Time `json:"expires"`
	}
	text := "no expiry"
	if !e.Expires.IsZero() {
		left := max(time.Until(e.Expires).Truncate(time.Millisecond), time.Millisecond)
		result.Seconds, result.Expires = new(left.Seconds()), new(e.Expires.UTC())
		if left > time.Minute {
			left = left.Round(time.Second)
		}
		text = left.String()
	}
	return report(s, result, func() { s.printf("%s\n", text) })
}

func (s *session) acknowledgeWrite(err error) error {
	if s.store.batch != nil {
		return s.acknowledge(err, "queued")
	}
	return s.acknowledge(err, "OK")
}
