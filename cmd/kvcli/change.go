package main

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/userinput"
)

// lookUpToChange takes the lock before it reads, so that no other process writes in between.
func (s *session) lookUpToChange(key string) (sift.Entry, error) {
	if _, err := s.store.open(toChange); err != nil {
		return sift.Entry{}, err
	}
	return s.lookUpEntry(key)
}

func (s *session) putEntry(e sift.Entry) error {
	return s.store.write(toCreate, func(b *sift.Batch) { b.PutEntry(e) })
}

func (s *session) add(c *call) error {
	key := []byte(c.args[0])
	delta, err := strconv.ParseInt(c.args[1], 10, 64)
	if err != nil {
		return usagef("%s: want a whole number that fits 64 bits", brief([]byte(c.args[1])))
	}
	if err := checkEntry(len(key), 0); err != nil {
		return usageError{err}
	}
	var result struct {
		Sum int64 `json:"sum"`
	}
	if result.Sum, err = s.store.add(key, delta); err != nil {
		return fmt.Errorf("%s: %w", brief(key), err)
	}
	return report(s, result, func() { s.printf("%d\n", result.Sum) })
}

// add syncs at once outside a batch, since a sum that has been printed may be used as an id.
func (s *store) add(key []byte, delta int64) (int64, error) {
	if s.batch == nil {
		db, err := s.open(toCreate)
		if err != nil {
			return 0, err
		}
		return db.Add(key, delta)
	}
	sum, err := s.batch.view.Add(key, delta)
	if err != nil {
		return 0, err
	}
	e, err := s.batch.view.GetEntry(key)
	if err == nil {
		s.batch.writes.PutEntry(e)
	}
	return sum, err
}

func (s *session) expire(c *call) error {
	var expires time.Time
	if c.args[1] != "never" {
		ttl, err := userinput.Duration(c.args[1])
		if err != nil {
			return usagef("%s: %w, or never", brief([]byte(c.args[1])), err)
		}
		expires = time.Now().Add(ttl)
	}
	e, err := s.lookUpToChange(c.args[0])
	if err != nil {
		return err
	}
	e.Expires = expires
	return s.acknowledgeWrite(s.putEntry(e))
}

func (s *session) rename(c *call) error {
	e, err := s.lookUpToChange(c.args[0])
	if err != nil {
		return err
	}
	old := e.Key
	e.Key = []byte(c.args[1])
	switch _, err := s.lookUpEntry(c.args[1]); {
	case err == nil && !c.force && !bytes.Equal(e.Key, old):
		return fmt.Errorf("%s exists; --force replaces it", brief(e.Key))
	case err != nil && !errors.Is(err, sift.ErrNotFound):
		return err
	}
	return s.acknowledgeWrite(s.store.write(toChange, func(b *sift.Batch) {
		b.Delete(old)
		b.PutEntry(e)
	}))
}
