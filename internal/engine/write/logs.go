package write

import (
	"errors"
	"slices"
	"sync"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/wal"
)

// Logs owns a store's write-ahead logs, from their making to their discarding. The manifest names
// a log for each memtable and then a spare, so that changing memtables costs a writer no I/O.
//
// All its methods are for whoever has the pipeline's turn, except that a flush may call Retire.
type Logs struct {
	dir  *files.Directory
	keys *base.Keys // for new logs; during a rekey, not yet the directory's

	current  *log // nil until a manifest names one that can be written
	unsynced *log // the one before, if it has records that no sync covers
	dirty    bool // the same of the current one

	mu    sync.Mutex // never held across I/O
	named []*log     // oldest first
}

type log struct {
	manifest.Log
	empty bool

	mu     sync.Mutex  // a writer may sync the log while a sweep closes it
	file   *files.File // nil once closed, and if an earlier writer left it
	writer *wal.Writer
}

// NewLogs takes over the logs that the manifest names, which it never adds to. contents is theirs.
func NewLogs(dir *files.Directory, named []manifest.Log, contents files.Logs) *Logs {
	ls := &Logs{dir: dir, keys: dir.Keys}
	for i, name := range named {
		ls.named = append(ls.named, &log{Log: name, empty: contents[i].Empty()})
	}
	return ls
}

// Writable reports whether there is a log to add to.
func (ls *Logs) Writable() bool { return ls.current != nil }

// Add queues a record for the next Flush or Sync.
func (ls *Logs) Add(r wal.Record) error {
	ls.dirty, ls.current.empty = true, false
	return ls.current.writer.Add(r)
}

// Flush makes the records survive a killed process.
func (ls *Logs) Flush() error { return ls.current.writer.Flush() }

// Sync makes every record durable.
func (ls *Logs) Sync() error {
	// The older log first: a record is of no use once one before it is lost.
	if ls.unsynced != nil {
		if err := ls.unsynced.sync(); err != nil {
			return err
		}
		ls.unsynced = nil
	}
	if !ls.dirty {
		return nil
	}
	err := ls.current.sync()
	ls.dirty = err != nil
	return err
}

// sync does nothing for a closed log, whose records are in tables already.
func (l *log) sync() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file == nil {
		return nil
	}
	if err := l.writer.Sync(); err != nil {
		return err
	}
	return l.file.Check()
}

func (l *log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	file := l.file
	if l.file = nil; file == nil {
		return nil
	}
	return file.Close()
}

// Advance moves on to the spare log. There is one only if the last Advance was followed by Retire.
func (ls *Logs) Advance() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.unsynced = nil; ls.dirty {
		ls.unsynced = ls.current
	}
	ls.current, ls.dirty = ls.named[len(ls.named)-1], false
}

// Install names the given logs in the manifest, in place of those that it did.
type Install func([]manifest.Log) error

// Retire replaces the logs before the current one with a new spare. install must put their
// records in tables with the same edit.
func (ls *Logs) Retire(install Install) error {
	named := ls.list()
	return ls.replace(named[len(named)-1:], 1, install)
}

// RetireAll is Retire for every log that has been used.
func (ls *Logs) RetireAll(install Install) error {
	named := ls.list()
	var unused []*log
	if last := len(named) - 1; ls.current != nil && named[last] != ls.current && named[last].file.Check() == nil {
		unused = named[last:]
	}
	return ls.restart(unused, 2-len(unused), install)
}

// Extend adds two logs after those that an earlier writer left, when there is no room to put
// their records in tables.
func (ls *Logs) Extend(install Install) error {
	kept := slices.DeleteFunc(ls.list(), func(l *log) bool { return l.empty })
	for _, l := range kept {
		// Later records will vouch for these, which so far are only known to be readable.
		if err := ls.dir.Rewrite(base.LogFile.Name(l.File)); err != nil {
			return err
		}
	}
	return ls.restart(kept, 2, install)
}

// Renew moves on to two logs under other keys. Those that have records stay, and must be synced.
// No flush may be in progress.
func (ls *Logs) Renew(keys *base.Keys, install Install) error {
	ls.keys = keys
	defer func() { ls.keys = ls.dir.Keys }()
	return ls.restart(slices.DeleteFunc(ls.list(), func(l *log) bool { return l.empty }), 2, install)
}

func (ls *Logs) restart(kept []*log, added int, install Install) error {
	err := ls.replace(kept, added, install)
	if named := ls.list(); err == nil {
		ls.current, ls.unsynced, ls.dirty = named[len(named)-2], nil, false
	}
	return err
}

func (ls *Logs) list() []*log {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return slices.Clone(ls.named)
}

func (ls *Logs) replace(kept []*log, added int, install Install) (err error) {
	next := slices.Clone(kept)
	for ; added > 0 && err == nil; added-- {
		var file *files.File
		if file, err = ls.dir.New(base.LogFile); err == nil {
			writer := wal.NewWriter(file, base.LogFile, ls.keys)
			next = append(next, &log{Log: manifest.Log{File: file.Num, Identity: writer.Identity}, empty: true, file: file, writer: writer})
			err = writer.Flush()
		}
	}
	// With all of them written first, the file system's journal is committed once.
	for _, l := range next[len(kept):] {
		if err == nil {
			err = l.writer.Sync()
		}
	}
	if err == nil {
		names := make([]manifest.Log, len(next))
		for i, l := range next {
			names[i] = l.Log
		}
		err = install(names)
	}
	unwanted := next
	if err == nil {
		ls.mu.Lock()
		unwanted, ls.named = ls.named, next
		ls.mu.Unlock()
	}
	for _, l := range unwanted {
		if !slices.Contains(kept, l) {
			ls.dir.Discard(base.LogFile.Name(l.File), l)
		}
	}
	return err
}

// Check returns an error if a log that can still be written has lost its name.
func (ls *Logs) Check() error {
	for _, l := range ls.list() {
		if l.file != nil {
			if err := l.file.Check(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close closes the logs without syncing them.
func (ls *Logs) Close() (err error) {
	for _, l := range ls.list() {
		err = errors.Join(err, l.Close())
	}
	return err
}
