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
	"os"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/merge"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/internal/engine/upkeep"
	"github.com/siftkv/sift/internal/engine/write"
)

const defaultTableBytes = 32 << 20

// Destination is where a store is to be made. The directory must be missing or empty.
type Destination struct {
	engine.Env
	Path string
	// Settings applies the caller's options to those that Load is given.
	Settings func(base.Settings) base.Settings
}

// Check returns the error that Build would if the directory is taken, for callers with much to do first.
func (d Destination) Check() error {
	dir, _, err := d.open()
	if dir == nil {
		return err
	}
	return dir.Close()
}

// open returns a nil Dir and no error if there is no such directory.
func (d Destination) open() (vfs.Dir, *files.Listing, error) {
	dir, err := d.FS.OpenDir(d.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, fmt.Errorf("sift: no store can be made at %s: %w", d.Path, err)
	}
	l, err := listVacant(dir)
	if err != nil {
		return nil, nil, errors.Join(err, dir.Close())
	}
	return dir, l, nil
}

func listVacant(dir vfs.Dir) (*files.Listing, error) {
	l, err := files.List(dir)
	if err == nil && !l.Vacant() {
		err = fmt.Errorf("%w: %s is not empty: %w", base.ErrInvalid, dir.Path(), fs.ErrExist)
	}
	return l, err
}

// Policy returns the policy for tables that are written there.
func (d Destination) Policy(settings base.Settings) compaction.Policy {
	return compaction.Policy{Settings: settings, TableBytes: cmp.Or(d.TableBytes, defaultTableBytes)}
}

// Fill puts synced tables in dir, and returns them in compaction.Order. Those that the writer
// writes go there.
type Fill func(dir *files.Directory, writer *upkeep.RunWriter) ([]*compaction.Table, error)

// Build makes a store from fill's tables, as private as their source. The summary's NextFile is
// the first number that fill does not use itself, and its Logs are ignored.
func (d Destination) Build(ctx context.Context, summary manifest.Summary, source files.Access, fill Fill) (err error) {
	built := false
	dir, l, err := d.open()
	if err != nil {
		return err
	}
	access := forCopy(source.File, 0o600)
	if dir == nil {
		defer func() {
			if !built {
				_ = d.FS.RemoveDir(d.Path) // The caller has the error that matters.
			}
		}()
		if dir, err = d.makeDir(forCopy(source.Dir, 0o700)); err != nil {
			return err
		}
	} else if access = forCopy(source.Exposed(), 0o600); !access.Owned { // The directory keeps its own permissions.
		mode := access.Mode
		access = l.Access().File
		access.Mode = cmp.Or(mode, access.Mode)
	}
	defer dir.Close()
	if err = dir.Lock(access); err == nil {
		l, err = listVacant(dir)
	}
	if err != nil {
		return err
	}
	defer func() {
		if !built && files.RemoveNewStore(dir) == nil {
			_ = dir.Remove(vfs.LockName) // An empty lock file does no harm.
		}
	}()
	directory := files.NewDirectory(dir, base.NewClock(d.ClockSkew), max(summary.NextFile, 1), access)
	directory.NoWriter = true
	if err = vfs.SyncName(d.FS, d.Path); err == nil {
		err = build(ctx, directory, l, summary, fill)
	}
	built = err == nil
	return err
}

// forCopy returns the access for a copy. Only root can give it away, and its owner must be able to write it.
func forCopy(a vfs.Access, ownerBits fs.FileMode) vfs.Access {
	if a.Mode != 0 {
		a.Mode |= ownerBits
	}
	if user := os.Geteuid(); user != 0 && a.Owned {
		a.User = user
	}
	return a
}

func (d Destination) makeDir(access vfs.Access) (vfs.Dir, error) {
	mode := fs.ModePerm
	if access.Mode != 0 {
		mode = access.CreationMode()
	}
	if err := vfs.MakeDir(d.FS, d.Path, mode); err != nil {
		return nil, err
	}
	dir, err := d.FS.OpenDir(d.Path)
	if err == nil && access.Owned {
		if err = dir.SetAccess(access); err != nil {
			return nil, errors.Join(err, dir.Close())
		}
	}
	return dir, err
}

func build(ctx context.Context, dir *files.Directory, l *files.Listing, summary manifest.Summary, fill Fill) error {
	empty, _ := files.NewTables(dir, nil).NewTree(nil) // It opens nothing.
	catalog, err := files.NewCatalog(dir, l, manifest.State{Summary: summary}, empty)
	defer catalog.Close()
	if err != nil {
		return err
	}
	tables, err := fill(dir, &upkeep.RunWriter{Files: dir, Yield: ctx.Err})
	if err != nil {
		return err
	}
	logs := write.NewLogs(dir, nil, nil)
	defer logs.Close()
	return logs.RetireAll(func(logs []manifest.Log) error {
		return catalog.Install(true, func(edit *manifest.Edit, _ *files.Tree) error {
			edit.Added, edit.Logs = tables, logs
			return ctx.Err()
		}, func(*files.Tree) {})
	})
}

// Load makes a store of the values in sources, newest first, and returns how many there are.
func (d Destination) Load(ctx context.Context, settings base.Settings, source files.Access, sources ...merge.Source) (keys int64, err error) {
	settings = d.Settings(settings)
	summary := manifest.Summary{Settings: settings, Flushed: 1, Lineage: base.NewIdentity()}
	err = d.Build(ctx, summary, source, func(_ *files.Directory, writer *upkeep.RunWriter) ([]*compaction.Table, error) {
		run, err := writer.Load(d.Policy(settings), summary.Flushed, sources...)
		for _, t := range run {
			keys += t.Props.Keys
		}
		return run, err
	})
	return keys, err
}
