package siftraft

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/siftkv/sift"
)

// ErrRejected is what an [ApplyFunc] wraps to refuse a command.
var ErrRejected = errors.New("siftraft: command rejected")

// appliedKey holds the index of the last command that the store reflects.
var appliedKey = []byte{}

// ApplyFunc carries out a committed command, and returns the response for raft's
// ApplyFuture. It must do the same on every node: set an expiry from the entry, with
// PutEntry and not PutTTL, and let no write depend on whether a key has expired yet.
// It must not call the FSM's methods, and may run again as in [sift.DB.Update].
//
// An error undoes its writes and becomes the response. [ErrRejected] and
// [sift.ErrInvalid] reject that command alone. Any other error, such as a disk's, may
// have struck only this node, and so stops the FSM: see [FSM.Err].
type ApplyFunc func(txn *sift.Txn, entry *raft.Log) (response any, err error)

// FSM is a [raft.FSM] over a sift store. A command's writes and its index commit
// together, so each command takes effect once, however often raft replays it.
//
// The index is kept under the empty key, and a command that puts that key is rejected.
type FSM struct {
	apply     ApplyFunc
	snapshots raft.SnapshotStore

	// Raft's calls and Close hold turn; readers do not.
	turn        sync.Mutex
	generations *generations
	offered     uint64 // how far raft has come, which trails applied during a replay

	swap sync.RWMutex // held for writing, with turn, to replace db
	db   *sift.DB

	status  sync.Mutex // held, with turn, to change these two
	applied uint64
	failure error
}

var _ raft.FSM = (*FSM)(nil)

// OpenFSM opens or creates a state machine in dir, which it owns. Give it the same
// snapshot store as raft: if a crash left the state behind the newest snapshot, OpenFSM
// restores that. It is therefore safe to set raft's NoSnapshotRestoreOnStart, with which
// a restart need not copy the data.
//
// Commands are not synced, whatever opts says, since raft's log already holds them.
// ReadOnly and InMemory are invalid. A Key encrypts the snapshots too, so all nodes need the same one.
func OpenFSM(dir string, opts sift.Options, snapshots raft.SnapshotStore, apply ApplyFunc) (*FSM, error) {
	if opts.ReadOnly || opts.InMemory || snapshots == nil || apply == nil {
		return nil, fmt.Errorf("siftraft: an FSM needs a writable directory, a snapshot store and an ApplyFunc: %w", sift.ErrInvalid)
	}
	opts.NoSync, opts.Key = true, bytes.Clone(opts.Key) // Each restore needs the key again.
	generations, err := openGenerations(dir, opts)
	if err != nil {
		return nil, err
	}
	db, err := generations.openCurrent()
	if err != nil {
		return nil, errors.Join(err, generations.close())
	}
	f := &FSM{apply: apply, snapshots: snapshots, generations: generations, db: db}
	if err := f.catchUp(); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Apply runs the ApplyFunc for a command. Raft calls it. It returns nil for a command
// that the store already reflects.
func (f *FSM) Apply(entry *raft.Log) any {
	f.turn.Lock()
	defer f.turn.Unlock()
	if f.failure != nil {
		return f.failure
	}
	f.offered = entry.Index
	if entry.Index <= f.applied {
		return nil
	}
	response, err := f.commit(entry)
	if errors.Is(err, ErrRejected) || errors.Is(err, sift.ErrInvalid) {
		response, err = err, f.db.Put(appliedKey, encodeNumber(entry.Index))
	}
	if err != nil {
		f.setStatus(f.applied, fmt.Errorf("siftraft: stopped at entry %d: %w", entry.Index, err))
		return f.failure
	}
	f.setStatus(entry.Index, nil)
	return response
}

func (f *FSM) commit(entry *raft.Log) (response any, err error) {
	err = f.db.Update(context.Background(), func(txn *sift.Txn) error {
		// This hides the index from the command, and shows whether it put that key.
		if err := txn.Delete(appliedKey); err != nil {
			return err
		}
		if response, err = f.apply(txn, entry); err != nil {
			return err
		}
		switch taken, err := txn.Has(appliedKey); {
		case err != nil:
			return err
		case taken:
			return fmt.Errorf("%w: the empty key is reserved", ErrRejected)
		}
		return txn.Put(appliedKey, encodeNumber(entry.Index))
	})
	return response, err
}

func (f *FSM) setStatus(applied uint64, failure error) {
	f.status.Lock()
	defer f.status.Unlock()
	f.applied, f.failure = applied, failure
}

// AppliedIndex returns the index of the last command that the state reflects.
func (f *FSM) AppliedIndex() uint64 {
	f.status.Lock()
	defer f.status.Unlock()
	return f.applied
}

// Err returns what stopped the FSM, or nil. A stopped FSM answers commands, reads and
// snapshots with that error. Shut the node down; on restart it resumes at that command.
func (f *FSM) Err() error {
	f.status.Lock()
	defer f.status.Unlock()
	return f.failure
}

// View calls fn with this node's state, which may trail the cluster's; on the leader,
// a raft Barrier first makes the read linearizable. The view also holds the empty key,
// so a scan of all data starts at "\x00". A restore waits for fn, which must not call
// View, Stats or Close.
func (f *FSM) View(fn func(*sift.Snapshot) error) error {
	f.swap.RLock()
	defer f.swap.RUnlock()
	if err := f.Err(); err != nil {
		return err
	}
	view, err := f.db.NewSnapshot()
	if err != nil {
		return err
	}
	defer view.Close()
	return fn(view)
}

// Stats returns the underlying store's statistics. A restore resets its counters.
func (f *FSM) Stats() sift.Stats {
	f.swap.RLock()
	defer f.swap.RUnlock()
	return f.db.Stats()
}

// Close closes the state machine. Shut raft down first.
func (f *FSM) Close() error {
	f.turn.Lock()
	defer f.turn.Unlock()
	return errors.Join(f.db.Close(), f.generations.close())
}
