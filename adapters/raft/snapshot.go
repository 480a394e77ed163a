package siftraft

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/siftkv/sift"
)

// Snapshot pins the state, for raft to stream while later commands apply. Raft calls it.
func (f *FSM) Snapshot() (raft.FSMSnapshot, error) {
	f.turn.Lock()
	defer f.turn.Unlock()
	if f.failure != nil {
		return nil, f.failure
	}
	if f.offered < f.applied {
		// Raft is still replaying, and would label this state with too early an index.
		return nil, raft.ErrNothingNewToSnapshot
	}
	view, err := f.db.NewSnapshot()
	if err != nil {
		return nil, err
	}
	return pinnedState{view, f.db, f.generations, f.applied}, nil
}

type pinnedState struct {
	view        *sift.Snapshot
	db          *sift.DB
	generations *generations
	applied     uint64
}

func (p pinnedState) Persist(sink raft.SnapshotSink) error {
	_, err := p.view.WriteTo(sink)
	if err == nil {
		// Or a power cut could leave the snapshot as the only copy of its last commands.
		err = p.db.Sync()
	}
	if err == nil {
		err = p.generations.noteSnapshot(sink.ID(), p.applied)
	}
	if err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (p pinnedState) Release() { p.view.Close() }

// Restore replaces the state with a snapshot's. Raft calls it, and closes the stream.
// The old state serves reads until the new one is whole on disk, and a crash or a
// damaged stream leaves one or the other.
func (f *FSM) Restore(stream io.ReadCloser) error {
	f.turn.Lock()
	defer f.turn.Unlock()
	var start streamStart
	newest, err := f.newestSnapshot()
	if err == nil {
		err = f.replaceState(io.TeeReader(stream, &start), newest)
	}
	if err != nil {
		return fmt.Errorf("siftraft: restore: %w", err)
	}
	// Raft does not say which snapshot this was, and falls back on older ones.
	if newest != nil && f.applied < newest.Index && f.startsWith(newest.ID, start) {
		_ = f.generations.noteSnapshot(newest.ID, f.applied) // Without it, the next open restores again.
	}
	return nil
}

// streamStart keeps the first bytes written to it. They hold the stream's random identity.
type streamStart []byte

func (s *streamStart) Write(p []byte) (int, error) {
	const keptBytes = 256
	*s = append(*s, p[:min(len(p), keptBytes-len(*s))]...)
	return len(p), nil
}

func (f *FSM) startsWith(id string, start []byte) bool {
	_, stream, err := f.snapshots.Open(id)
	if err != nil {
		return false
	}
	defer stream.Close()
	stored, err := io.ReadAll(io.LimitReader(stream, int64(len(start))))
	return err == nil && bytes.Equal(stored, start)
}

// newestSnapshot returns nil if there is none.
func (f *FSM) newestSnapshot() (*raft.SnapshotMeta, error) {
	all, err := f.snapshots.List()
	if err != nil || len(all) == 0 {
		return nil, err
	}
	return all[0], nil
}

// catchUp brings a newly opened state up to the newest snapshot, since raft replays
// only what follows that. The state is behind if a crash interrupted a restore.
// Otherwise the snapshot is not read, so damage to it does not matter.
func (f *FSM) catchUp() (err error) {
	if f.applied, err = readNumber(f.db, appliedKey); err != nil {
		return err
	}
	newest, err := f.newestSnapshot()
	if err != nil {
		return err
	}
	var needed uint64
	if newest != nil {
		f.offered = newest.Index
		if needed, err = f.generations.lastCommand(newest); err != nil {
			return err
		}
	}
	if f.applied >= needed {
		return f.generations.removeOthers()
	}
	_, stream, err := f.snapshots.Open(newest.ID)
	if err == nil {
		defer stream.Close()
		err = f.replaceState(stream, newest)
	}
	if err != nil {
		return fmt.Errorf("siftraft: the state ends at entry %d and needs snapshot %s: %w", f.applied, newest.ID, err)
	}
	return f.generations.noteSnapshot(newest.ID, f.applied)
}

func (f *FSM) replaceState(stream io.Reader, newest *raft.SnapshotMeta) error {
	next, err := f.generations.restoreNext(stream)
	if err != nil {
		return err
	}
	applied, err := adoptIndex(next, newest)
	if err == nil {
		err = f.generations.advance()
	}
	if err != nil {
		return errors.Join(err, next.Close())
	}

	f.swap.Lock()
	replaced := f.db
	f.db, f.offered = next, applied
	f.setStatus(applied, nil)
	f.swap.Unlock()

	// The restore has happened, so raft must not hear that it failed. Whatever cannot be
	// removed now is tried again, and reported, by the next restore or open.
	_ = replaced.Close()
	_ = f.generations.removeOthers()
	return nil
}

// adoptIndex returns the applied index of a restored store. A backup from another
// cluster may bring a higher one than this cluster's log has reached, which would hide
// new commands, so it is lowered to the index under which raft filed the snapshot.
func adoptIndex(db *sift.DB, newest *raft.SnapshotMeta) (uint64, error) {
	applied, err := readNumber(db, appliedKey)
	if err != nil || newest == nil || applied <= newest.Index {
		return applied, err
	}
	if err := db.Put(appliedKey, encodeNumber(newest.Index)); err != nil {
		return 0, err
	}
	return newest.Index, db.Sync()
}
