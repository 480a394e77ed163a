package main

import (
	"context"
	"errors"
	"iter"

	"github.com/siftkv/sift"
)

// A batch gathers the writes between begin and commit. They also go to a transaction
// that never commits, so that reads see them even before the store exists.
type batch struct {
	writes  sift.Batch
	view    *sift.Txn
	release func()
}

var errPreviewOver = errors.New("the batch has ended")

// newBatch suspends an Update, whose transaction otherwise ends with one function call.
func newBatch(db *sift.DB) (*batch, error) {
	var err error
	next, release := iter.Pull(func(suspend func(*sift.Txn) bool) {
		err = db.Update(context.Background(), func(txn *sift.Txn) error {
			suspend(txn)
			return errPreviewOver
		})
	})
	view, ok := next()
	if !ok {
		return nil, err
	}
	return &batch{view: view, release: release}, nil
}

func (s *store) dropBatch() {
	if s.batch != nil {
		s.batch.release()
		s.batch = nil
	}
}

func (s *session) begin(*call) error {
	if s.mode == modeSingle {
		return usagef("a batch takes several commands, so begin works in the shell or a script")
	}
	db, err := s.store.open(toChange)
	if err != nil {
		return err
	}
	s.store.batch, err = newBatch(db)
	return s.acknowledge(err, "batch started; end it with commit or rollback")
}

// endBatch closes the open batch and returns its writes.
func (s *session) endBatch() (*sift.Batch, error) {
	b := s.store.batch
	if b == nil {
		return nil, usagef("no batch is open; begin starts one")
	}
	s.store.dropBatch()
	return &b.writes, nil
}

func (s *session) commit(*call) error {
	writes, err := s.endBatch()
	if err != nil {
		return err
	}
	if writes.Len() > 0 {
		err = s.store.apply(toCreate, writes)
	}
	return s.acknowledge(err, "committed "+counted(writes.Len(), "write"))
}

func (s *session) rollback(*call) error {
	writes, err := s.endBatch()
	if err != nil {
		return err
	}
	return s.acknowledge(nil, "dropped "+counted(writes.Len(), "write"))
}
