package main

import (
	"errors"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/cmd/kvcli/internal/jsonl"
)

// A row is an entry that a walk lends to its visitor.
type row struct {
	key, value []byte
	valueBytes int
	expires    time.Time
}

func (r *row) record() jsonl.Record {
	return jsonl.Record{Key: r.key, Value: r.value, Expires: r.expires}
}

// A need says what a visitor reads. Large values are in files of their own, which a walk may spare.
type need bool

const (
	withoutValues need = false
	withValues    need = true
)

// errEnough ends a walk early, without a failure.
var errEnough = errors.New("enough")

// walk visits the entries that c's flags choose, and returns how many visits succeeded.
func (s *session) walk(c *call, label string, values need, visit func(*row) error) (n int64, err error) {
	keys, err := c.keyRange()
	if err != nil {
		return 0, err
	}
	reader, err := s.store.reader()
	if err != nil {
		return 0, err
	}
	progress := s.startProgress(label, 0, func(n int64) string { return counted(n, "key") })
	defer progress.stop()
	step := func(r *row) error {
		if c.match == nil || c.match.Match(r.key) {
			if err := visit(r); err != nil {
				return err
			}
			if n++; n == c.limit {
				return errEnough
			}
		}
		progress.add(1)
		return c.ctx.Err()
	}
	if values == withValues || c.reverse { // List goes only forward.
		err = eachEntry(reader, keys, c.reverse, step)
	} else {
		err = eachKey(reader, keys, step)
	}
	if errors.Is(err, errEnough) {
		err = nil
	}
	return n, err
}

func eachEntry(reader sift.Reader, keys sift.Range, reverse bool, visit func(*row) error) error {
	cursor, err := reader.NewCursor(keys)
	if err != nil {
		return err
	}
	defer cursor.Close()
	first, next := cursor.First, cursor.Next
	if reverse {
		first, next = cursor.Last, cursor.Prev
	}
	var r row
	for ok := first(); ok; ok = next() {
		r.key, r.value, r.expires = cursor.Key(), cursor.Value(), cursor.Expires()
		r.valueBytes = len(r.value)
		if err := visit(&r); err != nil {
			return err
		}
	}
	return cursor.Err()
}

func eachKey(reader sift.Reader, keys sift.Range, visit func(*row) error) error {
	var r row
	for info, err := range reader.List(keys) {
		if err != nil {
			return err
		}
		r.key, r.valueBytes, r.expires = info.Key, info.ValueBytes, info.Expires
		if err := visit(&r); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) countKeys(c *call) (int64, error) {
	c.reverse = false // The count is the same.
	return s.walk(c, "counting", withoutValues, func(*row) error { return nil })
}

func (s *session) count(c *call) error {
	n, err := s.countKeys(c)
	if err != nil {
		return err
	}
	return report(s, map[string]int64{"count": n}, func() { s.printf("%d\n", n) })
}
