// Package engine opens a store's directory, whatever a crash left in it, and wires its parts
// together: files, read, write and upkeep, each of which imports only those before it.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cache"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/internal/engine/read"
	"github.com/siftkv/sift/memtable"
	"github.com/siftkv/sift/wal"
)

// Env is a store's surroundings, which tests and benchmarks replace. A zero field means the default.
type Env struct {
	FS          vfs.FS
	ClockSkew   func() time.Duration // how wrong the wall clock is
	EvenFilters bool                 // every table gets the same bits a key
	TableBytes  int64                // the smallest target size of a table
}

// EnvOption carries an Env in the public options. Embedded under a private name, it shows in no
// documentation, and only code in this module can make its argument.
type EnvOption struct{ env *Env }

// SetEnv sets the surroundings.
func (o *EnvOption) SetEnv(env Env) { o.env = &env }

// EnvOf returns the surroundings, with FS filled in.
func EnvOf(o EnvOption) Env {
	env := *cmp.Or(o.env, new(Env))
	env.FS = cmp.Or(env.FS, vfs.OS)
	return env
}

// Config says which store to open, and how.
type Config struct {
	Env
	Path                string
	ReadOnly, MustExist bool
	Keys                *base.Keys
	MemtableBytes       int64
	MemoryBytes         int64
	Pool                *Pool // if not nil, its budget applies
	NoCache             bool
	Logger              *slog.Logger
	// Settings applies the caller's options to those that the store remembers.
	Settings func(base.Settings) base.Settings
}

// Store is an open store.
type Store struct {
	Dir    vfs.Dir
	Keys   *base.Keys // nil in a plain store
	Cache  *cache.Cache
	Tables *files.Tables
	Views  *read.Views
	Logger *slog.Logger
	// Opened is what Open found, with the settings and the lineage that hold from then on.
	Opened manifest.Summary
	// Replayed is where the logs ended.
	Replayed wal.End
	// ReservedBytes is the size of the reserve when a read-only store was opened.
	ReservedBytes int64
	// Writer is nil in a read-only store.
	Writer *Writer

	follower *follower       // nil unless the store is read-only
	open     context.Context // ends with Close
	stop     context.CancelFunc
}

