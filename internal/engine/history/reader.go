// Package history reads a store's commits back from its logs, live and kept. It reads files and
// nothing else, so it works the same in the writer's process and beside it, and a slow reader
// holds nobody up.
package history

import (
	"errors"
	"fmt"
	"slices"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/wal"
)

// ErrGone reports that the commits after a position cannot be had.
var ErrGone = errors.New("sift: history is gone")

// WithState calls use with the manifest's state, and again if a writer may have disturbed it.
type WithState func(use func(manifest.State) error) error

// Fixed is the WithState of one state.
func Fixed(state manifest.State) WithState {
	return func(use func(manifest.State) error) error { return use(state) }
}

// Reader reads commits in order. It belongs to one goroutine.
type Reader struct {
	Dir  vfs.Dir
	Keys *base.Keys
	// At is the last commit that was read. Mark is how far Log has been read.
	At   base.Position
	Log  manifest.Log
	Mark wal.Mark

	state  manifest.State // as of the last seek
	newest bool           // no log after Log had a record then
	tail   *wal.Tail
}

// Read passes yield the commits after At, until that returns false. It stops after the given commit,
// which must have been made, or for 0 at the end of the logs. A payload is lent.
func (r *Reader) Read(withState WithState, through base.Commit, yield func(wal.Record) bool) error {
	if r.tail != nil {
		r.tail.Forget()
	}
	for r.newest = false; through == 0 || r.At.Commit < through; {
		record, ok, err := r.next()
		if !ok && err == nil && (through > 0 || !r.newest) {
			err = withState(func(state manifest.State) (err error) {
				record, ok, err = r.advance(state, through)
				return err
			})
		}
		if err != nil || !ok || !yield(record) {
			return err
		}
	}
	return nil
}

// Values returns the large values of the log that had the last commit.
func (r *Reader) Values() *wal.Values { return r.tail.Values() }

func (r *Reader) gone(why string) error {
	return fmt.Errorf("%w: position %v %s", ErrGone, r.At, why)
}

// seek opens the log that holds the next commit, or else the one that was written last. If a writer
// has removed it since the state was read, the error is ErrCorrupt.
func (r *Reader) seek(state manifest.State) error {
	next := r.At.Commit + 1
	switch {
	case next <= state.Flushed && (len(state.History) == 0 || next < state.History[0].First):
		return r.gone("is older than what the store has kept")
	case !state.Holds(r.At):
		return r.gone("is another store's, or a power cut or a restore has undone it")
	}
	log, err := r.choose(&state, next)
	if err != nil {
		return err
	}
	// Even the same log is opened again, since a file in memory shows only what it held at first.
	tail, err := files.OpenTail(r.Dir, r.Keys, log)
	if err != nil {
		return err
	}
	if r.Close(); log != r.Log {
		r.Log, r.Mark = log, wal.Mark{}
	}
	r.state, r.tail, tail.Mark = state, tail, r.Mark
	return nil
}

// choose returns the last log that starts at or before a commit. An earlier one may have a record
// with that number too, beyond the point where a crash tore it.
func (r *Reader) choose(state *manifest.State, commit base.Commit) (manifest.Log, error) {
	r.newest = commit > state.Flushed
	for _, kept := range slices.Backward(state.History) {
		if commit <= state.Flushed && kept.First <= commit {
			return kept.Log, nil
		}
	}
	for _, log := range slices.Backward(state.Logs[1:]) {
		tail, err := files.OpenTail(r.Dir, r.Keys, log)
		if err != nil {
			return log, err
		}
		first, err := tail.First(commit)
		if tail.Close(); err != nil || first != 0 && first <= commit {
			return log, err
		}
		r.newest = r.newest && first == 0
	}
	return state.Logs[0], nil
}

// next returns the next commit, if the open log has it. The payload is good until the
// next call.
func (r *Reader) next() (wal.Record, bool, error) {
	if r.tail == nil {
		return wal.Record{}, false, nil
	}
	record, ok, err := r.tail.Next(r.At.Commit + 1)
	switch r.Mark = r.tail.Mark; {
	case errors.Is(err, wal.ErrTakenBack):
		return record, false, r.gone("has been undone, because the disk was full")
	case !ok:
		return record, false, err
	case len(record.Payload) == 0 || !batch.Valid(record.Payload):
		return record, false, base.Corrupt(r.tail.Path, 0, fmt.Sprintf("record %d is malformed", record.Number))
	}
	r.At = r.state.At(record.Number)
	return record, true, nil
}

// advance moves on to the log that has the next commit, if need be, and is then next. known is a commit
// that has been made, so that a missing one can be told from one that is yet to come.
func (r *Reader) advance(state manifest.State, known base.Commit) (wal.Record, bool, error) {
	if err := r.seek(state); err != nil {
		return wal.Record{}, false, err
	}
	record, ok, err := r.next()
	if !ok && err == nil && r.At.Commit < max(known, state.Flushed) {
		err = base.Corrupt(r.tail.Path, 0, fmt.Sprintf("record %d is missing or damaged", r.At.Commit+1))
	}
	return record, ok, err
}

// Start checks that the store has come as far as At.
func (r *Reader) Start(state manifest.State) error {
	if at := r.At; at.Commit > state.Flushed && state.Holds(at) {
		r.At, r.Mark = state.At(at.Commit-1), wal.Mark{}
		_, ok, err := r.advance(state, 0)
		if r.At = at; !ok && err == nil {
			return r.gone("is ahead of the store, as after a power cut or a restore")
		}
		return err
	}
	return r.seek(state)
}

// Close lets go of the log, until the next Read.
func (r *Reader) Close() {
	if r.tail != nil {
		r.tail.Close()
		r.tail = nil
	}
}
