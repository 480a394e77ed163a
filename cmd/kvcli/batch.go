package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/siftkv/sift"
)

// A batch gathers the writes between begin and commit. They also go to a transaction
// that never commits, so that reads see them even before the store exists.
type batch struct {
	writes sift.Batch
	view   *sift.Txn
}

func (s *store) dropBatch() {
	if s.batch != nil {
		s.batch.view.Rollback()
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
	view, err := db.Begin(context.Background())
	if err != nil {
		return err
	}
	s.store.batch = &batch{view: view}
	return s.acknowledge(nil, "batch started; end it with commit or rollback")
}

// failBatch follows a line of the shell that failed with err. The shell reads on, and the
// rest of a pasted batch must not be written without that line, or without its begin.
func (s *session) failBatch(line string, err error) error {
	if err == nil || s.batchFailed || errors.Is(err, errExit) {
		return err
	}
	var name string
	if typed := strings.Fields(strings.ToLower(line)); len(typed) > 0 {
		name = guessCommand(typed[0])
	}
	answered := errors.Is(err, sift.ErrNotFound) && (name == "get" || name == "ttl")
	if answered || s.store.batch == nil && name != "begin" {
		return err
	}
	s.store.dropBatch()
	s.batchFailed = true
	return fmt.Errorf("%w (the batch has failed; rollback ends it)", err)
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
	if s.batchFailed {
		s.batchFailed = false
		return usagef("nothing was committed, because a line of the batch failed")
	}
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
	if s.batchFailed {
		s.batchFailed = false
		return s.acknowledge(nil, "dropped the failed batch")
	}
	writes, err := s.endBatch()
	if err != nil {
		return err
	}
	return s.acknowledge(nil, "dropped "+counted(writes.Len(), "write"))
}