// Open checks everything before it changes anything.
func Open(c Config) (*Store, error) {
	dir, err := c.FS.OpenDir(c.Path)
	if errors.Is(err, fs.ErrNotExist) && !c.ReadOnly && !c.MustExist {
		if err = vfs.MakeDir(c.FS, c.Path, fs.ModePerm); err == nil {
			dir, err = c.FS.OpenDir(c.Path)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("sift: no store can be read at %s: %w", c.Path, err)
	}
	s := &Store{Dir: dir, Keys: c.Keys, Logger: c.Logger}
	if c.Pool == nil {
		s.Cache = cache.New(c.MemoryBytes)
	} else {
		s.Cache = c.Pool.cache.Share()
	}
	s.Cache.NoData = c.NoCache
	s.Tables = files.NewTables(dir, c.Keys, s.Cache)
	open := s.openForWriting
	if c.ReadOnly {
		open = s.openForReading
	}
	if err := open(c); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	s.open, s.stop = context.WithCancel(context.Background())
	s.Views.Logger = c.Logger
	if end := s.Replayed; end.DroppedBytes > 0 {
		c.Logger.Warn("sift: dropped the end of the log, which a crash tore or which is damaged", "file", end.Path, "bytes", end.DroppedBytes)
	}
	return s, nil
}

// loaded is a store's contents, with the commits that only the logs have in a memtable.
type loaded struct {
	files.Contents
	logs     files.Logs
	memtable *memtable.Memtable
}

func (s *Store) load(l *files.Listing) (found loaded, err error) {
	found.Contents, err = l.Load(s.Tables, func(state manifest.State, logs files.Logs) func(wal.Record) {
		var bytes int64
		for _, log := range logs {
			bytes += log.Size()
		}
		found.logs, found.memtable = logs, memtable.New(bytes, state.Flushed)
		return func(r wal.Record) { found.memtable.Apply(r.Number, r.Payload, nil) }
	})
	return found, err
}

func (s *Store) openForReading(c Config) error {
	var found loaded
	err := files.UntilStable(s.Dir, func(l *files.Listing) (err error) {
		found, err = s.load(l)
		return err
	})
	if err != nil {
		return err
	}
	if found.DroppedBytes > 0 && (hasWriter(c) || !s.logsStillEndAt(found)) {
		found.DroppedBytes, found.Path = 0, "" // It was a write in progress.
	}
	s.Opened, s.Replayed, s.ReservedBytes = found.Summary, found.End, files.ReservedBytes(s.Dir)
	s.Views = read.New(found.memtable.Clone(), found.Tree, base.NewClock(c.ClockSkew))
	s.Views.SetBudget(s.Cache)
	s.follower = &follower{manifest: files.Watcher{Dir: s.Dir, Keys: s.Keys}, shown: found.State}
	s.follower.start(s, found)
	return nil
}

// hasWriter holds a shared lock for a moment, if it can.
func hasWriter(c Config) bool {
	dir, err := c.FS.OpenDir(c.Path)
	if err != nil {
		return false
	}
	defer dir.Close()
	return errors.Is(dir.LockShared(), vfs.ErrLocked)
}

func (s *Store) logsStillEndAt(found loaded) bool {
	logs, err := files.ReadLogs(s.Dir, s.Keys, found.State, nil)
	if err != nil {
		return false
	}
	end, err := logs.Replay(found.Flushed, nil)
	return err == nil && end == found.End
}

// lock takes the directory, and returns what it then holds and the access of its files.
func (s *Store) lock(c Config) (l *files.Listing, access vfs.Access, err error) {
	// Look before locking, so that a wrong directory does not get a lock file.
	if l, err = files.List(s.Dir); err == nil {
		err = l.CheckOpenable(!c.MustExist)
	}
	if err != nil {
		return nil, access, err
	}
	if _, err := s.Dir.Access(vfs.LockName); err != nil { // Nor does a wrong key make one.
		if err := l.Unlock(s.Keys.Clone()); errors.Is(err, base.ErrKey) && !l.NoStore() {
			return nil, access, err
		}
	}
	access = files.Usable(l.Access().File)
	err = s.Dir.Lock(access)
	// A reader in hasWriter must not keep a writer out.
	for wait := time.Millisecond; errors.Is(err, vfs.ErrLocked) && wait < time.Second/2 && !hasWriter(c); wait *= 2 {
		time.Sleep(wait)
		err = s.Dir.Lock(access)
	}
	if err == nil {
		l, err = files.List(s.Dir)
	}
	if err == nil {
		err = l.CheckOpenable(!c.MustExist)
	}
	return l, access, err
}

func (s *Store) openForWriting(c Config) error {
	l, access, err := s.lock(c)
	if err != nil {
		return err
	}
	found := loaded{memtable: memtable.New(0, 0)}
	if l.NoStore() {
		// Whoever made the directory, or any above it, may not have made its name durable.
		found.Settings, err = base.DefaultSettings, vfs.MakeDir(c.FS, c.Path, fs.ModePerm)
		found.Tree, _ = s.Tables.NewTree(nil) // It opens nothing.
	} else if err = vfs.SyncName(c.FS, c.Path); err == nil { // The same goes for a copy of a store.
		found, err = s.load(l)
	}
	if err != nil {
		return err
	}
	found.Settings = c.Settings(found.Settings)
	found.Fork(found.Last)
	s.Opened, s.Replayed = found.Summary, found.End
	s.Views = read.New(found.memtable, found.Tree.Retain(), base.NewClock(c.ClockSkew))
	policy := compaction.Policy{
		Settings: found.Settings, TableBytes: cmp.Or(c.TableBytes, compaction.TableBytesFor(c.MemtableBytes)), EvenFilters: c.EvenFilters,
	}
	dir := files.NewDirectory(s.Dir, s.Keys, s.Views.Clock, max(found.NextFile, l.NextFile()), access)
	dir.KeepsLogs = found.Settings.HistoryBytes > 0
	s.Writer, err = newWriter(c, s, dir, l, found, policy)
	return err
}

// Close makes every write durable, and lets go of the directory and of every file that no reader holds.
func (s *Store) Close() (err error) {
	s.stop()
	s.Views.Stop()
	if s.follower != nil {
		s.follower.refreshing.Lock()
		defer s.follower.refreshing.Unlock()
	}
	if s.Writer != nil {
		err = s.Writer.close()
	}
	s.Views.Close()
	return errors.Join(err, s.Dir.Close())
}
