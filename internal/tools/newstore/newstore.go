// Package newstore makes a complete, closed store out of tables, all or nothing. Checkpoints,
// restores and repairs differ only in where the tables come from.
//
// It builds in the destination itself, as Open does, so it works wherever Open would. Until the
// manifest gets its name, the files there are marked as no store.
package newstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/internal/engine/upkeep"
	"github.com/siftkv/sift/internal/engine/write"
	"github.com/siftkv/sift/memtable"
)

const defaultTableBytes = 32 << 20

// Destination is where a store is to be made. The directory must be missing or empty.
type Destination struct {
	engine.Env
	Path string
	// Keys must know the data keys of any tables that are copied in.
	Keys *base.Keys
	// Settings applies the caller's options to those that Load is given.
	Settings func(base.Settings) base.Settings
}

// Check returns the error that Build would if the directory is taken, for callers with much to do first.
func (d Destination) Check() error {
	l, err := d.open()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return l.Dir.Close()
}

// open lists the directory if it is vacant. The caller must close the listing's Dir.
func (d Destination) open() (*files.Listing, error) {
	dir, err := d.FS.OpenDir(d.Path)
	if err != nil {
		return nil, fmt.Errorf("sift: no store can be made at %s: %w", d.Path, err)
	}
	l, err := listVacant(dir)
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return l, nil
}

func listVacant(dir vfs.Dir) (*files.Listing, error) {
	l, err := files.List(dir)
	if err == nil && !l.Vacant() {
		err = fmt.Errorf("%w: %s is not empty: %w", base.ErrInvalid, dir.Path(), fs.ErrExist)
	}
	return l, err
}

// Draft is a store that is being made.
type Draft struct {
	manifest.State
	Dir *files.Directory
	// Policy and Writer are for new tables.
	Policy compaction.Policy
	Writer upkeep.RunWriter
}

// Flush adds clones of memtables, newest first, as the newest run. The tree has the draft's tables.
func (d *Draft) Flush(tree *files.Tree, now base.Time, clones ...*memtable.Memtable) error {
	run, err := d.Writer.Flush(d.Policy, compaction.Situation{Runs: compaction.Runs(tree.Tables), Now: now}, tree, nil, clones...)
	d.Tables = append(run, d.Tables...)
	return err
}

// Build makes a store with a state, as private as its source. fill puts the state's files in the draft,
// synced, and may add tables. The state's NextFile is the first number that fill does not use itself,
// and its Logs are ignored.
func (d Destination) Build(ctx context.Context, state manifest.State, source files.Access, fill func(*Draft) error) (err error) {
	l, err := d.open()
	missing := errors.Is(err, fs.ErrNotExist)
	if missing {
		defer func() {
			if err != nil && !errors.Is(err, vfs.ErrLocked) { // Whoever has the lock needs the directory.
				_ = d.FS.RemoveDir(d.Path) // The caller has the error that matters.
			}
		}()
		if err = vfs.MakeDir(d.FS, d.Path, source.DirCreationMode()); err == nil {
			l, err = d.open()
		}
	} else if err == nil {
		err = vfs.SyncName(d.FS, d.Path) // Whoever made the directory may not have.
	}
	if l != nil {
		defer l.Dir.Close()
	}
	if err == nil {
		err = l.Dir.Lock(source.FileIn(l))
	}
	if err != nil {
		return err
	}
	dir := l.Dir
	defer func() {
		if err != nil && !errors.Is(err, fs.ErrExist) { // The lock file may be that of a store that came first.
			_ = dir.Remove(vfs.LockName) // An empty file does no harm.
		}
	}()
	// Look again, and change nothing before: another call may have made the directory too.
	if l, err = listVacant(dir); err == nil && missing && source.Dir.Owned {
		err = dir.SetAccess(source.Dir)
	}
	if err != nil {
		return err
	}
	own := newOwnFiles(l)
	draft := &Draft{
		State:  state,
		Dir:    files.NewDirectory(own, d.Keys, base.NewClock(d.ClockSkew), max(state.NextFile, 1), source.FileIn(l)),
		Policy: compaction.Policy{Settings: state.Settings, TableBytes: cmp.Or(d.TableBytes, defaultTableBytes)},
	}
	draft.Dir.NoWriter, draft.Writer.Files, draft.Writer.Yield = true, draft.Dir, ctx.Err
	if err = draft.write(ctx, l, fill); err == nil {
		err = d.checkHolds(draft.State)
	}
	if err != nil {
		if l, err := files.List(own); err == nil {
			_ = l.RemoveNewStore() // What stays is a whole store, or marked as none.
		}
	}
	return err
}

// write leaves the draft with the state that its manifest has.
func (d *Draft) write(ctx context.Context, vacant *files.Listing, fill func(*Draft) error) error {
	empty, _ := files.NewTables(d.Dir, d.Dir.Keys, nil).NewTree(nil) // It opens nothing.
	catalog, err := files.NewCatalog(d.Dir, vacant, manifest.State{Summary: d.Summary}, empty)
	defer catalog.Close() //nolint:staticcheck // There is a catalog even after an error.
	if err == nil {
		err = fill(d)
	}
	if err != nil {
		return err
	}
	logs := write.NewLogs(d.Dir, nil, nil)
	defer logs.Close()
	err = logs.RetireAll(func(logs []manifest.Log) error {
		return catalog.Install(true, func(edit *manifest.Edit, _ *files.Tree) error {
			edit.Added, edit.AddedValues, edit.Logs = d.Tables, d.Values, logs
			return ctx.Err()
		}, func(*files.Tree) {})
	})
	d.State = catalog.State()
	return err
}

// checkHolds returns an error unless the path leads to the store that was written, and to no other.
// The directory or any of its files may have been removed or replaced meanwhile.
func (d Destination) checkHolds(written manifest.State) error {
	dir, err := d.FS.OpenDir(d.Path)
	if err != nil {
		return err
	}
	defer dir.Close()
	l, err := files.List(dir)
	if err != nil {
		return err
	}
	found, err := l.State(d.Keys)
	if err == nil && (len(l.Files[base.ManifestFile]) > 1 || !slices.Equal(found.Logs, written.Logs)) {
		err = fmt.Errorf("%w: another store was put in %s", base.ErrInvalid, d.Path)
	}
	if err == nil {
		_, err = files.ReadLogs(dir, d.Keys, written, nil)
	}
	for _, file := range files.StoredFiles(written) {
		if err == nil {
			err = file.CheckIn(dir)
		}
	}
	return err
}

// Load makes a store of the values that records passes to add, in key order, and returns how many there are.
func (d Destination) Load(ctx context.Context, settings base.Settings, source files.Access, records func(add func(*base.Record) error) error) (keys int64, err error) {
	summary := manifest.Summary{Settings: d.Settings(settings), Flushed: 1, Lineage: base.NewIdentity(), Store: base.NewIdentity()}
	err = d.Build(ctx, manifest.State{Summary: summary}, source, func(draft *Draft) (err error) {
		draft.Tables, err = upkeep.Load(ctx, draft.Dir, draft.Policy, summary.Flushed, records)
		for _, t := range draft.Tables {
			keys += t.Props.Keys
		}
		return err
	})
	return keys, err
}
