package write

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/wal"
)

// Logs owns a store's write-ahead logs, from their making to their discarding. The manifest names
// a log for each memtable and then a spare, so that changing memtables costs a writer no I/O.
//
// All its methods are for whoever has the pipeline's turn, except that a flush may call Keep and Retire,
// and where they say otherwise.
type Logs struct {
	CompressValues bool
	// OpenLog lets readers follow handles into a log.
	OpenLog func(base.FileNum) error

	dir   *files.Directory
	named atomic.Pointer[[]*log] // oldest first

	current  *log   // nil until a manifest names one that can be written
	unsynced []*log // of the current one and the one before, those with records that no sync covers
	handle   []byte // the last one made

	beside       sync.Mutex // held across SyncBeside, so that those who wait for it share it
	syncedBeside base.Commit
}

type log struct {
	manifest.Log
	used   atomic.Bool // it has records
	values logValues

	mu      sync.Mutex  // a writer may sync the log while a sweep closes it
	file    *files.File // nil once closed, and if an earlier writer left it
	writer  *wal.Writer
	failure error // of a sync. The system tells only one caller, and the next would pass.
}

// NewLogs takes over the logs that the manifest names, which it never adds to. contents is theirs.
func NewLogs(dir *files.Directory, named []manifest.Log, contents files.Logs) *Logs {
	logs := make([]*log, len(named))
	for i, name := range named {
		logs[i] = &log{Log: name}
		logs[i].used.Store(!contents[i].Empty())
	}
	ls := &Logs{dir: dir}
	ls.named.Store(&logs)
	return ls
}

// Writable reports whether there is a log to add to.
func (ls *Logs) Writable() bool { return ls.current != nil }

// Add implements Log.
func (ls *Logs) Add(r wal.Record, anyLarge bool) (logged []byte, valueBytes int64, err error) {
	if r.Payload, valueBytes, err = ls.addValues(r, anyLarge); err != nil {
		return nil, 0, err
	}
	if !slices.Contains(ls.unsynced, ls.current) {
		ls.unsynced = append(ls.unsynced, ls.current)
		ls.current.used.Store(true)
	}
	return r.Payload, valueBytes, ls.current.writer.Add(r)
}

// Flush makes the records survive a killed process.
func (ls *Logs) Flush() error { return ls.current.writer.Flush() }

// Sync makes every record durable.
func (ls *Logs) Sync() error {
	// The older log first: a record is of no use once one before it is lost.
	for len(ls.unsynced) > 0 {
		if err := ls.unsynced[0].sync(); err != nil {
			return err
		}
		ls.unsynced = slices.Delete(ls.unsynced, 0, 1)
	}
	return nil
}

// SyncBeside makes a commit durable while writers go on, and returns the last one that now is. It
// needs no turn. last must return a commit that has been flushed to the log.
func (ls *Logs) SyncBeside(commit base.Commit, last func() base.Commit) (base.Commit, error) {
	ls.beside.Lock()
	defer ls.beside.Unlock()
	if ls.syncedBeside >= commit {
		return ls.syncedBeside, nil
	}
	covered := last()
	for _, l := range ls.used() {
		if err := l.use(func() error { return cmp.Or(l.file.SyncBeside(), l.file.Check()) }); err != nil {
			return 0, ls.dir.Health.Fail(err)
		}
	}
	ls.syncedBeside = covered
	return covered, nil
}

// use runs a sync. It does nothing for a closed log, whose records are in tables already.
func (l *log) use(sync func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file == nil || l.failure != nil {
		return l.failure
	}
	err := sync()
	if !errors.Is(err, wal.ErrNoRoom) {
		l.failure = err
	}
	return err
}

func (l *log) sync() error {
	return l.use(func() error {
		if err := l.writer.Sync(); err != nil {
			return err
		}
		return l.file.Check()
	})
}

// finish readies a retiring log to be kept as history: durable, and without the room that it reserved.
func (ls *Logs) finish(l *log) error {
	if l.writer == nil {
		err := ls.dir.Rewrite(base.LogFile.Name(l.File))
		if errors.Is(err, fs.ErrNotExist) {
			return nil // The catalog will notice.
		}
		return err
	}
	if err := l.use(func() error { return cmp.Or(l.file.Truncate(l.writer.Size()), l.file.Sync()) }); err != nil {
		return ls.dir.Health.Fail(err)
	}
	return nil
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
	named := ls.list()
	ls.unsynced = slices.DeleteFunc(ls.unsynced, func(l *log) bool { return l != ls.current })
	ls.current = named[len(named)-1]
}

// Install names the given logs in the manifest, in place of those that it did.
type Install func([]manifest.Log) error

// Retire replaces the logs before the current one with a new spare. install must put their
// records in tables with the same edit.
func (ls *Logs) Retire(install Install) error {
	named := ls.list()
	return ls.replace(named[len(named)-1:], 1, ls.dir.Keys, install)
}

// RetireAll is Retire for every log that has been used.
func (ls *Logs) RetireAll(install Install) error {
	named := ls.list()
	var unused []*log
	if last := len(named) - 1; ls.current != nil && named[last] != ls.current && named[last].file.Check() == nil {
		unused = named[last:]
	}
	return ls.restart(unused, 2-len(unused), ls.dir.Keys, install)
}

// Extend adds two logs after those that an earlier writer left, when there is no room to put
// their records in tables.
func (ls *Logs) Extend(install Install) error {
	for _, l := range ls.used() {
		// Later records will vouch for these, which so far are only known to be readable.
		if err := ls.dir.Rewrite(base.LogFile.Name(l.File)); err != nil {
			return err
		}
	}
	return ls.Renew(ls.dir.Keys, install)
}

// Renew moves on to two logs under the given keys. Those that have records stay, and must be synced.
// No flush may be in progress.
func (ls *Logs) Renew(keys *base.Keys, install Install) error {
	return ls.restart(ls.used(), 2, keys, install)
}

func (ls *Logs) restart(staying []*log, added int, keys *base.Keys, install Install) error {
	err := ls.replace(staying, added, keys, install)
	if named := ls.list(); err == nil {
		ls.current, ls.unsynced = named[len(named)-2], nil
	}
	return err
}

func (ls *Logs) list() []*log { return slices.Clone(*ls.named.Load()) }

func (ls *Logs) used() []*log {
	return slices.DeleteFunc(ls.list(), func(l *log) bool { return !l.used.Load() })
}

func (ls *Logs) replace(staying []*log, added int, keys *base.Keys, install Install) (err error) {
	for _, l := range ls.used() {
		if ls.dir.KeepsLogs && !slices.Contains(staying, l) && err == nil && ls.dir.Health.Err() == nil {
			err = ls.finish(l)
		}
	}
	next := slices.Clone(staying)
	for ; added > 0 && err == nil; added-- {
		var file *files.File
		if file, err = ls.dir.New(base.LogFile); err == nil {
			writer := wal.NewTimedWriter(file, base.LogFile, keys, ls.dir.LogClock())
			next = append(next, &log{Log: manifest.Log{File: file.Num, Identity: writer.Identity}, file: file, writer: writer})
			err = writer.Flush()
		}
	}
	// With all of them written first, the file system's journal is committed once.
	for _, l := range next[len(staying):] {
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
		unwanted = *ls.named.Swap(&next)
	}
	for _, l := range unwanted {
		switch {
		case slices.Contains(staying, l):
		case ls.dir.KeepsLogs && err == nil:
			_ = l.Close() // It is synced.
		default:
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
