package files

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/wal"
)

// missing turns the absence of a file that the manifest names into corruption.
func missing(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return base.Corrupt(path, 0, "the manifest names this file, but it is missing")
	}
	return err
}

// IsLost reports whether err says that a file is damaged or missing.
func IsLost(err error) bool { return errors.Is(err, base.ErrCorrupt) || errors.Is(err, fs.ErrNotExist) }

// ReadLog reads a log or a manifest.
func ReadLog(dir vfs.Dir, keys *base.Keys, kind base.FileKind, num base.FileNum) (*wal.File, error) {
	file, err := dir.Open(kind.Name(num))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return wal.Read(kind, PathOf(dir, kind, num), file, keys)
}

// readManifest returns false, with the reason as the error, if not even the first edit is
// whole and nothing shows that it ever was.
func readManifest(dir vfs.Dir, keys *base.Keys, num base.FileNum) (state manifest.State, started bool, err error) {
	file, err := ReadLog(dir, keys, base.ManifestFile, num)
	if err != nil {
		return state, !errors.Is(err, base.ErrCorrupt), err
	}
	return manifest.Replay(file)
}

// State reads the manifest in force: the newest that was ever complete.
func (l *Listing) State(keys *base.Keys) (manifest.State, error) {
	if l.NoStore() {
		return manifest.State{}, l.errNoStore()
	}
	var damage error
	manifests := l.Files[base.ManifestFile]
	for i, num := range slices.Backward(manifests) {
		state, started, err := readManifest(l.Dir, keys, num)
		if !started {
			damage = cmp.Or(damage, err)
			continue
		}
		if err != nil {
			return state, err
		}
		// Checkpoints that were copied over each other are in order unless the clock was set back.
		for _, other := range manifests[:i] {
			if s, _, err := readManifest(l.Dir, keys, other); err == nil && s.Lineage == state.Lineage && s.Flushed > state.Flushed {
				state = s
			}
		}
		// Format version 1 has no lineage, and two of its stores must still differ in their positions.
		state.Lineage = cmp.Or(state.Lineage, state.Logs[0].Identity)
		return state, l.checkNotStale(keys, num, state)
	}
	return manifest.State{}, cmp.Or(damage, base.Corrupt(l.Dir.Path(), 0, "the store's manifest is missing"))
}

// checkNotStale catches a manifest that has lost its last edits. A log is named before it
// is written to, so records in a newer one prove that something is missing.
func (l *Listing) checkNotStale(keys *base.Keys, manifestNum base.FileNum, state manifest.State) error {
	for _, num := range l.Files[base.LogFile] {
		if num <= state.Logs[len(state.Logs)-1].File {
			continue
		}
		log, err := ReadLog(l.Dir, keys, base.LogFile, num)
		if IsLost(err) {
			continue
		}
		if err != nil {
			return err
		}
		if !log.Empty() {
			return base.Corrupt(PathOf(l.Dir, base.ManifestFile, manifestNum), 0,
				"the manifest is out of date: it does not name "+base.LogFile.Name(num))
		}
	}
	return nil
}

// Logs is the contents of the logs that a manifest names, oldest first.
type Logs []*wal.File

// ReadLogs reads a state's logs. It opens them all, and calls whenOpen, before it spends time on
// reading any, since a writer in another process may be about to remove the state's files.
func ReadLogs(dir vfs.Dir, keys *base.Keys, state manifest.State, whenOpen func() error) (logs Logs, err error) {
	open := make([]vfs.Reader, len(state.Logs))
	for i, log := range state.Logs {
		if open[i], err = dir.Open(base.LogFile.Name(log.File)); err != nil {
			return nil, missing(PathOf(dir, base.LogFile, log.File), err)
		}
		defer open[i].Close()
	}
	if whenOpen != nil {
		if err := whenOpen(); err != nil {
			return nil, err
		}
	}
	for i, log := range state.Logs {
		file, err := wal.Read(base.LogFile, PathOf(dir, base.LogFile, log.File), open[i], keys)
		if err != nil {
			return nil, err
		}
		if file.Identity != log.Identity {
			return nil, base.Corrupt(file.Path, 0, "not the log that the manifest names")
		}
		logs = append(logs, file)
	}
	return logs, nil
}

// Replay passes the commits after the given one to apply, which may be nil.
func (logs Logs) Replay(after base.Commit, apply func(wal.Record)) (wal.End, error) {
	return wal.Replay(logs, after, func(r wal.Record) bool {
		valid := len(r.Payload) > 0 && batch.Valid(r.Payload)
		if valid && apply != nil {
			apply(r)
		}
		return valid
	})
}

// Contents is what a store's files hold.
type Contents struct {
	manifest.State
	Tree *Tree
	wal.End
}

// Load opens every file that the manifest names, and changes none. It passes the commits that
// only the logs have to the function that begin returns. The caller must release the tree.
func (l *Listing) Load(tables *Tables, begin func(manifest.State, Logs) func(wal.Record)) (c Contents, err error) {
	if c.State, err = l.State(tables.keys); err != nil {
		return c, err
	}
	logs, err := ReadLogs(l.Dir, tables.keys, c.State, func() (err error) {
		c.Tree, err = tables.OpenState(&c.State)
		for i := 0; i < len(c.Logs) && err == nil; i++ {
			err = c.Tree.Values.OpenLog(c.Logs[i].File)
		}
		return err
	})
	if err == nil {
		c.End, err = logs.Replay(c.Flushed, begin(c.State, logs))
		for i, log := range logs {
			if !log.HasValues {
				c.Tree.Values[c.Logs[i].File].closeLog()
			}
		}
	}
	if err != nil && c.Tree != nil {
		c.Tree.Release()
	}
	return c, err
}
