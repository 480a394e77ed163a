package engine

import (
	"errors"
	"slices"
	"sync"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/internal/engine/history"
	"github.com/siftkv/sift/internal/engine/read"
	"github.com/siftkv/sift/memtable"
	"github.com/siftkv/sift/wal"
)

// follower is what a read-only store needs to go on from where it stopped.
type follower struct {
	refreshing sync.Mutex // held across I/O
	manifest   files.Watcher
	logs       history.Reader
	memtable   *memtable.Memtable // holds what logs has read; readers get clones
	withValues compaction.FileSet // the logs that its handles lead to, since the start

	mu    sync.Mutex     // never held across I/O
	shown manifest.State // that of the current view; changed under both locks
}

func (f *follower) start(s *Store, found loaded) {
	f.memtable, f.withValues = found.memtable, compaction.FileSet{}
	f.logs = history.Reader{Dir: s.Dir, Keys: s.Keys, At: found.At(found.Last), Log: found.Logs[found.File], Mark: found.Mark}
}

// Refresh makes a read-only store show all that its files now hold. After an error it shows what it did.
// A writer's store is always up to date.
func (s *Store) Refresh() error {
	f := s.follower
	if f == nil {
		return nil
	}
	f.refreshing.Lock()
	defer f.refreshing.Unlock()
	if s.open.Err() != nil {
		return base.ErrClosed
	}
	return f.manifest.WithState(func(state manifest.State) error {
		if state.Flushed == f.shown.Flushed && state.Lineage == f.shown.Lineage {
			if err := s.readOn(state); !errors.Is(err, history.ErrGone) {
				return err
			}
		}
		// Only what the flush has left in the logs is read again, so no commit is read more than twice.
		l, err := files.List(s.Dir)
		if err != nil {
			return err
		}
		found, err := s.load(l)
		if err == nil {
			f.start(s, found)
			s.show(found.State, found.Tree)
		}
		return err
	})
}

// readOn adds the new commits to the memtable.
func (s *Store) readOn(state manifest.State) error {
	f := s.follower
	defer f.logs.Close() // Or it would keep the log's space once the writer is done with it.
	current := s.Views.Current()
	tree := current.Tree.Retain()
	if !slices.Equal(state.Tables, f.shown.Tables) || !slices.Equal(state.Logs, f.shown.Logs) {
		next, err := s.Tables.OpenState(&state)
		if tree.Release(); err != nil {
			return err
		}
		tree = next
	}
	err := f.catchUp(state, tree)
	if err == nil && (tree != current.Tree || current.Memtables[0].Commit() != f.logs.At.Commit) {
		s.show(state, tree)
	} else {
		tree.Release()
	}
	return err
}

func (f *follower) catchUp(state manifest.State, tree *files.Tree) error {
	err := f.logs.Read(history.Fixed(state), 0, func(record wal.Record) bool {
		if f.memtable.Apply(record.Number, record.Payload, nil); record.HasValues {
			f.withValues[f.logs.Log.File] = true
		}
		return true
	})
	if err != nil {
		return err
	}
	for log := range f.withValues {
		if err := tree.Values.OpenLog(log); err != nil {
			return err
		}
	}
	return nil
}

// show takes over a reference to the state's tree.
func (s *Store) show(state manifest.State, tree *files.Tree) {
	defer tree.Release()
	f := s.follower
	clone := f.memtable.Clone()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.shown = state
	s.Views.SetFlushed(tree, clone)
}

// Snapshot returns a reader of the store as it is now, with the summary that names its commits.
func (s *Store) Snapshot() (*read.Reader, manifest.Summary, error) {
	summary := &s.Opened
	if f := s.follower; f != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		summary = &f.shown.Summary
	}
	r, err := s.Views.Snapshot()
	return r, *summary, err
}

// Settings returns the options that the store remembers, and the size of its history.
func (s *Store) Settings() (_ base.Settings, historyBytes int64) {
	f := s.follower
	if f == nil {
		return s.Opened.Settings, s.Writer.Catalog.HistoryBytes()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.shown.Settings, f.shown.History.Bytes()
}
