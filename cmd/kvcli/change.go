package main

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/siftkv/sift"
)

// lookUpToChange takes the lock before it reads, so that no other process writes in between.
func (s *session) lookUpToChange(key string) (sift.Entry, error) {
	if _, err := s.store.open(toChange); err != nil {
		return sift.Entry{}, err
	}
	return s.lookUpEntry(key)
}

func (s *session) putEntry(e sift.Entry) error {
	return s.store.write(toCreate,
		func(b *sift.Batch) { b.PutEntry(e) },
		func(t *sift.Txn) error { return t.PutEntry(e) })
}

func (s *session) expire(c *call) error {
	var expires time.Time
	if c.args[1] != "never" {
		ttl, err := parseTTL(c.args[1])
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
	}, func(t *sift.Txn) error { return errors.Join(t.Delete(old), t.PutEntry(e)) }))
}
